cmake_minimum_required(VERSION 3.21)
project(cache_miss LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(cache_miss)

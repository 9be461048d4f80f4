cmake_minimum_required(VERSION 3.21)
project(mem_sizes LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(mem_sizes)

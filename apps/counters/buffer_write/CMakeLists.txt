cmake_minimum_required(VERSION 3.21)
project(buffer_write LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(buffer_write)

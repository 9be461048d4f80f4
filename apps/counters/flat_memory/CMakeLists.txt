cmake_minimum_required(VERSION 3.21)
project(flat_memory LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(flat_memory)

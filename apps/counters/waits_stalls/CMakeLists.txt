cmake_minimum_required(VERSION 3.21)
project(waits_stalls LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(waits_stalls)

cmake_minimum_required(VERSION 3.21)
project(sdma-test LANGUAGES CXX)
include(../backends/Workload.cmake)

add_workload(sdma-test)

cmake_minimum_required(VERSION 3.21)
project(lds_basic LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(lds_basic)

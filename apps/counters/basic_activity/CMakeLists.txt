cmake_minimum_required(VERSION 3.21)
project(basic_activity LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(basic_activity)

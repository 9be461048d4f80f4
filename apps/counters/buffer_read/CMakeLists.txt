cmake_minimum_required(VERSION 3.21)
project(buffer_read LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(buffer_read)

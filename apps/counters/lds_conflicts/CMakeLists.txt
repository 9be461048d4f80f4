cmake_minimum_required(VERSION 3.21)
project(lds_conflicts LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(lds_conflicts)

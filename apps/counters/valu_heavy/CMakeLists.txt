cmake_minimum_required(VERSION 3.21)
project(valu_heavy LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(valu_heavy)

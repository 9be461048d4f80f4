cmake_minimum_required(VERSION 3.21)
project(salu_heavy LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(salu_heavy)

cmake_minimum_required(VERSION 3.21)
project(wave_modes LANGUAGES CXX)
include(../../backends/Workload.cmake)

add_workload(wave_modes)

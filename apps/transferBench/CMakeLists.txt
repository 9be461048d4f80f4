cmake_minimum_required(VERSION 3.21)
project(transferBench LANGUAGES CXX)
include(../backends/Workload.cmake)

add_workload(transferBench)

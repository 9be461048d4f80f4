cmake_minimum_required(VERSION 3.21)
project(CounterWorkloads LANGUAGES CXX)
include(../backends/Workload.cmake)

add_workload_folders()

cmake_minimum_required(VERSION 3.21)
project(rccl LANGUAGES CXX)
include(../backends/Workload.cmake)

set(extras "")
if(HARNESS_BACKEND STREQUAL "amd")
  use_library(HARNESS_RCCL rccl/rccl.h rccl)
endif()
add_workload(rccl ${extras})

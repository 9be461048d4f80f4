cmake_minimum_required(VERSION 3.21)
project(RocprofHarness LANGUAGES CXX)

if(SKBUILD)
  add_subdirectory(harness/profiler/formats)
else()
  include(cmake/Suite.cmake)
endif()

cmake_minimum_required(VERSION 3.21)
project(Workloads LANGUAGES CXX)
include(backends/Workload.cmake)

file(GLOB projects CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
foreach(project IN LISTS projects)
  cmake_path(GET project PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

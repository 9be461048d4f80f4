# Builds two libraries to preload under the real profiler. They need ROCm's headers, but none of its libraries.
cmake_minimum_required(VERSION 3.21)
project(VirtualGpus LANGUAGES CXX)

set(ROCM_PATH /opt/rocm CACHE PATH "The ROCm whose headers the profiler was built with")
find_package(Threads REQUIRED)

function(add_preloaded_library name exports)
  add_library(${name} SHARED driver.cpp machine.cpp process_list.cpp ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE "${ROCM_PATH}/include")
  target_compile_definitions(${name} PRIVATE __HIP_PLATFORM_AMD__)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_options(${name} PRIVATE -Wall -Wextra)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${exports}")
  # Reading ROCm's headers takes most of the time, and a unity build reads them once.
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/${name}>")
endfunction()

# This library answers the profiler's rocprofiler-sdk and AMD SMI calls, for workloads on the host back end.
add_preloaded_library(virtual_gpus exports.map
  agents.cpp amd_smi.cpp buffers.cpp code_objects.cpp contexts.cpp counters.cpp names.cpp registration.cpp tracing.cpp)

# AMD's emulator has no GPU metrics. This library models them from the HIP calls, for the real AMD SMI to read.
add_preloaded_library(emulated_metrics emulated/exports.map
  emulated/activity.cpp emulated/amd_smi.cpp emulated/hip.cpp emulated/lifetime.cpp emulated/real_library.cpp
  emulated/sysfs.cpp)
# It writes a metrics table for each poll, so without optimisation it would lower the profiler's sampling rate.
target_compile_options(emulated_metrics PRIVATE -O1)

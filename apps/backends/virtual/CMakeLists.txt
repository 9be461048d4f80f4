# The library of virtual GPUs. Preloaded under the real profiler, it answers the calls that the profiler makes to
# rocprofiler-sdk and AMD SMI, from what a workload of the host back end does. It needs ROCm's headers, and no library.
cmake_minimum_required(VERSION 3.21)
project(VirtualGpus LANGUAGES CXX)

set(ROCM_PATH /opt/rocm CACHE PATH "The ROCm whose headers the profiler was built with")
find_package(Threads REQUIRED)

add_library(virtual_gpus SHARED
  agents.cpp amd_smi.cpp buffers.cpp code_objects.cpp contexts.cpp counters.cpp driver.cpp machine.cpp names.cpp
  registration.cpp tracing.cpp)
target_include_directories(virtual_gpus SYSTEM PRIVATE "${ROCM_PATH}/include")
target_compile_definitions(virtual_gpus PRIVATE __HIP_PLATFORM_AMD__)
target_compile_features(virtual_gpus PRIVATE cxx_std_17)
target_compile_options(virtual_gpus PRIVATE -Wall -Wextra)
target_link_libraries(virtual_gpus PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(virtual_gpus PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# Reading ROCm's headers takes most of the time, and a unity build reads them once.
set_target_properties(virtual_gpus PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/virtual_gpus>")

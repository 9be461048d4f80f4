# Workloads for the CPU half of the profiler. They need neither ROCm nor the profiler to build.
cmake_minimum_required(VERSION 3.21)
project(cpu_workloads CXX)

find_package(Threads REQUIRED)

# FindMPI ends the whole configuration where the wrapper is installed without the headers.
find_program(MPI_CXX_COMPILER NAMES mpicxx mpic++)
if(MPI_CXX_COMPILER)
  execute_process(COMMAND "${MPI_CXX_COMPILER}" -E -include mpi.h -x c++ /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    find_package(MPI QUIET COMPONENTS CXX)
  endif()
endif()

foreach(name causal fork functions mpi plan resources sampling threads volume window)
  add_executable(${name} ${name}.cpp)
  target_compile_features(${name} PRIVATE cxx_std_17)
  # The profiler needs symbols, lines and whole frames.
  target_compile_options(${name} PRIVATE -O1 -g -fno-omit-frame-pointer -Wall -Wextra)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

if(MPI_CXX_FOUND)
  target_compile_definitions(mpi PRIVATE HAS_MPI)
  target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
endif()

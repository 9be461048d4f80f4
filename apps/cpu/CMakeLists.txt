# Workloads for the CPU half of the profiler. They need neither ROCm nor the profiler to build.
cmake_minimum_required(VERSION 3.21)
project(cpu_workloads CXX)

find_package(Threads REQUIRED)

# FindMPI aborts the whole configuration if the compiler wrapper is installed without the headers.
find_program(MPI_CXX_COMPILER NAMES mpicxx mpic++)
if(MPI_CXX_COMPILER)
  execute_process(COMMAND "${MPI_CXX_COMPILER}" -E -include mpi.h -x c++ /dev/null
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(status EQUAL 0)
    find_package(MPI QUIET COMPONENTS CXX)
  endif()
endif()

foreach(name causal fork functions kokkos mpi openmp plan resources sampling shmem threads ucx volume window)
  add_executable(${name} ${name}.cpp)
  target_compile_features(${name} PRIVATE cxx_std_17)
  # The profiler needs symbols, line numbers and frame pointers.
  target_compile_options(${name} PRIVATE -O1 -g -fno-omit-frame-pointer -Wall -Wextra)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

if(MPI_CXX_FOUND)
  target_compile_definitions(mpi PRIVATE HAS_MPI)
  target_link_libraries(mpi PRIVATE MPI::MPI_CXX)
endif()

# GCC's OpenMP runtime has no OMPT interface, so LLVM's is used. It runs the code of either compiler.
file(GLOB llvm_folders /usr/lib/llvm-*/lib)
find_library(LIBOMP NAMES omp libomp.so.5 HINTS ENV ROCM_PATH PATHS /opt/rocm ${llvm_folders} PATH_SUFFIXES llvm/lib)
if(LIBOMP)
  target_compile_definitions(openmp PRIVATE HAS_LIBOMP)
  target_compile_options(openmp PRIVATE -fopenmp)
  target_link_libraries(openmp PRIVATE "${LIBOMP}")
endif()

# Kokkos's own CMake package aborts the whole configuration if a file is missing, as in Debian's Kokkos 5.2, so it is
# not used. A Kokkos that was built for GPUs is skipped, because it needs a GPU compiler.
find_path(KOKKOS_INCLUDE KokkosCore_config.h HINTS ENV Kokkos_ROOT PATH_SUFFIXES kokkos include)
find_library(KOKKOS_LIBRARY kokkoscore HINTS ENV Kokkos_ROOT PATH_SUFFIXES lib lib64)
if(KOKKOS_INCLUDE AND KOKKOS_LIBRARY)
  file(STRINGS "${KOKKOS_INCLUDE}/KokkosCore_config.h" kokkos REGEX "^#define KOKKOS_")
endif()
if(kokkos MATCHES "KOKKOS_VERSION_MAJOR [4-9]" AND NOT kokkos MATCHES "ENABLE_(HIP|CUDA|SYCL|OPENACC|OPENMPTARGET|HPX);")
  target_compile_definitions(kokkos PRIVATE HAS_KOKKOS)
  target_include_directories(kokkos SYSTEM PRIVATE "${KOKKOS_INCLUDE}")
  target_link_libraries(kokkos PRIVATE "${KOKKOS_LIBRARY}" ${CMAKE_DL_LIBS})
  if(kokkos MATCHES "ENABLE_CXX([0-9]+)")
    target_compile_features(kokkos PRIVATE cxx_std_${CMAKE_MATCH_1})
  endif()
  if(kokkos MATCHES "ENABLE_OPENMP;")
    target_compile_options(kokkos PRIVATE -fopenmp)
    target_link_options(kokkos PRIVATE -fopenmp)
  endif()
endif()

# The library must match the launcher, so it is looked for in the folders that the compiler wrapper reports.
find_program(OSHCC oshcc)
if(OSHCC)
  execute_process(COMMAND "${OSHCC}" --showme:incdirs OUTPUT_VARIABLE shmem_includes ERROR_QUIET)
  execute_process(COMMAND "${OSHCC}" --showme:libdirs OUTPUT_VARIABLE shmem_folders ERROR_QUIET)
  separate_arguments(shmem_includes UNIX_COMMAND "${shmem_includes}")
  separate_arguments(shmem_folders UNIX_COMMAND "${shmem_folders}")
  cmake_path(GET OSHCC PARENT_PATH shmem_bin)
  find_path(SHMEM_INCLUDE shmem.h HINTS ${shmem_includes} "${shmem_bin}/../include")
  find_library(SHMEM_LIBRARY NAMES oshmem sma HINTS ${shmem_folders} "${shmem_bin}/../lib")
endif()
if(SHMEM_INCLUDE AND SHMEM_LIBRARY)
  target_compile_definitions(shmem PRIVATE HAS_SHMEM)
  target_include_directories(shmem SYSTEM PRIVATE "${SHMEM_INCLUDE}")
  target_link_libraries(shmem PRIVATE "${SHMEM_LIBRARY}")
endif()

find_path(UCX_INCLUDE ucp/api/ucp.h)
find_library(UCX_LIBRARY ucp)
if(UCX_INCLUDE AND UCX_LIBRARY)
  target_compile_definitions(ucx PRIVATE HAS_UCX)
  target_include_directories(ucx SYSTEM PRIVATE "${UCX_INCLUDE}")
  target_link_libraries(ucx PRIVATE "${UCX_LIBRARY}")
endif()

# Chooses the back end and defines add_workload().
include_guard(GLOBAL)

set(HARNESS_BACKEND "" CACHE STRING "amd, nvidia or host. Empty: the first of these whose compiler is found")
set(GPU_TARGETS "" CACHE STRING "GPU architectures, such as gfx90a;gfx942 or sm_90. Empty: this machine's")

# The user's choice of ROCm comes before the PATH, and /opt/rocm after it.
find_program(HARNESS_HIPCC NAMES hipcc amdclang++ NAMES_PER_DIR
  HINTS ${ROCM_PATH} ${HIP_PATH} ENV ROCM_PATH ENV HIP_PATH PATHS /opt/rocm PATH_SUFFIXES bin)
find_program(HARNESS_NVCC nvcc HINTS ENV CUDA_PATH ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)

if(NOT HARNESS_BACKEND)
  set(found host)
  if(HARNESS_HIPCC)
    set(found amd)
  elseif(HARNESS_NVCC)
    set(found nvidia)
  endif()
  set_property(CACHE HARNESS_BACKEND PROPERTY VALUE ${found})
  set(HARNESS_BACKEND ${found})
endif()
if(NOT HARNESS_BACKEND MATCHES "^(amd|nvidia|host)$")
  message(FATAL_ERROR "HARNESS_BACKEND must be amd, nvidia or host, not '${HARNESS_BACKEND}'")
endif()
message(STATUS "Workloads are built for the ${HARNESS_BACKEND} back end")

# Each defines add_workload(NAME [DEFINES ...] [INCLUDES folder...] [LIBRARIES file...]), which builds NAME.cpp of
# the current folder to NAME/NAME at the top of the build tree.
if(HARNESS_BACKEND STREQUAL "host")
  include("${CMAKE_CURRENT_LIST_DIR}/Host.cmake")
else()
  include("${CMAKE_CURRENT_LIST_DIR}/Gpu.cmake")
endif()

# Adds every subfolder of the current one that is a CMake project.
function(add_workload_folders)
  file(GLOB projects CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
  list(REMOVE_ITEM projects cpu/CMakeLists.txt) # a project of its own, with no back end
  foreach(project IN LISTS projects)
    cmake_path(GET project PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Chooses the back end and defines add_workload().
include_guard(GLOBAL)

set(HARNESS_BACKEND "" CACHE STRING "amd, nvidia or host. The default is the first whose compiler is found")
set(GPU_TARGETS "" CACHE STRING "GPU architectures, such as gfx90a;gfx942 or sm_90. The default is this machine's")

# The search order is the ROCm that the user names, then the PATH, and then /opt/rocm.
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

# Both files define add_workload(NAME [DEFINES ...] [INCLUDES folder...] [LIBRARIES file...]). It builds NAME.cpp in the
# current folder into NAME/NAME at the top of the build tree.
if(HARNESS_BACKEND STREQUAL "host")
  include("${CMAKE_CURRENT_LIST_DIR}/Host.cmake")
else()
  include("${CMAKE_CURRENT_LIST_DIR}/Gpu.cmake")
endif()

# Adds every subfolder of the current one that is a CMake project.
function(add_workload_folders)
  file(GLOB projects CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
  list(REMOVE_ITEM projects cpu/CMakeLists.txt) # it is a separate project, which needs no back end
  foreach(project IN LISTS projects)
    cmake_path(GET project PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

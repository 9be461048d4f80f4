# The compiler is called directly, because CMake's HIP language does not support every ROCm layout, such as Debian's.

if(HARNESS_BACKEND STREQUAL "amd" AND NOT HARNESS_HIPCC)
  message(FATAL_ERROR "Neither hipcc nor amdclang++ was found. Put one on the PATH, or set ROCM_PATH, HIP_PATH or CMAKE_PREFIX_PATH")
elseif(HARNESS_BACKEND STREQUAL "nvidia" AND NOT HARNESS_NVCC)
  message(FATAL_ERROR "No nvcc was found. Put it on the PATH, or set CUDA_PATH")
endif()

# Finds the architectures of this machine's GPUs. Without them, hipcc would look for GPUs once for each program and
# print a traceback if there is no driver, and amdclang++ would not look at all.
function(find_amd_gpus result)
  set(found "$ENV{HCC_AMDGPU_TARGET}")
  cmake_path(GET HARNESS_HIPCC PARENT_PATH bin)
  find_program(HARNESS_GPU_LISTER NAMES rocm_agent_enumerator amdgpu-arch offload-arch NAMES_PER_DIR
    HINTS "${bin}" "${bin}/../llvm/bin")
  if(NOT found AND HARNESS_GPU_LISTER)
    execute_process(COMMAND "${HARNESS_GPU_LISTER}" OUTPUT_VARIABLE found ERROR_QUIET)
  endif()
  string(REGEX MATCHALL "gfx[1-9][0-9a-z:+-]*" found "${found}")
  list(REMOVE_DUPLICATES found)
  if(NOT found)
    set(found gfx90a)
    message(STATUS "No AMD GPU was found, so the workloads are built for ${found}. Set GPU_TARGETS to choose others")
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

if(HARNESS_BACKEND STREQUAL "amd" AND NOT GPU_TARGETS)
  find_amd_gpus(GPU_TARGETS)
endif()

# Lists the folders that may hold the `include` and `lib` folders of ROCm or CUDA, with the most likely first.
function(find_toolkit_roots result)
  set(roots "")
  set(compiler "${HARNESS_NVCC}")
  if(HARNESS_BACKEND STREQUAL "amd")
    set(compiler "${HARNESS_HIPCC}")
    set(roots ${ROCM_PATH} ${HIP_PATH} $ENV{ROCM_PATH} $ENV{HIP_PATH})
    # When ROCm is installed with pip, the compiler is a script that starts the real compiler in site-packages.
    cmake_path(REPLACE_FILENAME compiler rocm-sdk OUTPUT_VARIABLE rocm_sdk)
    if(NOT roots AND EXISTS "${rocm_sdk}")
      execute_process(COMMAND "${rocm_sdk}" path --root OUTPUT_VARIABLE roots OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    endif()
  endif()
  file(REAL_PATH "${compiler}" resolved)
  foreach(program IN ITEMS "${resolved}" "${compiler}")
    string(REGEX REPLACE "(/lib/llvm|/llvm)?/[^/]+/[^/]+$" "" root "${program}")
    list(APPEND roots ${root})
  endforeach()
  set(${result} ${roots} PARENT_SCOPE)
endfunction()

# Finds the linker flags for HIP's run path. hipcc adds none, and the loader cannot find a ROCm from pip or an archive.
function(hip_run_path result)
  set(${result} "" PARENT_SCOPE)
  foreach(root IN LISTS GPU_TOOLKIT_ROOTS)
    file(GLOB runtime "${root}/lib/libamdhip64.so*" "${root}/lib64/libamdhip64.so*")
    if(runtime)
      list(GET runtime 0 runtime)
      cmake_path(GET runtime PARENT_PATH folder)
      set(${result} -Xlinker "-rpath=${folder}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

find_toolkit_roots(roots)
set(GPU_TOOLKIT_ROOTS "${roots}" CACHE INTERNAL "")

# Adds a library to `extras`, for add_workload(), if it is installed. It looks in the compiler's own installation first,
# so that the library and the runtime come from the same release.
function(use_library define header library)
  find_path(${library}_INCLUDE ${header} HINTS ${GPU_TOOLKIT_ROOTS} PATH_SUFFIXES include)
  find_library(${library}_LIBRARY ${library} HINTS ${GPU_TOOLKIT_ROOTS} PATH_SUFFIXES lib lib64)
  if(${library}_INCLUDE AND ${library}_LIBRARY)
    set(extras ${extras} DEFINES ${define} INCLUDES "${${library}_INCLUDE}" LIBRARIES "${${library}_LIBRARY}" PARENT_SCOPE)
  else()
    message(STATUS "No ${library} was found: ${PROJECT_NAME} is built without the tests that need it")
  endif()
endfunction()

option(HARNESS_SMALL_SIZES "Give the workloads default sizes that suit AMD's emulator" OFF)

function(gpu_compiler result)
  string(REPLACE "," ";" targets "${GPU_TARGETS}")
  if(HARNESS_BACKEND STREQUAL "amd")
    list(TRANSFORM targets PREPEND --offload-arch=)
    if(HARNESS_HIPCC MATCHES "clang[^/]*$")
      list(APPEND targets -x hip --hip-link)
    endif()
    if(HARNESS_SMALL_SIZES)
      list(APPEND targets -DHARNESS_SMALL_SIZES)
    endif()
    # Some hipcc versions choose NVIDIA wherever nvcc is on the PATH.
    set(${result} "${CMAKE_COMMAND}" -E env HIP_PLATFORM=amd "${HARNESS_HIPCC}" ${targets} -Wall -pthread PARENT_SCOPE)
  else()
    list(TRANSFORM targets REPLACE "^sm_(.*)" "-gencode=arch=compute_\\1,code=sm_\\1")
    if(NOT targets)
      set(targets -arch=native)
    endif()
    set(${result} "${HARNESS_NVCC}" ${targets} -x cu "-I${CMAKE_CURRENT_FUNCTION_LIST_DIR}/nvidia" PARENT_SCOPE)
  endif()
endfunction()

function(add_workload name)
  cmake_parse_arguments(PARSE_ARGV 1 extra "" "" "DEFINES;INCLUDES;LIBRARIES")
  gpu_compiler(compiler)
  list(TRANSFORM extra_DEFINES PREPEND -D)
  list(REMOVE_ITEM extra_INCLUDES /usr/include)
  list(TRANSFORM extra_INCLUDES PREPEND -I)
  hip_run_path(link)
  foreach(library IN LISTS extra_LIBRARIES)
    cmake_path(GET library PARENT_PATH folder)
    cmake_path(GET library FILENAME file)
    list(APPEND link "-L${folder}" "-l:${file}" -Xlinker "-rpath=${folder}")
  endforeach()

  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  file(GLOB headers "${here}/../common/*.hpp" "${here}/nvidia/hip/*.h" *.hpp ../*.hpp)
  set(program "${CMAKE_BINARY_DIR}/${name}/${name}")
  # Ninja calls the target of a subfolder NAME/NAME too, so the program cannot be declared as the output.
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${name}.stamp")
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/${name}")
  add_custom_command(OUTPUT "${stamp}"
    COMMAND ${compiler} -std=c++17 -O3 ${extra_DEFINES} ${extra_INCLUDES} ${name}.cpp -o "${program}" ${link} -ldl
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS ${name}.cpp ${headers}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Building ${name} for ${HARNESS_BACKEND}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${stamp}")
  set_property(TARGET ${name} PROPERTY ADDITIONAL_CLEAN_FILES "${program}")
endfunction()

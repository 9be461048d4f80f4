# Run by ctest: gives each test its GPUs from the resource spec, or one lock for all where there is no spec.
cmake_policy(VERSION 3.21)

# ctest does not tell its scripts of --resource-spec-file.
set(spec "${CTEST_RESOURCE_SPEC_FILE}")
file(STRINGS /proc/self/cmdline arguments ENCODING UTF-8)
if(arguments MATCHES ";--resource-spec-file[;=]([^;]+)")
  set(spec "${CMAKE_MATCH_1}")
endif()

set(available 0)
foreach(base IN ITEMS "${build_tree}" "$ENV{PWD}") # versions of ctest differ in what a relative path means
  cmake_path(ABSOLUTE_PATH spec BASE_DIRECTORY "${base}" OUTPUT_VARIABLE path)
  if(NOT available AND EXISTS "${path}" AND NOT IS_DIRECTORY "${path}")
    file(READ "${path}" document)
    string(JSON available ERROR_VARIABLE ignored LENGTH "${document}" local 0 gpus)
  endif()
endforeach()

function(allot test gpus)
  if(NOT available)
    set_tests_properties("${test}" PROPERTIES RESOURCE_LOCK gpus)
    return()
  endif()
  # ctest fails a test that asks for more GPUs than exist. A test that gets too few GPUs skips instead.
  if(gpus STREQUAL "ALL" OR gpus GREATER available)
    set(gpus ${available})
  endif()
  set_tests_properties("${test}" PROPERTIES RESOURCE_GROUPS "${gpus},gpus:1")
endfunction()

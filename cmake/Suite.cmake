# Builds the workloads, and registers one test for each rule set that has a workload.

option(HARNESS_SIMULATE "Run the tests on a simulated machine" OFF)
set(HARNESS_EMULATOR "" CACHE FILEPATH "The rocjitsu to run the tests on")
set(HARNESS_SIMULATE_GPUS "" CACHE STRING "How many cards the simulated machine has")
set(HARNESS_INJECT "" CACHE STRING "A fault for the simulated profiler to have")
set(HARNESS_SITE "" CACHE FILEPATH "A site profile to hold the machine to")
set(HARNESS_OPTIONS "" CACHE STRING "Further flags for validate, as in a shell")

if(HARNESS_SIMULATE)
  set(HARNESS_BACKEND host CACHE STRING "amd, nvidia or host")
endif()
add_subdirectory(apps)
enable_testing()

find_package(RocprofHarness CONFIG QUIET PATHS "${CMAKE_CURRENT_LIST_DIR}" NO_DEFAULT_PATH)
if(NOT RocprofHarness_FOUND)
  # The workloads can be used alone, but a suite with no test must not be green.
  set(advice "rocprof-harness is not on the PATH or in .venv: run `make .venv` or `pip install .`, then cmake again")
  message(WARNING "${advice}")
  add_test(NAME harness-is-installed COMMAND sh -c "echo \"$0\"; exit 3" "${advice}")
  return()
endif()

function(suite_options result)
  separate_arguments(options UNIX_COMMAND "${HARNESS_OPTIONS}")
  if(HARNESS_SIMULATE)
    list(APPEND options --simulate)
  endif()
  foreach(flag emulator simulate-gpus inject site)
    string(MAKE_C_IDENTIFIER "HARNESS_${flag}" variable)
    string(TOUPPER ${variable} variable)
    if(NOT "${${variable}}" STREQUAL "")
      list(APPEND options "--${flag}=${${variable}}")
    endif()
  endforeach()
  # Programs built for another back end, or for an architecture that was a guess, are left to validate to build anew.
  if((HARNESS_SIMULATE AND HARNESS_BACKEND STREQUAL "host")
      OR (NOT HARNESS_SIMULATE AND NOT HARNESS_EMULATOR AND HARNESS_BACKEND STREQUAL "amd"
        AND (GPU_TARGETS OR EXISTS /dev/kfd)))
    list(APPEND options "--bin-dir=${CMAKE_BINARY_DIR}")
  endif()
  set(${result} "${options}" PARENT_SCOPE)
endfunction()

function(add_suite _rocprof_harness_results)
  suite_options(arg_OPTIONS)
  _rocprof_harness_list(rule_sets)
  _rocprof_harness_indices(indices "${rule_sets}")
  foreach(index IN LISTS indices)
    string(JSON rule_set GET "${rule_sets}" ${index})
    string(JSON workload GET "${rule_set}" workload)
    string(JSON arg_NAME GET "${rule_set}" test_name)
    string(REPLACE "/" "-" arg_NAME "${arg_NAME}")
    if(NOT workload STREQUAL "")
      _rocprof_harness_register_modes("[${rule_set}]")
    endif()
  endforeach()
endfunction()

set(results "${CMAKE_BINARY_DIR}/harness-results")
add_suite("${results}")
file(GLOB_RECURSE rule_files CONFIGURE_DEPENDS rules/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rule_files})

# ctest shows no reason for a skip, so a script prints them at the end.
set(skips "\"${CMAKE_COMMAND}\" \"-Dresults=${results}\"")
set(script "-P \"${CMAKE_CURRENT_LIST_DIR}/Skips.cmake\"")
file(WRITE "${CMAKE_BINARY_DIR}/CTestCustom.cmake"
  "set(CTEST_CUSTOM_PRE_TEST [=====[${skips} -Dstep=clear ${script}]=====])\n"
  "set(CTEST_CUSTOM_POST_TEST [=====[${skips} -Dstep=print ${script}]=====])\n")

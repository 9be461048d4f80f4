# Given as CMAKE_PROJECT_INCLUDE, this makes the tests of upstream's CMake layer start our validators. See docs/reference/migrating.md.
include_guard(GLOBAL)
find_package(RocprofHarness REQUIRED CONFIG PATHS "${CMAKE_CURRENT_LIST_DIR}" NO_DEFAULT_PATH)

# CMake keeps the command that this one replaces as _add_test.
function(add_test)
  cmake_path(GET RocprofHarness_EXECUTABLE PARENT_PATH programs)
  math(EXPR last "${ARGC} - 1")
  set(arguments "")
  set(before_command "")
  foreach(index RANGE ${last})
    if(before_command AND ARGV${index} MATCHES
        "/(validate-(rocpd|perfetto-proto|timemory-json|causal-json|unified-memory))\\.py$")
      set(ARGV${index} "${programs}/${CMAKE_MATCH_1}")
      set(arguments "${before_command}") # This drops the interpreter.
    endif()
    # The arguments are passed on by name, because a list would drop the empty ones and split the others.
    string(APPEND arguments " \"\${ARGV${index}}\"")
    if(ARGV${index} STREQUAL "COMMAND")
      set(before_command "${arguments}")
    endif()
  endforeach()
  cmake_language(EVAL CODE "_add_test(${arguments})")
endfunction()

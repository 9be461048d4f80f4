# find_package(RocprofHarness) gives RocprofHarness_EXECUTABLE and rocprof_harness_add_test(). See docs/reference/runners.md.
if(CMAKE_VERSION VERSION_LESS 3.21)
  set(RocprofHarness_FOUND FALSE)
  set(RocprofHarness_NOT_FOUND_MESSAGE "RocprofHarness needs CMake 3.21 or later; pip installed one beside it")
  return()
endif()

# The program that belongs with this folder comes first: that of a checkout, then that of lib/pythonX/site-packages.
find_program(RocprofHarness_EXECUTABLE rocprof-harness
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../.venv/bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin"
  DOC "The rocprof-harness program")
if(NOT RocprofHarness_EXECUTABLE)
  set(RocprofHarness_FOUND FALSE)
  set(RocprofHarness_NOT_FOUND_MESSAGE
    "rocprof-harness is not on the PATH or in .venv. Install it with pip, or set RocprofHarness_EXECUTABLE")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/AddTest.cmake")

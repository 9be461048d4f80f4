# cmake -S . -B build -DRocprofHarness_DIR="$(rocprof-harness --cmake-dir)" -DSIMULATE=ON
# cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.21)
project(Example LANGUAGES CXX)
enable_testing()
find_package(RocprofHarness REQUIRED)

option(SIMULATE "Use a simulated GPU and profiler" OFF)
if(SIMULATE)
  set(options --simulate)
endif()

add_executable(app app.cpp)

rocprof_harness_add_test(
  NAME app-is-recorded
  COMMAND app 300
  RULES rules.json
  ENVIRONMENT ROCPROFSYS_SAMPLING_FREQ=100
  LABELS profiler
  OPTIONS ${options})

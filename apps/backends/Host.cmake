find_package(Threads REQUIRED)

add_library(host_runtime STATIC EXCLUDE_FROM_ALL "${CMAKE_CURRENT_LIST_DIR}/host/runtime.cpp")
target_include_directories(host_runtime PUBLIC "${CMAKE_CURRENT_LIST_DIR}/host")
target_compile_features(host_runtime PUBLIC cxx_std_17)
target_link_libraries(host_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# Simulated runs are short, so compile time matters more than run time.
target_compile_options(host_runtime PUBLIC -Og -fno-strict-aliasing -Wall -Wextra -Wno-unknown-pragmas)

function(add_workload name)
  cmake_parse_arguments(PARSE_ARGV 1 extra "" "" "DEFINES;INCLUDES;LIBRARIES")
  add_executable(${name} ${name}.cpp)
  target_compile_definitions(${name} PRIVATE ${extra_DEFINES})
  target_include_directories(${name} PRIVATE ${extra_INCLUDES})
  target_link_libraries(${name} PRIVATE host_runtime ${extra_LIBRARIES})
  # The generator expression keeps multi-configuration generators from adding a folder.
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/${name}>")
endfunction()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

nanobind_add_module(_scanner NOMINSIZE
  annotated.cpp clocks.cpp details.cpp events.cpp module.cpp packets.cpp scanner.cpp service.cpp timeline.cpp tracks.cpp)
target_compile_features(_scanner PRIVATE cxx_std_17)
target_link_libraries(_scanner PRIVATE Threads::Threads)
set_target_properties(_scanner PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0) # lets the passes inline
install(TARGETS _scanner LIBRARY DESTINATION harness/profiler/formats/perfetto)

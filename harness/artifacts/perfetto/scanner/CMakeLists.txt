find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_scanner NOMINSIZE
  clocks.cpp details.cpp events.cpp module.cpp packets.cpp scanner.cpp service.cpp timeline.cpp tracks.cpp)
target_compile_features(_scanner PRIVATE cxx_std_17)
install(TARGETS _scanner LIBRARY DESTINATION harness/artifacts/perfetto)

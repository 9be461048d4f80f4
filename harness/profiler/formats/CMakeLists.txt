find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB scanner_sources perfetto/scanner/*.cpp)
nanobind_add_module(_scanner NOMINSIZE ${scanner_sources})
target_compile_features(_scanner PRIVATE cxx_std_17)
target_compile_options(_scanner PRIVATE -fno-jump-tables) # branches predict the next field better than a jump table
target_link_libraries(_scanner PRIVATE Threads::Threads)
# Lets the compiler inline across files.
set_target_properties(_scanner PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
install(TARGETS _scanner LIBRARY DESTINATION harness/profiler/formats/perfetto)

nanobind_add_module(_pages NOMINSIZE rocpd/pages/module.cpp)
target_compile_features(_pages PRIVATE cxx_std_17)
install(TARGETS _pages LIBRARY DESTINATION harness/profiler/formats/rocpd)

// Keeps the emulator running from before the first use of HIP until the process ends.
#include <hsa/hsa.h>

#include "real_library.hpp"

// A library with GPU code, such as rocBLAS, registers that code before the loader has run the emulator's constructor.
// Registration starts the profiler, which would crash in the emulator's open(). Looking up one of the emulator's
// functions makes its constructor run first.
extern "C" void** __hipRegisterFatBinary(const void* code) {
    REAL_FUNCTION("librocjitsu.so", "open");
    return reinterpret_cast<void** (*)(const void*)>(REAL_FUNCTION("libamdhip64.so", "__hipRegisterFatBinary"))(code);
}

// HIP shuts the HSA runtime down at exit, which unmaps the doorbells while a thread of rocjitsu 0.2.0 still polls them.
// That crash can come before the profiler has written its files.
hsa_status_t hsa_shut_down() { return HSA_STATUS_SUCCESS; }

// Finds the functions that this library wraps.
#pragma once

namespace virtual_gpus {

// `library` is the start of a file name, such as "libamdhip64.so". The process must have loaded it.
void* find_function(const char* library, const char* name);

}  // namespace virtual_gpus

// Each use of this macro looks up its function only once.
#define REAL_FUNCTION(library, name)                                          \
    ([] {                                                                     \
        static void* const real = virtual_gpus::find_function(library, name); \
        return real;                                                          \
    }())

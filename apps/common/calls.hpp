// Every HIP call goes through one of these macros, which enter it in the ledger.
#pragma once

#include <hip/hip_runtime.h>

#include <atomic>

#include "ledger.hpp"

#define WORKLOAD_TEXT(...) #__VA_ARGS__
#define WORKLOAD_EXPANDED(...) WORKLOAD_TEXT(__VA_ARGS__)

// Gives the call's result, for a caller that handles errors itself.
#define HIP_TRY(...) (::workload::ledger.count_call(WORKLOAD_EXPANDED(__VA_ARGS__)), (__VA_ARGS__))

// Throws Failure on an error.
#define HIP_CHECK(...) ::workload::check(HIP_TRY(__VA_ARGS__), #__VA_ARGS__)

// For destructors, which must not throw: an error is printed at once and fails the run at its end.
#define HIP_RELEASE(...) ::workload::check_release(HIP_TRY(__VA_ARGS__), #__VA_ARGS__)

namespace workload {

inline std::atomic<bool> release_failed{false};

inline std::string describe(hipError_t error, const char* call) {
    return format("%s failed: %s", call, HIP_TRY(hipGetErrorString(error)));
}

inline void check(hipError_t error, const char* call) {
    if (error != hipSuccess) throw Failure(describe(error, call));
}

// Only the first is printed: once a GPU has faulted, every later call fails too.
inline void fail_release(const std::string& message) {
    if (!release_failed.exchange(true)) std::fprintf(stderr, "Error: %s\n", message.c_str());
}

inline void check_release(hipError_t error, const char* call) {
    if (error != hipSuccess) fail_release(describe(error, call));
}

}  // namespace workload

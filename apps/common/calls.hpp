// Every HIP call goes through one of these macros, which record it in the ledger.
#pragma once

#include <hip/hip_runtime.h>

#include <atomic>

#include "ledger.hpp"

#define WORKLOAD_TEXT(...) #__VA_ARGS__
#define WORKLOAD_EXPANDED(...) WORKLOAD_TEXT(__VA_ARGS__)

// Makes a HIP call and returns its result, for a caller that handles errors itself. List the call's by-value arguments
// after it, under HIP's names for them: HIP_TRY(hipSetDevice(1), {"deviceId", 1}).
#define HIP_TRY(call, ...) ::workload::Call(WORKLOAD_EXPANDED(call)).returned(call, {__VA_ARGS__})

// Makes a HIP call, and throws Failure on an error.
#define HIP_CHECK(call, ...) ::workload::check(HIP_TRY(call, __VA_ARGS__), #call)

// Makes a HIP call in a destructor, which must not throw. An error is printed at once, and fails the run at its end.
#define HIP_RELEASE(call, ...) ::workload::check_release(HIP_TRY(call, __VA_ARGS__), #call)

namespace workload {

// Returns the name at the start of a call's or a kernel's source text.
constexpr std::string_view leading_name(std::string_view text) { return text.substr(0, text.find_first_of("(< ")); }

// The clock readings around this thread's latest HIP call. A kernel or copy is recorded with the readings of its call.
inline thread_local Readings latest_call;

// Records one HIP call in the ledger. Construct it just before the call.
class Call {
  public:
    // `text` is the source after macro expansion, so a renamed function is counted under its real symbol.
    explicit Call(const char* text) : name_(leading_name(text)), start_(boot_time()) {}

    template <class Result>
    Result returned(Result result, std::initializer_list<Field> arguments) const {
        enter(result, arguments, boot_time());
        return result;
    }

    template <class Result>
    void enter(Result result, std::initializer_list<Field> arguments, int64_t end) const {
        latest_call = {start_, end};
        record({"call", name_, latest_call, {}, arguments, Field("result", result).value});
    }

  private:
    std::string_view name_;
    int64_t start_;
};

inline std::atomic<bool> release_failed{false};

inline std::string describe(hipError_t error, const char* call) {
    return format("%s failed: %s", call, HIP_TRY(hipGetErrorString(error)));
}

inline void check(hipError_t error, const char* call) {
    if (error != hipSuccess) throw Failure(describe(error, call));
}

// Only the first error is printed, because every later call fails too once a GPU has faulted.
inline void fail_release(const std::string& message) {
    if (!release_failed.exchange(true)) std::fprintf(stderr, "Error: %s\n", message.c_str());
}

inline void check_release(hipError_t error, const char* call) {
    if (error != hipSuccess) fail_release(describe(error, call));
}

}  // namespace workload

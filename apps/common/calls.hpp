// Every HIP call goes through one of these macros, which enter it in the ledger.
#pragma once

#include <hip/hip_runtime.h>

#include <atomic>

#include "ledger.hpp"

#define WORKLOAD_TEXT(...) #__VA_ARGS__
#define WORKLOAD_EXPANDED(...) WORKLOAD_TEXT(__VA_ARGS__)

// Gives the call's result, for a caller that handles errors itself. After the call come the arguments that it takes
// by value, under HIP's names for them: HIP_TRY(hipSetDevice(1), {"deviceId", 1}).
#define HIP_TRY(call, ...) ::workload::Call(WORKLOAD_EXPANDED(call)).returned(call, {__VA_ARGS__})

// Throws Failure on an error.
#define HIP_CHECK(call, ...) ::workload::check(HIP_TRY(call, __VA_ARGS__), #call)

// For destructors, which must not throw: an error is printed at once and fails the run at its end.
#define HIP_RELEASE(call, ...) ::workload::check_release(HIP_TRY(call, __VA_ARGS__), #call)

namespace workload {

// The name with which a call's or a kernel's source text begins.
constexpr std::string_view leading_name(std::string_view text) { return text.substr(0, text.find_first_of("(< ")); }

// Those of this thread's latest HIP call. The work that the call started has the same.
inline thread_local Readings latest_call;

// It is made just before a HIP call.
class Call {
  public:
    // `text` is the source after macro expansion, so a renamed function counts as its true symbol.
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

// Only the first is printed: once a GPU has faulted, every later call fails too.
inline void fail_release(const std::string& message) {
    if (!release_failed.exchange(true)) std::fprintf(stderr, "Error: %s\n", message.c_str());
}

inline void check_release(hipError_t error, const char* call) {
    if (error != hipSuccess) fail_release(describe(error, call));
}

}  // namespace workload

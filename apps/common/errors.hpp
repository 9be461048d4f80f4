// The three exceptions with which a workload ends early. run_workload() turns each into a message and an exit code.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <stdexcept>
#include <string>

namespace workload {

// A wrong result, or a call that failed.
struct Failure : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct BadArgument : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// This machine cannot run the workload. The message is printed unchanged, so that a rule set's `skip_on` can match it.
struct Skip : std::runtime_error {
    using std::runtime_error::runtime_error;
};

__attribute__((format(printf, 1, 2))) inline std::string format(const char* pattern, ...) {
    char text[1024];
    va_list values;
    va_start(values, pattern);
    std::vsnprintf(text, sizeof text, pattern, values);
    va_end(values);
    return text;
}

}  // namespace workload

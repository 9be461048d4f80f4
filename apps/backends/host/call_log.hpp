// The runtime's own record of what it was asked to do, from which the stand-in profiler writes its files.
// It shares nothing with the ledger, because the two are checked against each other.
#pragma once

#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

namespace host {

using Nanoseconds = long long;

struct Interval {
    Nanoseconds start, end;
};

inline Nanoseconds now() {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

[[noreturn]] inline void cannot_log() {
    std::perror("Error: cannot write to HARNESS_HOST_CALLS");
    std::_Exit(1);
}

// One write for each line, so that threads and processes can share the file and a crash loses nothing.
template <class... Values>
void log(const char* type, Interval when, const char* fields, Values... values) {
    static const char* const path = std::getenv("HARNESS_HOST_CALLS");
    if (!path || !*path) return;
    static const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    char own[1024], line[1200];
    std::snprintf(own, sizeof own, fields, values...);
    int length = std::snprintf(line, sizeof line, "{\"type\":\"%s\",%s,\"start\":%lld,\"end\":%lld}\n", type, own,
                               when.start, when.end);
    if (file < 0 || write(file, line, length) != length) cannot_log();
}

inline long thread_id() { return syscall(SYS_gettid); }

// A call's argument, spelt as the real profiler spells it.
struct Argument {
    const char* name;
    char value[64];

    Argument(const char* name, const void* pointer) : name(name) { std::snprintf(value, sizeof value, "%p", pointer); }
    Argument(const char* name, long long number) : name(name) { std::snprintf(value, sizeof value, "%lld", number); }
    Argument(const char* name, size_t number) : Argument(name, static_cast<long long>(number)) {}
    Argument(const char* name, int number) : Argument(name, static_cast<long long>(number)) {}
    Argument(const char* name, unsigned number) : Argument(name, static_cast<long long>(number)) {}
    Argument(const char* name, dim3 size) : name(name) {
        std::snprintf(value, sizeof value, "{z=%u, y=%u, x=%u}", size.z, size.y, size.x);
    }
    Argument(const char* name, hipMemcpyKind kind) : name(name) {
        std::snprintf(value, sizeof value, "%sTo%s", kind == hipMemcpyHostToDevice ? "Host" : "Device",
                      kind == hipMemcpyDeviceToHost ? "Host" : "Device");
    }
};

// Logs the call in whose scope it lives.
class Call {
  public:
    Call(const char* name, std::initializer_list<Argument> arguments) : name_(name), start_(now()) {
        for (const Argument& argument : arguments) {
            if (!arguments_.empty()) arguments_ += ',';
            arguments_.append("\"").append(argument.name).append("\":\"").append(argument.value).append("\"");
        }
    }
    ~Call() { log("call", so_far(), R"("name":"%s","tid":%ld,"args":{%s})", name_, thread_id(), arguments_.c_str()); }

    Interval so_far() const { return {start_, std::max(now(), start_ + 1)}; }

  private:
    const char* name_;
    Nanoseconds start_;
    std::string arguments_;
};

}  // namespace host

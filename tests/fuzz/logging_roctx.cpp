// ROCTx that prints each range as it ends: its thread, its start, its end, and its name in hex. A pause drops ranges.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <ctime>

namespace {

struct Range {
    const char* name;
    long long start;
    Range* outer;
    long thread = syscall(SYS_gettid);
};
thread_local Range* innermost = nullptr;
bool is_paused = false;

long long now() {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

void print(const Range* range) {
    char line[4096];
    int length = std::sprintf(line, "range %ld %lld %lld x", range->thread, range->start, now());
    for (const char* letter = range->name; *letter; ++letter) length += std::sprintf(line + length, "%02hhx", *letter);
    line[length++] = '\n';
    if (!is_paused && write(STDERR_FILENO, line, length) < 0) _exit(1);
}

}  // namespace

extern "C" {
int roctxRangePushA(const char* name) { return innermost = new Range{name, now(), innermost}, 0; }
int roctxRangePop() { return print(innermost), innermost = innermost->outer, 0; }
uint64_t roctxRangeStartA(const char* name) { return reinterpret_cast<uint64_t>(new Range{name, now(), nullptr}); }
void roctxRangeStop(uint64_t id) { print(reinterpret_cast<Range*>(id)); }
void roctxMarkA(const char* name) { print(new Range{name, now(), nullptr}); }
int roctxProfilerPause(uint64_t) { return is_paused = true, 0; }
int roctxProfilerResume(uint64_t) { return is_paused = false, 0; }
}

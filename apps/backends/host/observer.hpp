// The interface through which the host runtime reports its activity. The library of virtual GPUs includes this file
// together with ROCm's real HIP headers, so it uses no HIP types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string>
#include <vector>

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

// It loops because a profiler's sampling signals interrupt the sleep.
inline void wait_until(Nanoseconds deadline) {
    timespec until{deadline / 1'000'000'000, deadline % 1'000'000'000};
    while (now() < deadline) clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, nullptr);
}

struct Argument {
    const char* name;
    const char* type;  // mangled
    const void* address;
    std::string (*format)(const void* address);

    // Formats the argument's current value, so that an output argument can be read after the call.
    std::string value() const { return format(address); }
};

struct Call {
    const char* name;
    std::vector<Argument> arguments;
    Nanoseconds start;
};

// A place is either a GPU's PCI address or this name for the host.
constexpr const char* HOST_PLACE = "host";

struct Size {
    uint32_t x, y, z;
};

struct Dispatch {
    Interval when;
    std::string kernel;
    const char* gpu;
    Size grid, workgroup;  // both in threads
};

struct Transfer {
    Interval when;
    const char *source, *destination;
    size_t bytes;
};

struct Allocation {
    Interval when;
    const char* place;
    const void* address;
    size_t bytes;
};

// Each method is called on the thread that made the HIP call, between that call's `enter` and `leave`.
class Observer {
  public:
    virtual void enter(const Call&) = 0;
    virtual void leave(const Call&) = 0;
    virtual void dispatch(const Dispatch&) = 0;
    virtual void copy(const Transfer&, const void* from, const void* to) = 0;
    // Reports the bytes that a kernel moved to or from another GPU or the host.
    virtual void traffic(const Transfer&) = 0;
    virtual void allocate(const Allocation&) = 0;
    virtual void release(const Allocation&) = 0;

  protected:
    ~Observer() = default;
};

}  // namespace host

// A preloaded library defines this function to observe the runtime. The runtime calls it before the first HIP call.
extern "C" host::Observer* harness_host_observer();

// Marks regions for the profiler, and records the same regions in the ledger.
#pragma once

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <deque>
#include <string>

#include "../common/events.hpp"

namespace cpu {

using Nanoseconds = long long;
constexpr Nanoseconds MICROSECOND = 1'000, MILLISECOND = 1'000'000, SECOND = 1'000'000'000;

inline Nanoseconds now(clockid_t clock = CLOCK_BOOTTIME) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

// It loops because a profiler's sampling signals interrupt the sleep.
inline void sleep_until(Nanoseconds deadline) {
    timespec until{deadline / SECOND, deadline % SECOND};
    while (now() < deadline) clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &until, nullptr);
}

// Uses `length` of CPU time, and returns the exact amount. It is not inlined, because an unwinder may lose the frame
// that a sample interrupts.
[[gnu::noinline]] inline Nanoseconds spin(Nanoseconds length) {
    Nanoseconds start = now(CLOCK_THREAD_CPUTIME_ID), spent;
    volatile unsigned state = 1;
    // Reading the CPU time is a system call, so it is done rarely. On a busy machine, a thread that makes many system
    // calls is descheduled between Linux's timer ticks, and a CPU-time timer fires only on a tick.
    while ((spent = now(CLOCK_THREAD_CPUTIME_ID) - start) < length)
        for (Nanoseconds until = now() + length - spent; now() < until;)
            for (int step = 0; step < 20'000; ++step) state = state * 1664525 + 1013904223;
    return spent;
}

// The totals for one node of the call tree. The profiler reads its clock between the outer and the inner readings.
struct Calls {
    std::string name;
    Calls* within;
    const char* domain = "";
    bool opaque = false;  // a library may make calls of its own within it, which the ledger does not list
    long long count = 0, bytes = 0;
    Nanoseconds inner = 0, outer = 0, shortest_inner = 0, longest_outer = 0, first_start = 0, last_end = 0;

    void add(Nanoseconds start, Nanoseconds end, Nanoseconds inner_length, long long moved) {
        if (count++ == 0) first_start = start, shortest_inner = inner_length;
        bytes += moved;
        inner += inner_length;
        outer += end - start;
        shortest_inner = std::min(shortest_inner, inner_length);
        longest_outer = std::max(longest_outer, end - start);
        last_end = end;
    }
};

// One thread's call tree. Threads share no lock for this, because the profiler would record the lock.
struct Thread {
    long id = syscall(SYS_gettid);
    Calls* current = nullptr;
    std::deque<Calls> calls;
    Nanoseconds entered = 0, left = 0;
    Thread* earlier = nullptr;

    // Moves down the call tree.
    Calls& enter(const char* name) {
        auto same = [&](const Calls& own) { return own.within == current && own.name == name; };
        auto found = std::find_if(calls.begin(), calls.end(), same);
        return *(current = found != calls.end() ? &*found : &calls.emplace_back(Calls{name, current}));
    }
};

inline std::atomic<Thread*> latest_thread{nullptr};
inline thread_local Thread* own_thread = nullptr;

inline Thread& this_thread() {
    if (!own_thread) {
        own_thread = new Thread;
        own_thread->earlier = latest_thread.exchange(own_thread);
    }
    return *own_thread;
}

// Makes the child of a fork start with an empty ledger.
inline void forget_threads() {
    latest_thread = own_thread = nullptr;
    workload::forget_events();
}

// Times the body of a function that `timed` calls. Without a Body, the function's inner time is 0.
struct Body {
    Nanoseconds start = now();
    ~Body() {
        this_thread().entered = start;
        this_thread().left = now();
    }
};

// States that a call with no Body waited for another thread, and so returned after that thread's `reading`.
inline void waited_until(Nanoseconds reading) { this_thread().left = reading; }

// Records a call that the profiler should trace without markers, such as an instrumented function or a lock.
template <class Work>
void timed(const char* name, Work work, long long bytes = 0) {
    Thread& thread = this_thread();
    Calls& calls = thread.enter(name);
    Nanoseconds start = now();
    work();
    Nanoseconds end = now();
    bool has_body = thread.entered >= start;
    Nanoseconds inner = has_body ? thread.left - thread.entered : 0;
    thread.current = calls.within;

    Nanoseconds inner_start = has_body ? thread.entered : end, inner_end = std::max(start, thread.left);
    workload::record(
        {"region", name, {start, end}, {}, {{"inner_start", inner_start}, {"inner_end", inner_end}, {"bytes", bytes}}});
    calls.add(start, end, inner, bytes);
}

template <class Function>
Function* find_function(const char* name, void* library) {
    return library ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
}

// Finds the profiler's user API, or else ROCTx. If neither is available, only the ledger records the regions.
struct Markers {
    using Mark = int(const char*);
    void* user_api = dlopen("librocprof-sys-user.so.1", RTLD_NOW | RTLD_NOLOAD);  // the profiler loads it
    Mark* push = find_function<Mark>("rocprofsys_user_push_region", user_api);
    Mark* pop = find_function<Mark>("rocprofsys_user_pop_region", user_api);
    Mark* progress = find_function<Mark>("rocprofsys_user_progress", user_api);
    int (*pop_range)() = nullptr;

    Markers() {
        if (push) return;
        void* roctx = dlopen("librocprofiler-sdk-roctx.so.1", RTLD_NOW);
        push = find_function<Mark>("roctxRangePushA", roctx);
        pop_range = find_function<int()>("roctxRangePop", roctx);
    }
};

inline const Markers& markers() {
    static const Markers found;
    return found;
}

template <class Work>
void region(const char* name, Work work) {
    const Markers& api = markers();
    timed(name, [&] {
        if (api.push) api.push(name);
        {
            Body body;
            work();
        }
        if (api.pop) api.pop(name);
        if (api.pop_range) api.pop_range();
    });
}

}  // namespace cpu

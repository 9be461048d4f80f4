// Ctrl-C asks a workload to finish the round that it is in, check its results and report.
#pragma once

#include <atomic>
#include <csignal>
#include <ctime>

namespace workload {

inline double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

inline std::atomic<double> first_interrupt{0};
inline bool is_endless = false;

inline bool interrupted() { return first_interrupt != 0; }

// The workload stopped before it had done what was asked.
inline bool cut_short() { return interrupted() && !is_endless; }

// By the signal itself, so that a shell's loop stops too.
inline void die_of_interrupt() {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
}

// `timeout` and MPI launchers signal both the process and its group, so one request can arrive twice. Only a later
// one means that the user will not wait.
inline void on_interrupt(int) {
    constexpr double SAME_REQUEST_SECONDS = 1;
    double first = 0, time = now();
    if (!first_interrupt.compare_exchange_strong(first, time) && time - first > SAME_REQUEST_SECONDS)
        die_of_interrupt();
}

inline void catch_interrupts() {
    struct sigaction action = {};
    action.sa_handler = on_interrupt;
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
}

// A profiler's handler stays: it writes the recording even when the workload hangs.
inline void catch_unclaimed_interrupts() {
    struct sigaction current = {};
    sigaction(SIGINT, nullptr, &current);
    if (current.sa_handler == SIG_DFL) catch_interrupts();
}

// For a run that has no other end.
inline void run_until_interrupted() {
    is_endless = true;
    catch_interrupts();
}

}  // namespace workload

// Handles Ctrl-C, which asks a workload to finish its current round, check its results and print its report.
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

// Returns whether the workload was interrupted before it had done all that was asked.
inline bool cut_short() { return interrupted() && !is_endless; }

// Ends the process with the signal itself, so that a shell loop around it stops too.
inline void die_of_interrupt() {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
}

// `timeout` and MPI launchers signal both the process and its group, so one Ctrl-C can arrive twice. Only a second
// signal that comes later means that the user wants to stop at once.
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

// Keeps a profiler's SIGINT handler if there is one, because it writes the recording even when the workload hangs.
inline void catch_unclaimed_interrupts() {
    struct sigaction current = {};
    sigaction(SIGINT, nullptr, &current);
    if (current.sa_handler == SIG_DFL) catch_interrupts();
}

// Makes Ctrl-C the normal way to end this run.
inline void run_until_interrupted() {
    is_endless = true;
    catch_interrupts();
}

}  // namespace workload

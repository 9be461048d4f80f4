// Runs parallel regions with a loop, a barrier, tasks and a critical section. Regions are named after OMPT callbacks.
#include "ledger_writer.hpp"

#if defined(HAS_LIBOMP) && __has_include(<omp.h>)
#include <omp.h>

#include <optional>

#include "timeline.hpp"

using namespace cpu;

// OMPT's constants. BARRIER and LOOP match any of their subtypes, which depend on the runtime and the compiler.
const Field WORKER{"thread_type", 2}, BEGINS{"endpoint", 1}, IMPLICIT{"flags", 2}, EXPLICIT{"flags", 4},
    BARRIER{"kind", 1}, TASKWAIT{"kind", 5}, CRITICAL{"kind", 5}, LOOP{"work_type", 1},
    SWITCHED{"prior_task_status", 7}, COMPLETED{"prior_task_status", 1};

thread_local Timeline timeline("openmp");

std::atomic<int> steps_done{0};

void step(Nanoseconds length) {
    timeline.read();
    spin(length);
    ++steps_done;
    timeline.read();
}

// Reads the clock, and keeps in `reading` the latest time that any thread has read here.
void arrive(std::atomic<Nanoseconds>& reading) {
    Nanoseconds own = timeline.read(), known = reading;
    while (known < own && !reading.compare_exchange_weak(known, own)) continue;
}

void begin_to_wait() {
    timeline.begin("omp_sync_region");
    timeline.begin("omp_sync_region_wait");
}

// Ends a wait. It cannot have ended before `reading`, which another thread took.
void stop_waiting(Nanoseconds reading, const Field& kind) {
    timeline.after(reading);
    timeline.end(0, BEGINS, kind);
    timeline.end(0, BEGINS, kind);
}

struct Team {
    const int threads;
    std::atomic<Nanoseconds> at_the_barrier{0}, at_the_end{0};
};

// An implicit task ends with a barrier, in which the thread may still run tasks. For a worker thread, the runtime
// reports that end only when it next wakes or stops the worker.
struct ImplicitTask {
    const Team& team;
    const int index = omp_get_thread_num();

    explicit ImplicitTask(const Team& team) : team(team) { timeline.begin("omp_implicit_task"); }
    ~ImplicitTask() {
        stop_waiting(team.at_the_end, BARRIER);
        timeline.end(0, BEGINS, IMPLICIT, Field{"actual_parallelism", team.threads}, Field{"index", index});
    }
};

thread_local std::optional<ImplicitTask> implicit_task;

void loop(int iterations) {
    timeline.begin("omp_work");
#pragma omp for schedule(dynamic) nowait
    for (int iteration = 0; iteration < iterations; ++iteration) step(500 * MICROSECOND);
    timeline.end(0, BEGINS, LOOP, Field{"count", iterations});
}

// Any waiting thread may run a task, and the ledger records the thread that did.
void tasks(int count) {
    for (int number = 0; number < count; ++number) {
        timeline.instant("omp_task_create", EXPLICIT, Field{"has_dependences", 0});
#pragma omp task
        {
            timeline.instant("omp_task_schedule", SWITCHED);
            step(500 * MICROSECOND);
            timeline.instant("omp_task_schedule", COMPLETED);
        }
        timeline.read();
    }
    begin_to_wait();
#pragma omp taskwait
    stop_waiting(0, TASKWAIT);
    timeline.read();
}

void critical_section() {
    timeline.instant("omp_mutex_acquire", CRITICAL);
    timeline.instant("omp_mutex_acquired", CRITICAL);
#pragma omp critical
    step(100 * MICROSECOND);
    timeline.instant("omp_mutex_released", CRITICAL);
}

// Each thread does a different amount of work, so a region on the wrong thread is detected. Returns the step count.
int parallel_region(Team& team) {
    const int threads = team.threads, iterations = 5 * threads;
    const Nanoseconds forked = timeline.read();
    timeline.begin("omp_parallel");
#pragma omp parallel num_threads(threads)
    {
        const int index = omp_get_thread_num();
        implicit_task.reset();
        timeline.after(forked);
        if (index && this_thread().calls.empty()) timeline.instant("omp_thread_begin", WORKER);
        implicit_task.emplace(team);
        timeline.read();

        loop(iterations);
        step((index + 1) * 2 * MILLISECOND);
        arrive(team.at_the_barrier);
        begin_to_wait();
#pragma omp barrier
        stop_waiting(team.at_the_barrier, BARRIER);
        timeline.read();
        tasks(index + 1);
        critical_section();
        arrive(team.at_the_end);
        begin_to_wait();
    }
    implicit_task.reset();
    timeline.end(0, Field{"requested_parallelism", threads});
    timeline.read();
    return iterations + 2 * threads + threads * (threads + 1) / 2;
}

int main() {
    LedgerWriter ledger("openmp");
    omp_set_dynamic(false);
    Team teams[] = {{3}, {2}, {4}};
    int steps = 0;
    for (Team& team : teams) steps += parallel_region(team);
    // This stops the workers, so that their last regions end while the profiler still records.
    bool stopped = omp_pause_resource_all(omp_pause_hard) == 0;
    return ledger.close(stopped && steps_done == steps);
}
#else
int main() { std::puts("Skipped: built without LLVM's OpenMP runtime; install libomp-dev, or ROCm's LLVM"); }
#endif

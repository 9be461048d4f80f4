// An OpenMP tool that prints each callback as `THREAD NAME EDGES TIME`. An edge of 1 begins a region, and 2 ends one.
#include <unistd.h>

#include <cstdio>
#include <ctime>

static void note(const char* name, int edges) {
    timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    dprintf(STDERR_FILENO, "%d omp_%s %d %lld\n", gettid(), name, edges, time.tv_sec * 1'000'000'000LL + time.tv_nsec);
}

// The numbers of the callbacks and their arguments are those of the OpenMP 5 standard.
static int initialize(void* (*look_up)(const char*), int, void*) {
    auto on = [set = reinterpret_cast<int (*)(int, void*)>(look_up("ompt_set_callback"))](int number, auto callback) {
        set(number, reinterpret_cast<void*>(+callback));
    };
    constexpr int INITIAL = 1, BOTH = 3;
    on(1, [](int type) { type == INITIAL ? void() : note("thread_begin", BOTH); });
    on(3, [] { note("parallel", 1); });
    on(4, [] { note("parallel", 2); });
    on(5, [] { note("task_create", BOTH); });
    on(6, [] { note("task_schedule", BOTH); });
    on(7, [](int edge, void*, void*, int, int, int flags) { flags & INITIAL ? void() : note("implicit_task", edge); });
    on(16, [](int, int edge) { note("sync_region_wait", edge); });
    on(17, [] { note("mutex_released", BOTH); });
    on(20, [](int, int edge) { note("work", edge); });
    on(23, [](int, int edge) { note("sync_region", edge); });
    on(26, [] { note("mutex_acquire", BOTH); });
    on(27, [] { note("mutex_acquired", BOTH); });
    return 1;
}

extern "C" void* ompt_start_tool() {
    static void* tool[] = {reinterpret_cast<void*>(initialize), reinterpret_cast<void*>(+[] {}), nullptr};
    return tool;
}

// Executes a plan, and records it in the ledger. harness/fuzz/reproducer.py writes the same calls as C++ source.
#pragma once

#include <pthread.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>
#include <utility>

#include "../cpu/ledger_writer.hpp"
#include "reader.hpp"

namespace plan {

using workload::Failure;

// Two programs define these: `plan`, which uses a GPU back end, and `cpu/plan`, which needs no ROCm.
extern const char* const FOLDER;
void prepare_gpus(const Steps& steps);
void run_on_gpu(const Step& step);
void wait_for_own_streams();

inline void run(const Steps& steps);

constexpr const char* HELP = R"(Usage: plan PLAN.json

Follows a JSON list of steps: regions, threads, locks, child processes, HIP calls, and a way to end.

Example: plan <(echo '[{"do": "region", "name": "outer", "steps": [{"do": "spin"}]}]')
Exit: 0 done, 1 a call failed, 2 bad argument, 77 this machine cannot follow the plan; or as the plan says
)";

struct Roctx {
    void* library = dlopen("librocprofiler-sdk-roctx.so.1", RTLD_NOW);

    template <class Function>
    Function* find(const char* name) const {
        if (Function* function = cpu::find_function<Function>(name, library)) return function;
        const char* cure = "install rocprofiler-sdk, or add ROCm's lib folder to LD_LIBRARY_PATH";
        throw workload::Skip(format("Skipped: no librocprofiler-sdk-roctx.so.1 with %s can be loaded; %s", name, cure));
    }

    int (*push)(const char*) = find<int(const char*)>("roctxRangePushA");
    int (*pop)() = find<int()>("roctxRangePop");
    uint64_t (*start)(const char*) = find<uint64_t(const char*)>("roctxRangeStartA");
    void (*stop)(uint64_t) = find<void(uint64_t)>("roctxRangeStop");
    void (*mark)(const char*) = find<void(const char*)>("roctxMarkA");
    int (*pause)(uint64_t) = find<int(uint64_t)>("roctxProfilerPause");
    int (*resume)(uint64_t) = find<int(uint64_t)>("roctxProfilerResume");
};

inline const Roctx& roctx() {
    static const Roctx found;
    return found;
}

// Runs `work`, and ends the process if it throws. Any thread may call this.
template <class Work>
void or_end(Work work) {
    try {
        work();
    } catch (const workload::Skip& reason) {
        std::puts(reason.what());
        std::exit(77);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "Error: %s\n", error.what());
        std::exit(dynamic_cast<const BadArgument*>(&error) ? 2 : 1);
    }
}

inline void run_range(const Step& step) {
    cpu::timed(step.name.c_str(), [&] {
        roctx().push(step.name.c_str());
        {
            cpu::Body body;
            run(step.steps);
        }
        roctx().pop();
    });
}

// roctxRangeStart returns an id, with which any thread may stop the range.
inline void run_started_range(const Step& step, bool is_handed_over) {
    cpu::timed(step.name.c_str(), [&] {
        uint64_t id = roctx().start(step.name.c_str());
        {
            cpu::Body body;
            run(step.steps);
        }
        if (is_handed_over) std::thread([id] { roctx().stop(id); }).join();
        else roctx().stop(id);
    });
}

// The second region begins inside the first, and ends after it.
inline void run_overlap(const Step& step, bool by_roctx) {
    const cpu::Markers& user = cpu::markers();
    auto begin = [&](const char* name) -> uint64_t {
        return by_roctx ? roctx().start(name) : user.pop ? user.push(name) : 0;
    };
    auto end = [&](const char* name, uint64_t id) {
        if (by_roctx) roctx().stop(id);
        else if (user.pop) user.pop(name);
    };
    const std::string next = step.name + "_next";
    const char *first = step.name.c_str(), *second = next.c_str();
    cpu::timed(first, [&] {
        uint64_t first_id = begin(first);
        cpu::Nanoseconds first_entered = cpu::now(), first_left = 0;
        cpu::timed(second, [&] {
            uint64_t second_id = begin(second);
            {
                cpu::Body body;
                first_left = cpu::now();
                end(first, first_id);
                cpu::spin(step.microseconds * cpu::MICROSECOND);
            }
            end(second, second_id);
        });
        cpu::this_thread().entered = first_entered;
        cpu::this_thread().left = first_left;
    });
}

inline std::atomic<int> detached_threads{0};

inline void wait_for_detached_threads() {
    while (detached_threads) usleep(200);
}

inline void run_threads(const Step& step, bool are_detached) {
    std::vector<std::thread> threads;
    for (long number = 0; number < step.count; ++number) {
        detached_threads += are_detached;
        threads.emplace_back([&step, are_detached] {
            or_end([&] {
                run(step.steps);
                wait_for_own_streams();
            });
            detached_threads -= are_detached;
        });
    }
    for (std::thread& thread : threads) are_detached ? thread.detach() : thread.join();
}

inline pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;

inline void run_lock(const Step& step, bool is_traced) {
    auto call = [&](const char* name, int (*function)(pthread_mutex_t*)) {
        if (is_traced) cpu::timed(name, [&] { function(&shared_lock); });
        else function(&shared_lock);
    };
    // A pointer to the function itself would bypass the profiler's wrapper.
    call("pthread_mutex_lock", [](pthread_mutex_t* lock) { return pthread_mutex_lock(lock); });
    cpu::spin(step.microseconds * cpu::MICROSECOND);
    call("pthread_mutex_unlock", [](pthread_mutex_t* lock) { return pthread_mutex_unlock(lock); });
}

// The profiler should record nothing during a pause, so the events go to temporary tables outside the ledger.
inline void run_paused(const Step& step) {
    wait_for_own_streams();
    roctx().pause(0);
    workload::ThreadEvents* events = std::exchange(workload::own_events, new workload::ThreadEvents);
    cpu::Thread* thread = std::exchange(cpu::own_thread, new cpu::Thread);
    run(step.steps);
    wait_for_own_streams();
    delete std::exchange(workload::own_events, events);
    delete std::exchange(cpu::own_thread, thread);
    roctx().resume(0);
}

inline void run_once(const Step& step) {
    const std::string& action = step.action;
    if (action == "region") cpu::region(step.name.c_str(), [&] { run(step.steps); });
    else if (action == "roctx-range") run_range(step);
    else if (action == "roctx-start-stop") run_started_range(step, false);
    else if (action == "roctx-handover") run_started_range(step, true);
    else if (action == "roctx-mark") cpu::timed(step.name.c_str(), [&] { roctx().mark(step.name.c_str()); });
    else if (action == "overlap") run_overlap(step, cpu::markers().pop_range);
    else if (action == "roctx-overlap") run_overlap(step, true);
    else if (action == "thread") run_threads(step, false);
    else if (action == "detached-thread") run_threads(step, true);
    else if (action == "lock" || action == "traced-lock") run_lock(step, action != "lock");
    else if (action == "spin") cpu::spin(step.microseconds * cpu::MICROSECOND);
    else if (action == "print") std::puts("A line of the plan");
    else run_on_gpu(step);
}

inline void run(const Steps& steps) {
    for (const Step& step : steps)
        for (long round = 0; round < step.times; ++round) run_once(step);
}

inline int run_as_child(const Step& step) {
    cpu::forget_threads();
    cpu::LedgerWriter ledger("plan", true, FOLDER);
    or_end([&] { run(step.steps); });
    wait_for_detached_threads();
    return ledger.close();
}

inline void run_child(const Step& step, const char* path, size_t index) {
    std::string number = std::to_string(index);
    pid_t child = fork();
    if (child == 0 && step.action == "exec") {
        execl("/proc/self/exe", "plan", path, number.c_str(), nullptr);
        std::_Exit(1);
    }
    // HIP's exit handlers must not run in a forked child.
    if (child == 0) *FOLDER ? std::exit(run_as_child(step)) : std::_Exit(run_as_child(step));
    int status = 1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    if (status) throw Failure(format("expected the child process to end with 0, found the wait status %d", status));
}

// Runs the top-level steps, some of which are allowed only here. Returns the step that ends the program, if any.
inline const Step* run_outermost(const Steps& steps, const char* path) {
    for (const Step& step : steps) {
        const std::string& action = step.action;
        if (action == "exit" || action == "raise") return &step;
        bool is_child = action == "fork" || action == "exec";
        if (is_child || action == "pause" || action == "graph") wait_for_detached_threads();
        for (long round = 0; round < step.times; ++round) {
            if (is_child) run_child(step, path, &step - steps.data());
            else if (action == "pause") run_paused(step);
            else if (action == "leave-thread") std::thread([] { while (true) usleep(1000); }).detach();
            else run_once(step);
        }
    }
    return nullptr;
}

// The body of main(). A child that the step `exec` starts gets a second argument, which is the number of that step.
inline int interpret(int argc, char** argv) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // write whole lines, since the profiler shares this stream
    int status = 0;
    or_end([&] {
        workload::Arguments arguments(argc, argv, HELP, {}, {"PLAN", "STEP"});
        const char* path = arguments["PLAN"].text;
        if (!path) throw BadArgument("no plan was given (see --help)");
        const Steps& steps = *new Steps(Reader::read(path));  // a detached thread may outlive this scope
        if (any_step(steps, [](const Step& step) { return step.action == "pause" || step.action.find("roctx") == 0; }))
            roctx();
        if (workload::Value index = arguments["STEP"]) {
            status = run_as_child(steps.at(index.number(0, 0, steps.size() - 1)));
            return;
        }
        cpu::LedgerWriter ledger("plan", false, FOLDER);
        prepare_gpus(steps);
        const Step* ending = run_outermost(steps, path);
        wait_for_detached_threads();
        wait_for_own_streams();
        if ((status = ledger.close()) || !ending) return;
        if (ending->action == "exit") std::exit(ending->status);
        // A shell's background job ignores SIGINT, so the default is restored. A profiler's handler is kept.
        struct sigaction current = {};
        sigaction(SIGINT, nullptr, &current);
        if (current.sa_handler == SIG_IGN) std::signal(SIGINT, SIG_DFL);
        std::raise(SIGINT);
    });
    return status;
}

}  // namespace plan

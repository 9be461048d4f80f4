// Records the regions that a library reports to the profiler. They may begin and end inside the library, where the
// workload cannot read the clock.
#pragma once

#include <functional>
#include <vector>

#include "truth.hpp"

namespace cpu {

using workload::Field;

// One thread's clock readings, and the regions that begin and end between them. The ledger bounds each begin and end by
// the readings before and after it. `begin` and `end` may therefore be called before or after the real event, provided
// that no reading comes in between.
class Timeline {
  public:
    explicit Timeline(const char* domain) : domain_(domain) {}
    ~Timeline() { read(); }

    // Takes a clock reading. Every event noted so far must have happened, and no later event may have.
    Nanoseconds read(Nanoseconds time = now()) {
        for (Open& region : open_)
            if (!region.inner_start) region.inner_start = time;
        for (const auto& finish : ended_) finish(time);
        ended_.clear();
        return last_ = time;
    }

    // States that the next event happened after `time`, a reading taken by another thread or rank that it waited for.
    void after(Nanoseconds time) { last_ = std::max(last_, time); }

    void begin(const char* name, bool opaque = false) {
        Calls& calls = this_thread().enter(name);
        calls.domain = domain_;
        calls.opaque = opaque;
        open_.push_back({&calls, last_});
    }

    // Ends the innermost region. The fields are its arguments, under the names that the profiler gives them.
    template <class... Fields>
    void end(long long bytes = 0, Fields... arguments) {
        Open region = open_.back();
        open_.pop_back();
        this_thread().current = region.calls->within;
        ended_.push_back([=, inner_end = last_](Nanoseconds end) {
            Nanoseconds inner_start = region.inner_start ? region.inner_start : end;
            workload::record(
                {"region",
                 region.calls->name,
                 {region.start, end},
                 {},
                 {{"inner_start", inner_start}, {"inner_end", inner_end}, {"bytes", bytes}, arguments...}});
            region.calls->add(region.start, end, std::max(inner_end - inner_start, 0LL), bytes);
        });
    }

    template <class... Fields>
    void instant(const char* name, Fields... arguments) {
        begin(name);
        end(0, arguments...);
    }

    // Records one library call, inside which the library may make others. A result is recorded as the argument
    // `return`.
    template <class Work, class... Fields>
    auto call(const char* name, Work work, long long bytes = 0, Fields... arguments) {
        read();
        begin(name, true);
        if constexpr (std::is_void_v<decltype(work())>) {
            work();
            end(bytes, arguments...);
            read();
        } else {
            auto result = work();
            end(bytes, arguments..., Field{"return", result});
            read();
            return result;
        }
    }

  private:
    struct Open {
        Calls* calls;
        Nanoseconds start, inner_start = 0;
    };

    const char* const domain_;
    Nanoseconds last_ = 0;
    std::vector<Open> open_;
    std::vector<std::function<void(Nanoseconds)>> ended_;
};

// Marks a region whose inner library calls the ledger does not list, such as a library's initialisation.
template <class Work>
void opaque_region(const char* name, Work work) {
    region(name, [&] {
        this_thread().current->opaque = true;
        work();
    });
}

}  // namespace cpu

// Regions that a library reports to the profiler. They need not begin and end where the workload can read the clock.
#pragma once

#include <functional>
#include <vector>

#include "truth.hpp"

namespace cpu {

using workload::Field;

// One thread's readings of the clock, and the regions that begin and end between them. Each beginning and each end
// lies between the reading before it and the reading after it, so it may be noted before or after it really happens.
class Timeline {
  public:
    explicit Timeline(const char* domain) : domain_(domain) {}
    ~Timeline() { read(); }

    // The thread has got as far as all that was noted, and no further.
    Nanoseconds read(Nanoseconds time = now()) {
        for (Open& region : open_)
            if (!region.inner_start) region.inner_start = time;
        for (const auto& finish : ended_) finish(time);
        ended_.clear();
        return last_ = time;
    }

    // What is noted next has waited for another thread or rank, which took this reading.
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

    // One call of the library, within which it may make others. A result is noted as the argument `return`.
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

// A marked region around work whose calls the ledger does not list, such as a library's start.
template <class Work>
void opaque_region(const char* name, Work work) {
    region(name, [&] {
        this_thread().current->opaque = true;
        work();
    });
}

}  // namespace cpu

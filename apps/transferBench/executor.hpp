#pragma once

#include "settings.hpp"

namespace transfer_bench {

struct Route {
    std::string source, destination;
    const Gpu *from = nullptr, *to = nullptr;  // null for host memory
    std::vector<double> rounds = {};           // GB/s

    void add_round(double bytes, double seconds) { rounds.push_back(Rate{bytes, seconds}.giga_per_second()); }

    // The median, since the host can hold up any one round.
    double bandwidth() const {
        std::vector<double> ordered = rounds;
        std::sort(ordered.begin(), ordered.end());
        return ordered[ordered.size() / 2];
    }
};

// One way of moving data, set up with its transfers.
class Executor {
  public:
    virtual ~Executor() = default;

    // Runs every transfer, waits for all, and adds a round to each route.
    virtual void run_round() = 0;
    virtual void verify_data() = 0;

    std::vector<Route> routes;
};

// One round of a transfer within host memory.
template <class Copy>
void time_on_cpu(Route& route, const Settings& settings, const char* by, Copy copy) {
    double start = now();
    for (int repeat = 0; repeat < settings.subiterations; ++repeat) {
        copy();
        ledger.count_copy(HOST, HOST, by, settings.bytes);
    }
    route.add_round(static_cast<double>(settings.bytes) * settings.subiterations, now() - start);
}

// The CPU executor. It has one transfer, between two pinned buffers.
class CpuExecutor : public Executor {
  public:
    explicit CpuExecutor(const Settings& settings)
        : settings_(settings), source_(Buffer::pinned(settings.bytes)), destination_(Buffer::pinned(settings.bytes)) {
        fill_pattern(source_, seed_);
        routes.push_back({"host", "host"});
    }

    void run_round() override {
        time_on_cpu(routes[0], settings_, "cpu",
                    [&] { std::memcpy(destination_.data(), source_.data(), settings_.bytes); });
    }

    void verify_data() override { verify_pattern("the CPU's copy", destination_, seed_); }

  private:
    const Settings& settings_;
    uint32_t seed_ = next_seed();
    Buffer source_, destination_;
};

}  // namespace transfer_bench

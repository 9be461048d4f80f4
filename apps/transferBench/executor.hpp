#pragma once

#include "settings.hpp"

namespace transfer_bench {

struct Route {
    std::string source, destination;
    Rate rate;
};

// One way of moving data, set up with its transfers.
class Executor {
  public:
    virtual ~Executor() = default;

    // Runs every transfer, waits for all, and adds to each route's rate.
    virtual void run_round() = 0;
    virtual void verify_data() = 0;

    std::vector<Route> routes;
};

// One round of a transfer within host memory.
template <class Copy>
void time_on_cpu(Route& route, const Settings& settings, const char* by, Copy copy) {
    for (int repeat = 0; repeat < settings.subiterations; ++repeat) {
        double start = now();
        copy();
        route.rate.add(settings.bytes, now() - start);
        ledger.count_copy(HOST, HOST, by, settings.bytes);
    }
}

// The CPU executor. It has one transfer, between two pinned buffers.
class CpuExecutor : public Executor {
  public:
    explicit CpuExecutor(const Settings& settings)
        : settings_(settings), source_(Buffer::pinned(settings.bytes)), destination_(Buffer::pinned(settings.bytes)) {
        fill_pattern(source_, seed_);
        routes.push_back({"host", "host", {}});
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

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

// New for every buffer, so that memory left by an earlier executor cannot pass for a result.
inline uint32_t next_seed() {
    static uint32_t seed = 0;
    return ++seed;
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
        for (int repeat = 0; repeat < settings_.subiterations; ++repeat) {
            double start = now();
            std::memcpy(destination_.data(), source_.data(), settings_.bytes);
            routes[0].rate.add(settings_.bytes, now() - start);
            ledger.count_copy(HOST, HOST, "cpu", settings_.bytes);
        }
    }

    void verify_data() override {
        verify("the CPU's copy", destination_.data<uint32_t>(), settings_.bytes / 4,
               [&](size_t index) { return pattern(seed_, index); });
    }

  private:
    const Settings& settings_;
    uint32_t seed_ = next_seed();
    Buffer source_, destination_;
};

}  // namespace transfer_bench

// What the driver knows of each GPU: its load, its memory and the totals of its links.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "../host/observer.hpp"
#include "machine.hpp"

namespace virtual_gpus {

// A running total, to which each amount comes evenly over its interval.
class Total {
  public:
    void add(host::Interval when, double amount);
    // For an amount whose end is not known yet: from now on the total grows by `change` more each nanosecond.
    void change_rate(int change);
    double at(host::Nanoseconds time);
    double in_the_end() const { return in_the_end_; }

  private:
    std::multimap<host::Nanoseconds, std::pair<host::Nanoseconds, double>> under_way_;  // end -> start, amount
    double finished_ = 0, in_the_end_ = 0;
    int rate_ = 0;
    host::Nanoseconds rate_since_ = 0;
};

// What a GPU spends time on. TRAFFIC is any movement of data, by a kernel or by a copy engine.
enum class Load { KERNEL, COPY_ENGINE, TRAFFIC };

class Driver {
  public:
    Driver();

    void run(const Gpu& gpu, Load load, host::Interval when);
    void start(const Gpu& gpu, Load load);
    void stop(const Gpu& gpu, Load load);
    void move(const host::Transfer& transfer);
    void use_memory(const Gpu& gpu, double bytes);

    // A metric by the harness's name, in its unit; an XGMI total ends in its link, as in "xgmi.read.3".
    // Empty if the GPU does not have it.
    std::optional<uint64_t> read(const Gpu& gpu, const std::string& metric);

    // The time that this process has kept the GPU's copy engines busy.
    uint64_t copy_engine_microseconds(const Gpu& gpu);

    // Leaves this process's XGMI traffic where the simulated amd-smi and later processes find it.
    void save();

  private:
    // A card's sensors see the work of all its partitions.
    struct Card {
        Total computing, moving;  // nanoseconds
        Total pcie_bytes;
        std::map<std::string, Total> xgmi_bytes;  // by metric
    };

    // Where a card's totals stood when a metric was read.
    struct Poll {
        host::Nanoseconds time;
        double computing, moving, pcie_bytes;
    };

    // A sensor reads the average since `start`. At a later poll, `next_start` takes its place.
    struct Window {
        Poll start, next_start;
    };

    Total& time_spent(const Gpu& gpu, Load load);
    void count_xgmi(const Gpu& gpu, const char* metric, const Gpu& peer, const host::Transfer& transfer);
    double above_idle(const Gpu& gpu, const std::string& metric);

    std::mutex mutex_;
    const host::Nanoseconds started_ = host::now();
    const int process_;
    const std::string saved_as_;
    std::map<std::string, uint64_t> earlier_kb_;  // of processes that have ended, by the driver's name for a counter
    std::map<size_t, Card> cards_;
    std::map<size_t, double> used_bytes_;  // by GPU
    std::map<size_t, Total> copying_;  // nanoseconds, by GPU
    std::map<std::pair<size_t, std::string>, Window> windows_;
};

Driver& driver();

}  // namespace virtual_gpus

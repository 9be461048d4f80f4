// Models what the driver knows about each GPU: its load, its memory use and the totals of its links.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "../host/observer.hpp"
#include "machine.hpp"

namespace virtual_gpus {

// A running total. Each amount is added at an even rate over its interval.
class Total {
  public:
    void add(host::Interval when, double amount);
    // Changes the total's growth per nanosecond by `change`, from now on. This is for amounts with no known end yet.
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

    // Reads a metric by the harness's name for it, in the metric's unit. The name of an XGMI total ends in its link, as
    // in "xgmi.read.3". The result is empty if the GPU does not have the metric.
    std::optional<uint64_t> read(const Gpu& gpu, const std::string& metric);

    // The time that this process has kept the GPU's copy engines busy.
    uint64_t copy_engine_microseconds(const Gpu& gpu);

    // Saves this process's XGMI traffic to a file, which the simulated amd-smi and later processes read.
    void save();

  private:
    // A card's sensors see the work of all its partitions.
    struct Card {
        Total computing, moving;  // nanoseconds
        Total pcie_bytes;
        std::map<std::string, Total> xgmi_bytes;  // by metric
    };

    // A card's totals at the time when a metric was read.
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
    std::map<std::string, uint64_t> earlier_kb_;  // traffic of earlier processes, by the driver's counter name
    std::map<size_t, Card> cards_;
    std::map<size_t, double> used_bytes_;  // by GPU
    std::map<size_t, Total> copying_;  // nanoseconds, by GPU
    std::map<std::pair<size_t, std::string>, Window> windows_;
};

Driver& driver();

}  // namespace virtual_gpus

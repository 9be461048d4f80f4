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
    double at(host::Nanoseconds time);
    double in_the_end() const { return in_the_end_; }

  private:
    std::multimap<host::Nanoseconds, std::pair<host::Nanoseconds, double>> under_way_;  // end -> start, amount
    double finished_ = 0, in_the_end_ = 0;
};

class Driver {
  public:
    Driver();

    void run_kernel(const Gpu& gpu, host::Interval when);
    void move(const host::Transfer& transfer);
    void use_memory(const Gpu& gpu, double bytes);

    // A metric by the harness's name, in its unit; an XGMI total ends in its link, as in "xgmi.read.3".
    // Empty if the GPU does not have it.
    std::optional<uint64_t> read(const Gpu& gpu, const std::string& metric);

    // Leaves this process's XGMI traffic where the simulated amd-smi and later processes find it.
    void save();

  private:
    // A card's sensors see the work of all its partitions.
    struct Card {
        Total computing, moving;  // nanoseconds
        Total pcie_bytes;
        std::map<std::string, Total> xgmi_bytes;  // by metric
    };

    // Where a card's totals stood when a metric was last read.
    struct Poll {
        host::Nanoseconds time;
        double computing, moving, pcie_bytes;
    };

    void count_xgmi(const Gpu& gpu, const char* metric, const Gpu& peer, const host::Transfer& transfer);
    double above_idle(const Gpu& gpu, const std::string& metric);

    std::mutex mutex_;
    const host::Nanoseconds started_ = host::now();
    const int process_;
    const std::string saved_as_;
    std::map<std::string, uint64_t> earlier_kb_;  // of processes that have ended, by the driver's name for a counter
    std::map<size_t, Card> cards_;
    std::map<size_t, double> used_bytes_;  // by GPU
    std::map<std::pair<size_t, std::string>, Poll> last_polls_;
};

Driver& driver();

}  // namespace virtual_gpus

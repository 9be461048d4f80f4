#include "driver.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <random>
#include <utility>

namespace virtual_gpus {
namespace {

constexpr double KB = 1024, MB = 1e6, SECOND = 1e9;

// One poll may read a sensor through several calls. Reads that are closer than this share one averaging window.
constexpr host::Nanoseconds SHORTEST_WINDOW = 5'000'000;

// The name is random because ranks on several nodes share the folder, so process ids could collide.
std::string new_totals_file() {
    std::random_device random;
    return machine().text("xgmi_totals") + "/" + std::to_string(random()) + "-" + std::to_string(random());
}

// Each file is one JSON object that maps counter names to kilobytes.
std::map<std::string, uint64_t> read_totals_files() {
    std::map<std::string, uint64_t> sums;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(machine().text("xgmi_totals"), absent)) {
        if (entry.path().extension() != ".json") continue;
        std::ifstream file(entry.path());
        char punctuation;
        std::string name;
        for (uint64_t kb; file >> punctuation >> std::quoted(name) >> punctuation >> kb;) sums[name] += kb;
    }
    return sums;
}

}  // namespace

void Total::add(host::Interval when, double amount) {
    under_way_.insert({when.end, {when.start, amount}});
    in_the_end_ += amount;
    at(host::now());  // this drops finished amounts, which would pile up if nothing polls
}

void Total::change_rate(int change) {
    host::Nanoseconds time = host::now();
    finished_ += rate_ * static_cast<double>(time - std::exchange(rate_since_, time));
    rate_ += change;
}

double Total::at(host::Nanoseconds time) {
    while (!under_way_.empty() && under_way_.begin()->first <= time) {
        finished_ += under_way_.begin()->second.second;
        under_way_.erase(under_way_.begin());
    }
    double sum = finished_ + rate_ * static_cast<double>(time - rate_since_);
    for (const auto& [end, rest] : under_way_) {
        auto [start, amount] = rest;
        if (start < time) sum += amount * static_cast<double>(time - start) / static_cast<double>(end - start);
    }
    return sum;
}

Driver::Driver() : process_(getpid()), saved_as_(new_totals_file()), earlier_kb_(read_totals_files()) {}

Total& Driver::time_spent(const Gpu& gpu, Load load) {
    if (load == Load::COPY_ENGINE) return copying_[gpu.index];
    return load == Load::KERNEL ? cards_[gpu.card].computing : cards_[gpu.card].moving;
}

void Driver::run(const Gpu& gpu, Load load, host::Interval when) {
    std::lock_guard<std::mutex> lock(mutex_);
    time_spent(gpu, load).add(when, when.end - when.start);
}

void Driver::start(const Gpu& gpu, Load load) {
    std::lock_guard<std::mutex> lock(mutex_);
    time_spent(gpu, load).change_rate(1);
}

void Driver::stop(const Gpu& gpu, Load load) {
    std::lock_guard<std::mutex> lock(mutex_);
    time_spent(gpu, load).change_rate(-1);
}

void Driver::move(const host::Transfer& transfer) {
    const Gpu *source = machine().gpu_at(transfer.source), *destination = machine().gpu_at(transfer.destination);
    const host::Interval when = transfer.when;
    std::lock_guard<std::mutex> lock(mutex_);
    if (source && destination && source->card == destination->card) {
        cards_[source->card].moving.add(when, when.end - when.start);
        return;
    }
    bool by_xgmi = source && destination && machine().number("hive") != 0;
    for (const Gpu* end : {source, destination}) {
        if (!end) continue;
        cards_[end->card].moving.add(when, when.end - when.start);
        if (!by_xgmi) cards_[end->card].pcie_bytes.add(when, transfer.bytes);
    }
    if (by_xgmi && machine().number("counts_xgmi")) {
        count_xgmi(*source, "xgmi.write.", *destination, transfer);
        count_xgmi(*destination, "xgmi.read.", *source, transfer);
    }
}

void Driver::count_xgmi(const Gpu& gpu, const char* metric, const Gpu& peer, const host::Transfer& transfer) {
    const std::string& link = gpu.text("link_to_card." + std::to_string(peer.card));
    cards_[gpu.card].xgmi_bytes[metric + link].add(transfer.when, transfer.bytes);
}

void Driver::use_memory(const Gpu& gpu, double bytes) {
    std::lock_guard<std::mutex> lock(mutex_);
    used_bytes_[gpu.index] += bytes;
}

std::optional<uint64_t> Driver::read(const Gpu& gpu, const std::string& metric) {
    if (!gpu.has("idle." + metric)) return std::nullopt;
    if (metric == "gpu.power" && !machine().number("supports_power")) return std::nullopt;
    double value = gpu.number("idle." + metric);
    std::lock_guard<std::mutex> lock(mutex_);
    if (gpu.has("counter." + metric)) value += earlier_kb_[gpu.text("counter." + metric)];
    if (!gpu.number("silent")) value += above_idle(gpu, metric);
    return static_cast<uint64_t>(std::ceil(value));  // rounded up, so that even a little activity shows
}

uint64_t Driver::copy_engine_microseconds(const Gpu& gpu) {
    if (gpu.number("silent")) return 0;
    std::lock_guard<std::mutex> lock(mutex_);
    return static_cast<uint64_t>(std::ceil(copying_[gpu.index].at(host::now()) / 1000));
}

double Driver::above_idle(const Gpu& gpu, const std::string& metric) {
    Card& card = cards_[gpu.card];
    host::Nanoseconds time = host::now();
    if (gpu.has("counter." + metric)) return std::floor(card.xgmi_bytes[metric].at(time) / KB);
    if (metric == "gpu.memory") return used_bytes_[gpu.index] / MB;

    Poll poll{time, card.computing.at(time), card.moving.at(time), card.pcie_bytes.at(time)};
    if (metric == "pcie.total")
        return poll.pcie_bytes / MB + gpu.number("idle.pcie.bandwidth") * ((time - started_) / SECOND);

    // The other metrics are averages over the time since the last poll.
    const Poll first{started_, 0, 0, 0};
    Window& window = windows_.try_emplace({gpu.index, metric}, Window{first, first}).first->second;
    if (time - window.next_start.time >= SHORTEST_WINDOW) window = {window.next_start, poll};
    const Poll& last = window.start;
    double elapsed = std::max(1LL, time - last.time);
    if (metric == "pcie.bandwidth") return (poll.pcie_bytes - last.pcie_bytes) / MB / (elapsed / SECOND);

    auto rise = [&](const char* load, double nanoseconds) {
        double at_full_load = gpu.number(load + metric), idle = gpu.number("idle." + metric);
        return (at_full_load - idle) * std::clamp(nanoseconds / elapsed, 0.0, 1.0);
    };
    double by_kernels = rise("computing.", poll.computing - last.computing);
    double by_traffic = rise("moving.", poll.moving - last.moving);
    // The two loads' power adds up. Any other metric, such as a clock, follows the greater load.
    return metric == "gpu.power" ? by_kernels + by_traffic : std::max(by_kernels, by_traffic);
}

void Driver::save() {
    if (getpid() != process_) return;  // a forked child holds a stale copy of its parent's totals
    std::lock_guard<std::mutex> lock(mutex_);
    std::string members;
    for (const Gpu& gpu : machine().gpus) {
        for (const auto& [metric, bytes] : cards_[gpu.card].xgmi_bytes) {
            if (!gpu.has("counter." + metric)) continue;
            auto kb = static_cast<uint64_t>(bytes.in_the_end() / KB);
            members += (members.empty() ? "\"" : ", \"") + gpu.text("counter." + metric) + "\": " + std::to_string(kb);
        }
    }
    std::ofstream draft(saved_as_);
    draft << '{' << members << '}';
    draft.close();
    if (!draft || std::rename(saved_as_.c_str(), (saved_as_ + ".json").c_str()) != 0) fail("cannot write " + saved_as_);
}

Driver& driver() {
    static Driver* const only = new Driver;
    return *only;
}

}  // namespace virtual_gpus

#pragma once

#include "../common/streams.hpp"
#include "settings.hpp"

namespace transfer_bench {

struct Route {
    std::string source, destination;
    const Gpu *from, *to;             // null for host memory
    size_t bytes;                     // of each copy
    size_t copies;                    // in each round
    std::vector<double> rounds = {};  // GB/s

    double bytes_in_round() const { return static_cast<double>(bytes) * copies; }
    void add_round(double seconds) { rounds.push_back(Rate{bytes_in_round(), seconds}.giga_per_second()); }

    // Returns the median of the rounds, since the host can delay any single round.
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

    // If the host drives the copies, their bandwidths are not compared with those of the GPUs' own engines.
    virtual bool is_driven_by_host() const { return true; }

    std::vector<Route> routes;
};

inline std::string name_of(const Gpu* gpu) { return gpu ? format("GPU %d", gpu->index) : HOST; }

// GPU or host memory that the CPU or a NIC accesses. HIP fills it and reads it back, so that a mapping which points to
// the wrong memory is detected.
class Memory {
  public:
    const Buffer buffer;

    // `stream` is the GPU's, or null for the host.
    Memory(const Stream* stream, size_t bytes)
        : buffer(stream ? Buffer::on(stream->gpu(), bytes) : Buffer::pinned(bytes)), stream_(stream) {
        if (!stream) std::memset(buffer.data(), 0, bytes);  // this memory may have staged the source's data
    }

    void fill(uint32_t seed) const {
        if (!stream_) return fill_pattern(buffer, seed);
        Buffer staging = Buffer::pinned(buffer.bytes());
        fill_pattern(staging, seed);
        stream_->copy_and_wait(buffer, staging);
    }

    void verify(const Route& route, uint32_t seed) const {
        std::string what = route.source + " -> " + route.destination;
        if (!stream_) return verify_pattern(what, buffer, seed);
        Buffer staging = Buffer::pinned(buffer.bytes());
        stream_->copy_and_wait(staging, buffer);
        verify_pattern(what, staging, seed);
    }

  private:
    const Stream* stream_;
};

}  // namespace transfer_bench

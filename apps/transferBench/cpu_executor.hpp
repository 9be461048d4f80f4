// The CPU executor: memcpy within pinned memory, and to and from each GPU whose memory the host can reach.
#pragma once

#include <deque>

#include "executor.hpp"

namespace transfer_bench {

class CpuExecutor : public Executor {
  public:
    CpuExecutor(const Settings& settings, Streams& streams, const std::vector<const Gpu*>& gpus) : settings_(settings) {
        add_transfer(nullptr, nullptr, settings.bytes);
        for (const Gpu* gpu : gpus) {
            if (!gpu->is_mapped_to_host()) {
                std::printf("CPU executor leaves out GPU %d: the host cannot reach its memory\n", gpu->index);
                continue;
            }
            const Stream* stream = &streams.on(*gpu);
            add_transfer(nullptr, stream, settings.bytes);
            add_transfer(stream, nullptr, std::min(settings.bytes, LARGEST_READ));
        }
    }

    void run_round() override {
        for (size_t index = 0; index < transfers_.size(); ++index) {
            const Buffer &from = transfers_[index].source.buffer, &to = transfers_[index].destination.buffer;
            double start = now();
            for (int repeat = 0; repeat < settings_.subiterations; ++repeat) {
                int64_t began = boot_time();
                std::memcpy(to.data(), from.data(), to.bytes());
                std::atomic_thread_fence(std::memory_order_seq_cst);  // flush writes to the GPU from the CPU's buffers
                record_copy({began, boot_time()}, "cpu", from.place(), to.place(), from.data(), to.data(), to.bytes());
            }
            routes[index].add_round(now() - start);
        }
    }

    void verify_data() override {
        for (size_t index = 0; index < transfers_.size(); ++index)
            transfers_[index].destination.verify(routes[index], transfers_[index].seed);
    }

  private:
    // CPU reads of GPU memory are uncached and cross the bus for each load, so their size is limited.
    static constexpr size_t LARGEST_READ = MiB;

    struct Transfer {
        Memory source, destination;
        uint32_t seed = next_seed();

        Transfer(const Stream* from, const Stream* to, size_t bytes) : source(from, bytes), destination(to, bytes) {
            source.fill(seed);
        }
    };

    void add_transfer(const Stream* from, const Stream* to, size_t bytes) {
        const Transfer& transfer = transfers_.emplace_back(from, to, bytes);
        const Gpu *source = transfer.source.buffer.gpu(), *destination = transfer.destination.buffer.gpu();
        routes.push_back(
            {name_of(source), name_of(destination), source, destination, bytes, size_t(settings_.subiterations)});
    }

    const Settings& settings_;
    std::deque<Transfer> transfers_;
};

}  // namespace transfer_bench

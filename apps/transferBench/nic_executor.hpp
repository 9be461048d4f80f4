// The NIC executor: RDMA writes from GPU to GPU, between every pair of NICs.
#pragma once

#include "executor.hpp"

#ifndef HARNESS_IBVERBS

namespace transfer_bench {
inline const char* why_no_rdma() { return "built without libibverbs"; }
inline Executor* new_nic_executor(const Settings&, Streams&, const std::vector<const Gpu*>&) {
    throw Failure(why_no_rdma());
}
}  // namespace transfer_bench

#else

#include <deque>

#include "nearest.hpp"

namespace transfer_bench {

class NicExecutor : public Executor {
  public:
    NicExecutor(const Settings& settings, Streams& streams, const std::vector<const Gpu*>& gpus)
        : settings_(settings), streams_(streams) {
        for (auto [gpu, nic] : match(gpus, nics_)) add_end(gpu, *nic);
        for (const End& from : ends_)
            for (const End& to : ends_)
                if (are_linked(from.nic, to.nic)) add_transfer(from, to);
    }

    // Runs one route at a time, with all of its queue pairs at once.
    void run_round() override {
        for (size_t index = 0; index < transfers_.size(); ++index) {
            double start = now();
            for (int repeat = 0; repeat < settings_.subiterations; ++repeat) {
                for (const Connection& connection : transfers_[index].connections) connection.start_write();
                for (const Connection& connection : transfers_[index].connections) connection.finish_write();
            }
            routes[index].add_round(now() - start);
        }
    }

    void verify_data() override {
        for (size_t index = 0; index < transfers_.size(); ++index)
            for (const Memory& destination : transfers_[index].destinations)
                destination.verify(routes[index], transfers_[index].seed);
    }

  private:
    // A NIC, and the memory that it sends from.
    struct End {
        std::string name;
        const Nic& nic;
        const Stream* stream;  // null for host memory
        Memory source;
        uint32_t seed = next_seed();

        End(std::string name, const Nic& nic, const Stream* stream, size_t bytes)
            : name(name), nic(nic), stream(stream), source(stream, bytes) {
            source.fill(seed);
        }
    };
    struct Transfer {
        uint32_t seed;
        std::deque<Memory> destinations;
        std::deque<Connection> connections;
    };

    // Returns whether the NIC can access the GPU's memory. That needs peer memory support, which many machines lack.
    bool can_use(const Nic& nic, const Gpu& gpu) const {
        Buffer trial = Buffer::on(gpu, settings_.bytes);
        try {
            nic.expose(trial);
            return true;
        } catch (const Failure& error) {
            std::printf("%s cannot reach GPU %d's memory and uses the host's: %s\n", nic.name.c_str(), gpu.index,
                        error.what());
            return false;
        }
    }

    void add_end(const Gpu* gpu, const Nic& nic) {
        if (gpu && !can_use(nic, *gpu)) gpu = nullptr;
        std::string name = (gpu ? format("GPU%d", gpu->index) : HOST) + format(":NIC%td", &nic - nics_.data());
        if (std::any_of(ends_.begin(), ends_.end(), [&](const End& end) { return end.name == name; })) return;
        std::printf("%s is %s\n", name.c_str(), nic.name.c_str());
        ends_.emplace_back(name, nic, gpu ? &streams_.on(*gpu) : nullptr, settings_.bytes);
    }

    // Returns whether two NICs can reach each other. They may be on separate networks, which only a test write shows.
    bool are_linked(const Nic& one, const Nic& other) {
        if (&one == &other) return true;
        auto [known, is_new] = links_.insert({{std::min(&one, &other), std::max(&one, &other)}, false});
        if (!is_new) return known->second;
        Buffer from = Buffer::pinned(4), to = Buffer::pinned(4);
        try {
            if (one.port.link_layer != other.port.link_layer) throw Failure("one is InfiniBand and one is Ethernet");
            Connection trial(one, from, other, to, settings_.gid_index, 1);
            trial.start_write();
            trial.finish_write();
            known->second = true;
        } catch (const Failure& error) {
            std::printf("NIC executor leaves out the pair %s and %s: %s\n", one.name.c_str(), other.name.c_str(),
                        error.what());
        }
        return known->second;
    }

    void add_transfer(const End& from, const End& to) {
        size_t queue_pairs = std::max(settings_.queue_pairs, 1);
        Transfer& transfer = transfers_.emplace_back();
        transfer.seed = from.seed;
        for (size_t pair = 0; pair < queue_pairs; ++pair) {
            const Memory& destination = transfer.destinations.emplace_back(to.stream, settings_.bytes);
            transfer.connections.emplace_back(from.nic, from.source.buffer, to.nic, destination.buffer,
                                              settings_.gid_index);
        }
        routes.push_back({from.name, to.name, from.source.buffer.gpu(), to.source.buffer.gpu(), settings_.bytes,
                          queue_pairs * settings_.subiterations});
    }

    const Settings& settings_;
    Streams& streams_;
    std::vector<Nic> nics_ = open_nics();
    std::map<std::pair<const Nic*, const Nic*>, bool> links_;
    std::deque<End> ends_;
    std::deque<Transfer> transfers_;
};

inline const char* why_no_rdma() { return open_nics().empty() ? "no RDMA device with an active port" : nullptr; }

inline Executor* new_nic_executor(const Settings& settings, Streams& streams, const std::vector<const Gpu*>& gpus) {
    return new NicExecutor(settings, streams, gpus);
}

}  // namespace transfer_bench

#endif

// The GFX and DMA executors.
#pragma once

#include "executor.hpp"
#include "kernels.hpp"
#include "topology.hpp"

namespace transfer_bench {

enum class Engine { GFX, DMA };

class GpuExecutor : public Executor {
  public:
    // With `pull`, the destination GPU runs the transfer, so that the link carries reads instead of writes.
    GpuExecutor(const Settings& settings, Streams& streams, const std::vector<Pair>& pairs, Engine engine, bool pull)
        : settings_(settings),
          streams_(streams),
          engine_(engine),
          pull_(pull),
          reads_(engine == Engine::GFX ? settings.reads : 1),
          writes_(engine == Engine::GFX ? settings.writes : 1),
          words_(settings.bytes / 4),
          staging_(Buffer::pinned(settings.bytes * std::max(reads_, writes_))) {
        for (Pair pair : pairs) add_transfer(pair);
    }

    void run_round() override {
        for (size_t index = 0; index < transfers_.size(); ++index) {
            const Transfer& transfer = transfers_[index];
            if (transfer.timer) {
                transfer.timer->around([&] { queue(transfer); });
                if (settings_.serial) transfer.stream.wait();
            } else {
                double start = now();
                queue(transfer);
                transfer.stream.wait();
                routes[index].add_round(now() - start);
            }
        }
        ++rounds_;
        if (!settings_.events) return;
        for (const Stream* stream : used_) stream->wait();
        for (size_t index = 0; index < transfers_.size(); ++index)
            routes[index].add_round(transfers_[index].timer->seconds());
    }

    bool is_driven_by_host() const override { return false; }

    void verify_data() override {
        for (size_t index = 0; index < transfers_.size(); ++index) {
            const Transfer& transfer = transfers_[index];
            std::string name = routes[index].source + " -> " + routes[index].destination;
            streams_.on(*transfer.destination.gpu()).copy_and_wait(staging_, transfer.destination);
            auto sum_at = [&, seed = transfer.source.seed](size_t word) {
                uint32_t sum = reads_ ? 0 : WRITE_ONLY_VALUE;
                for (int array = 0; array < reads_; ++array) sum += pattern(seed, array * words_ + word);
                return sum;
            };
            for (int array = 0; array < writes_; ++array)
                verify(name, staging_.data<uint32_t>() + array * words_, words_, sum_at);
            if (writes_ == 0) {
                uint32_t checksum = 0;
                for (size_t word = 0; word < words_; ++word) checksum += sum_at(word);
                verify(name + "'s checksum", staging_.data<uint32_t>(), 1,
                       [&](size_t) { return checksum * rounds_ * settings_.subiterations; });
            }
        }
    }

  private:
    struct Source {
        uint32_t seed;
        Buffer buffer;
    };
    struct Transfer {
        Pair pair;
        const Stream& stream;
        const Source& source;
        Buffer destination;  // if nothing is written, this holds the checksum, on the GPU that runs the kernel
        std::unique_ptr<Timer> timer;
    };

    const Stream& stream_for(Pair pair) {
        const Gpu &worker = pull_ ? *pair.destination : *pair.source, &peer = pull_ ? *pair.source : *pair.destination;
        if (engine_ == Engine::DMA) return streams_.between(worker, peer);
        return streams_.on(worker, turns_[&worker]++ % settings_.streams);
    }

    // All transfers from one GPU read the same buffer.
    const Source& source_on(const Gpu& gpu) {
        if (auto found = sources_.find(&gpu); found != sources_.end()) return found->second;
        Source source{next_seed(), Buffer::on(gpu, settings_.bytes * std::max(reads_, 1), settings_.fine_grained)};
        fill_pattern(staging_, source.seed);
        streams_.on(gpu).copy_and_wait(source.buffer, staging_);
        return sources_.emplace(&gpu, std::move(source)).first->second;
    }

    Buffer zeroed_checksum(const Stream& stream) {
        Buffer checksum = Buffer::on(stream.gpu(), sizeof(uint32_t));
        *staging_.data<uint32_t>() = 0;
        stream.copy_and_wait(checksum, staging_);
        return checksum;
    }

    void add_transfer(Pair pair) {
        const Stream& stream = stream_for(pair);
        if (std::find(used_.begin(), used_.end(), &stream) == used_.end()) used_.push_back(&stream);
        transfers_.push_back({pair, stream, source_on(*pair.source),
                              writes_ ? Buffer::on(*pair.destination, settings_.bytes * writes_, settings_.fine_grained)
                                      : zeroed_checksum(stream),
                              settings_.events ? std::make_unique<Timer>(stream) : nullptr});
        routes.push_back({name_of(pair.source), name_of(pair.destination), pair.source, pair.destination,
                          settings_.bytes, size_t(settings_.subiterations)});
    }

    void queue(const Transfer& transfer) const {
        for (int repeat = 0; repeat < settings_.subiterations; ++repeat) {
            if (engine_ == Engine::DMA) transfer.stream.copy(transfer.destination, transfer.source.buffer);
            else launch_kernel(transfer);
        }
    }

    // Returns the number of words that each block handles. It is a multiple of BLOCK_BYTES and of 16 bytes.
    size_t share_of_each_block() const {
        size_t step = settings_.block_bytes / 4;
        while (step % 4) step *= 2;
        size_t wanted = settings_.blocks ? (words_ + settings_.blocks - 1) / settings_.blocks
                                         : size_t{4} * settings_.block_size * settings_.unroll;
        return (wanted + step - 1) / step * step;
    }

    void launch_kernel(const Transfer& transfer) const {
        const Stream& stream = transfer.stream;
        uint32_t* to = transfer.destination.data<uint32_t>();
        const uint32_t* from = reads_ ? transfer.source.buffer.data<uint32_t>() : nullptr;
        size_t share = share_of_each_block();
        unsigned blocks = (words_ + share - 1) / share, threads = settings_.block_size;

        if (!settings_.is_plain_copy())
            LAUNCH(stream, reduce_kernel, blocks, threads, writes_ ? to : nullptr, writes_, from, reads_, words_, share,
                   writes_ ? nullptr : to);
        else if (settings_.unroll == 1) LAUNCH(stream, copy_kernel<1>, blocks, threads, to, from, words_, share);
        else if (settings_.unroll == 2) LAUNCH(stream, copy_kernel<2>, blocks, threads, to, from, words_, share);
        else if (settings_.unroll == 4) LAUNCH(stream, copy_kernel<4>, blocks, threads, to, from, words_, share);
        else LAUNCH(stream, copy_kernel<8>, blocks, threads, to, from, words_, share);

        if (size_t on_the_link = settings_.bytes * (pull_ ? reads_ : writes_))
            record_copy(latest_call, "kernel", transfer.pair.source->pci, transfer.pair.destination->pci, from, to,
                        on_the_link, stream.handle(), stream.gpu().pci);
    }

    const Settings& settings_;
    Streams& streams_;
    Engine engine_;
    bool pull_;
    int reads_, writes_;
    size_t words_;
    uint32_t rounds_ = 0;
    Buffer staging_;
    std::vector<const Stream*> used_;
    std::map<const Gpu*, size_t> turns_;
    std::map<const Gpu*, Source> sources_;
    std::vector<Transfer> transfers_;
};

}  // namespace transfer_bench

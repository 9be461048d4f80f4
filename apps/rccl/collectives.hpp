// The work of each rank. Every call of RCCL is entered in the ledger, as an event of the kind `rccl`.
#pragma once

#include <rccl/rccl.h>

#include <deque>
#include <future>

#include "../common/workload.hpp"

// As HIP_CHECK, for a call that is made for the GPU at `place`.
#define RCCL_CHECK(place, call, ...) ::workload::rccl_call(place, #call, [&] { return call; }, {__VA_ARGS__})

namespace workload {

template <class Work>
void rccl_call(std::string_view place, const char* text, Work call, std::initializer_list<Field> arguments) {
    int64_t start = boot_time();
    ncclResult_t result = call();
    record({"rccl", leading_name(text), {start, boot_time()}, {{"gpu", place}}, arguments, result});
    if (result != ncclSuccess) throw Failure(format("%s failed: %s", text, ncclGetErrorString(result)));
}

class Rank {
  public:
    static constexpr size_t COLLECTIVES = 6;

    // Its buffers have room for the largest collective. Allocating later could wait for another rank's kernel.
    Rank(const Gpu& gpu, ncclComm_t comm, int ranks, size_t words)
        : gpu_(gpu),
          comm_(comm),
          rank_(gpu.index),
          ranks_(ranks),
          words_(words),
          stream_(gpu),
          staging_(Buffer::pinned(COLLECTIVES * ranks * words * sizeof(uint32_t))),
          input_(Buffer::on(gpu, staging_.bytes())),
          output_(Buffer::on(gpu, staging_.bytes())) {}

    void run_round() {
        const int root = ranks_ - 1, next = (rank_ + 1) % ranks_, previous = (rank_ + ranks_ - 1) % ranks_;
        const ncclDataType_t datatype = ncclUint32;
        const std::string& place = gpu_.pci;
        void *sendbuff = input_.data(), *recvbuff = output_.data();
        hipStream_t stream = stream_.handle();
        ncclComm_t comm = comm_;

        size_t count = prepare(1);
        RCCL_CHECK(place, ncclAllReduce(sendbuff, recvbuff, count, datatype, ncclSum, comm, stream),
                   {"sendbuff", sendbuff}, {"recvbuff", recvbuff}, {"count", count}, {"datatype", datatype},
                   {"op", ncclSum}, {"comm", comm}, {"stream", stream});
        expect("the all-reduce", count, [&](size_t index) { return sum_at(index); });

        count = prepare(2);
        RCCL_CHECK(place, ncclAllGather(sendbuff, recvbuff, count, datatype, comm, stream), {"sendbuff", sendbuff},
                   {"recvbuff", recvbuff}, {"sendcount", count}, {"datatype", datatype}, {"comm", comm},
                   {"stream", stream});
        expect("the all-gather", count * ranks_, [&](size_t index) { return input_of(index / count, index % count); });

        count = prepare(3);
        RCCL_CHECK(place, ncclReduceScatter(sendbuff, recvbuff, count, datatype, ncclSum, comm, stream),
                   {"sendbuff", sendbuff}, {"recvbuff", recvbuff}, {"recvcount", count}, {"datatype", datatype},
                   {"op", ncclSum}, {"comm", comm}, {"stream", stream});
        expect("the reduce-scatter", count, [&](size_t index) { return sum_at(rank_ * count + index); });

        count = prepare(4);
        RCCL_CHECK(place, ncclBroadcast(sendbuff, recvbuff, count, datatype, root, comm, stream),
                   {"sendbuff", sendbuff}, {"recvbuff", recvbuff}, {"count", count}, {"datatype", datatype},
                   {"root", root}, {"comm", comm}, {"stream", stream});
        expect("the broadcast", count, [&](size_t index) { return input_of(root, index); });

        count = prepare(5);
        RCCL_CHECK(place, ncclReduce(sendbuff, recvbuff, count, datatype, ncclSum, root, comm, stream),
                   {"sendbuff", sendbuff}, {"recvbuff", recvbuff}, {"count", count}, {"datatype", datatype},
                   {"op", ncclSum}, {"root", root}, {"comm", comm}, {"stream", stream});
        expect("the reduce", rank_ == root ? count : 0, [&](size_t index) { return sum_at(index); });

        count = prepare(6);
        RCCL_CHECK(place, ncclGroupStart());
        RCCL_CHECK(place, ncclSend(sendbuff, count, datatype, next, comm, stream), {"sendbuff", sendbuff},
                   {"count", count}, {"datatype", datatype}, {"peer", next}, {"comm", comm}, {"stream", stream});
        RCCL_CHECK(place, ncclRecv(recvbuff, count, datatype, previous, comm, stream), {"recvbuff", recvbuff},
                   {"count", count}, {"datatype", datatype}, {"peer", previous}, {"comm", comm}, {"stream", stream});
        RCCL_CHECK(place, ncclGroupEnd());
        expect("the ring of sends", count, [&](size_t index) { return input_of(previous, index); });
    }

  private:
    // Every rank knows what every other sends, since they all count their collectives alike.
    uint32_t input_of(int rank, size_t index) const { return pattern(made_ * ranks_ + rank, index); }

    uint32_t sum_at(size_t index) const {
        uint32_t sum = 0;
        for (int rank = 0; rank < ranks_; ++rank) sum += input_of(rank, index);
        return sum;
    }

    // Gives the GPU new input, and returns the count of the n-th collective.
    size_t prepare(size_t n) {
        fill_pattern(staging_, ++made_ * ranks_ + rank_);
        stream_.copy_and_wait(input_, staging_);
        return n * words_;
    }

    template <class Expected>
    void expect(const char* what, size_t count, Expected expected_at) const {
        stream_.copy_and_wait(staging_, output_);
        verify(format("%s on GPU %d", what, rank_), staging_.data<uint32_t>(), count, expected_at);
    }

    const Gpu& gpu_;
    const ncclComm_t comm_;
    const int rank_, ranks_;
    const size_t words_;
    const Stream stream_;
    const Buffer staging_, input_, output_;
    uint32_t made_ = 0;
};

inline void run_collectives(const std::vector<Gpu>& gpus, size_t words, int iterations) {
    const int count = gpus.size();
    std::vector<ncclComm_t> comms(count);
    std::deque<Rank> ranks;
    std::vector<std::future<void>> threads;
    ledger.note_library("RCCL");
    RCCL_CHECK(HOST, ncclCommInitAll(comms.data(), count, nullptr), {"ndev", count});
    for (const Gpu& gpu : gpus) ranks.emplace_back(gpu, comms[gpu.index], count, words);
    for (Rank& rank : ranks) {
        threads.push_back(std::async(std::launch::async, [&rank, iterations] {
            // The other ranks would wait for this one for ever, so a failure ends the process at once.
            auto rounds = [&] {
                for (int round = 0; round < iterations; ++round) rank.run_round();
            };
            if (run_and_report(rounds) != PASSED) std::puts("Result: FAILED"), std::_Exit(FAILED);
        }));
    }
    threads.clear();
    for (const Gpu& gpu : gpus) RCCL_CHECK(gpu.pci, ncclCommDestroy(comms[gpu.index]), {"comm", comms[gpu.index]});
    std::printf("%d rounds of %zu collectives on %d GPUs\n", iterations, Rank::COLLECTIVES, count);
}

}  // namespace workload

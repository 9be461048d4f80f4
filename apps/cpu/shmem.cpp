// Each rank writes to the next one and reads from the one before. No two ranks move the same number of bytes.
#include "ledger_writer.hpp"

#ifdef HAS_SHMEM
#include <shmem.h>

#include <vector>

#include "stamp.hpp"
#include "timeline.hpp"

using namespace cpu;

constexpr int ROUNDS = 5, BYTES = 1'000, MOST_BYTES = 64 * BYTES;

Timeline timeline("shmem");

// The memory that the other ranks can access.
struct Shared {
    Stamp arrived;
    char offered[MOST_BYTES], delivered[MOST_BYTES];
    long round, rank, sum, sync[SHMEM_REDUCE_SYNC_SIZE], scratch[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 1];
};

template <class Function, class Item>
void transfer(const char* name, Function function, Item* target, const Item* source, size_t count, int peer) {
    auto work = [&] { function(target, source, count, peer); };
    timeline.call(name, work, count * sizeof(Item), Field{"nelems", count}, Field{"pe", peer});
}

// This barrier cannot return before the previous rank has sent its stamp.
void barrier(Shared& shared, Stamp& own, int next) {
    own.time = now();
    auto bytes = [](Stamp& stamp) { return reinterpret_cast<char*>(&stamp); };
    transfer("shmem_putmem", shmem_putmem, bytes(shared.arrived), bytes(own), sizeof own, next);
    timeline.call("shmem_barrier_all", [&] {
        shmem_barrier_all();
        timeline.after(own.time_of(shared.arrived));
    });
}

int main() {
    LedgerWriter ledger("shmem");
    timeline.call("shmem_init", shmem_init);
    const int rank = timeline.call("shmem_my_pe", shmem_my_pe), ranks = timeline.call("shmem_n_pes", shmem_n_pes);
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    const size_t size = (rank % 64 + 1) * BYTES;

    Shared* shared;
    opaque_region("set_up", [&] {
        shared = new (shmem_malloc(sizeof(Shared))) Shared{};
        std::fill_n(shared->offered, MOST_BYTES, rank + 1);
        std::fill_n(shared->sync, SHMEM_REDUCE_SYNC_SIZE, SHMEM_SYNC_VALUE);
        shared->rank = rank;
        shmem_barrier_all();
    });

    Stamp own;
    std::vector<char> fetched(size);
    bool verified = ranks > 1;
    for (long round = 1; round <= ROUNDS; ++round) {
        transfer("shmem_putmem", shmem_putmem, shared->delivered, shared->offered, size, next);
        timeline.call("shmem_fence", shmem_fence);
        transfer("shmem_long_put", shmem_long_put, &shared->round, &round, 1, next);
        timeline.call("shmem_quiet", shmem_quiet);
        transfer("shmem_getmem", shmem_getmem, fetched.data(), shared->offered, size, previous);
        region("alone", [&] { spin((rank + 1) * 3 * MILLISECOND); });
        barrier(*shared, own, next);
        verified &= shared->round == round && shared->delivered[0] == char(previous + 1) &&
                    fetched.back() == char(previous + 1);
        timeline.call("shmem_barrier_all", shmem_barrier_all);
    }
    timeline.call("shmem_long_sum_to_all", [&] {
        shmem_long_sum_to_all(&shared->sum, &shared->rank, 1, 0, 0, ranks, shared->scratch, shared->sync);
    });
    verified &= shared->sum == ranks * (ranks - 1) / 2;

    timeline.call("shmem_finalize", shmem_finalize);
    return ledger.close(verified);
}
#else
int main() {
    std::puts("Skipped: built without OpenSHMEM; install libopenmpi-dev 5 or later, which provides oshcc");
}
#endif

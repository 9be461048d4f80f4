// Coalesced reads through a table, for the workloads on memory and caches.
#pragma once

#include "contrast.hpp"

namespace workload {

constexpr uint32_t LINE_WORDS = 128 / 4;

struct Walk {
    uint32_t iterations;
    uint32_t table_words;               // a power of two; the walk wraps around
    uint32_t piece_words = LINE_WORDS;  // how much of each 128-byte line is read; a power of two

    // Walks a table that is larger than any L1 cache, but fits in the L2 cache.
    static Walk within_l2(const Bench& bench) { return {bench.iterations, (SIMULATED ? 16 * KiB : MiB) / 4}; }

    // Walks a table several times the size of the largest L2 cache. At the default sizes, a launch reads through it
    // once. A smaller launch gets a table that is just large enough for the walk not to wrap around.
    static Walk beyond_l2(const Bench& bench) {
        uint32_t words = (SIMULATED ? 128 * KiB : 256 * MiB) / 4;
        while (words / 2 >= size_t{bench.blocks} * (bench.iterations + 1) * BLOCK_SIZE) words /= 2;
        return {bench.iterations, words};
    }

    // Each block reads its own part of the table, one row at a time. A spare row keeps the blocks from moving in step.
    __host__ __device__ uint32_t index(uint32_t block, uint32_t lane, uint32_t step) const {
        uint32_t word = (block * (iterations + 1) + step) * BLOCK_SIZE + lane;
        uint32_t in_piece = word & (piece_words - 1);
        return ((word - in_piece) * (LINE_WORDS / piece_words) + in_piece) & (table_words - 1);
    }

    __device__ uint32_t sum(const uint32_t* table) const {
        uint32_t total = 0, block = blockIdx.x, lane = threadIdx.x;
#pragma unroll 4
        for (uint32_t step = 0; step < iterations; ++step) total += table[index(block, lane, step)];
        return total;
    }

    // Computes the same sum without reading a table.
    __host__ __device__ uint32_t computed_sum(uint32_t id) const {
        uint32_t total = 0;
        for (uint32_t step = 0; step < iterations; ++step)
            total += pattern(0, index(id / BLOCK_SIZE, id % BLOCK_SIZE, step));
        return total;
    }
};

}  // namespace workload

// Runs kernel(results, table, walk) and checks its sums.
#define MEASURE_WALK(bench, kernel, ...)                                    \
    do {                                                                    \
        ::workload::Walk walk = __VA_ARGS__;                                \
        ::workload::Buffer table = (bench).table(walk.table_words);         \
        MEASURE(bench, kernel, table.data<uint32_t>(), walk);               \
        (bench).expect([&](uint32_t id) { return walk.computed_sum(id); }); \
    } while (0)

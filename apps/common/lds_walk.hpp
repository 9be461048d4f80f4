// Reads and writes of the local data share, for the two LDS workloads.
#pragma once

#include "contrast.hpp"

namespace workload {

// Each thread has as many slots as the LDS has banks.
constexpr uint32_t SLOTS = 32;

// Adds each slot to a running total and stores the total back: one read and one write in each iteration.
__host__ __device__ inline uint32_t accumulate(uint32_t* slots, uint32_t stride, uint32_t lane, uint32_t iterations) {
    for (uint32_t slot = 0; slot < SLOTS; ++slot) slots[slot * stride] = lane + slot;
    uint32_t total = 0;
    for (uint32_t step = 0; step < iterations; ++step) {
        uint32_t& slot = slots[step % SLOTS * stride];
        total += slot;
        slot = total;
    }
    return total;
}

// The strides of the slots, in words. The layout is a kernel argument, so every layout runs the same instructions.
struct Layout {
    uint32_t between_threads, between_slots;
};
constexpr Layout NEIGHBOURS_IN_NEIGHBOURING_BANKS{1, BLOCK_SIZE}, ALL_IN_ONE_BANK{SLOTS, 1};

__device__ inline uint32_t accumulate_in_lds(Layout layout, uint32_t iterations) {
    __shared__ uint32_t lds[SLOTS * BLOCK_SIZE];
    return accumulate(lds + threadIdx.x * layout.between_threads, layout.between_slots, threadIdx.x, iterations);
}

inline void check_totals(const Bench& bench) {
    bench.expect_by_lane([&](uint32_t lane) {
        uint32_t slots[SLOTS];
        return accumulate(slots, 1, lane, bench.iterations);
    });
}

}  // namespace workload

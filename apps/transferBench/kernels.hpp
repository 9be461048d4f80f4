// The GFX executor's kernels. Each block works on its own `share` of the `words`.
#pragma once

#include "../common/workload.hpp"

constexpr uint32_t WRITE_ONLY_VALUE = 0x13371337;

// `share` is a multiple of four words, so that all but the last few words move 16 bytes at a time.
template <int Unroll>
__global__ void copy_kernel(uint32_t* __restrict__ to, const uint32_t* __restrict__ from, size_t words, size_t share) {
    size_t begin = blockIdx.x * share, end = begin + share < words ? begin + share : words;
    auto* wide_to = reinterpret_cast<uint4*>(to);
    auto* wide_from = reinterpret_cast<const uint4*>(from);

    size_t index = begin / 4 + threadIdx.x;
    for (; index + (Unroll - 1) * blockDim.x < end / 4; index += Unroll * blockDim.x) {
        uint4 held[Unroll];
        for (int step = 0; step < Unroll; ++step) held[step] = wide_from[index + step * blockDim.x];
        for (int step = 0; step < Unroll; ++step) wide_to[index + step * blockDim.x] = held[step];
    }
    for (; index < end / 4; index += blockDim.x) wide_to[index] = wide_from[index];
    if (size_t last = end / 4 * 4 + threadIdx.x; last < end) to[last] = from[last];
}

// Adds up `reads` arrays and stores the sums in `writes` arrays. With no writes, a checksum proves the reads.
__global__ void reduce_kernel(uint32_t* __restrict__ to, int writes, const uint32_t* __restrict__ from, int reads,
                              size_t words, size_t share, uint32_t* checksum) {
    size_t begin = blockIdx.x * share, end = begin + share < words ? begin + share : words;
    uint32_t total = 0;
    for (size_t index = begin + threadIdx.x; index < end; index += blockDim.x) {
        uint32_t sum = reads ? 0 : WRITE_ONLY_VALUE;
        for (int array = 0; array < reads; ++array) sum += from[array * words + index];
        for (int array = 0; array < writes; ++array) to[array * words + index] = sum;
        total += sum;
    }
    if (writes == 0) atomicAdd(checksum, total);
}

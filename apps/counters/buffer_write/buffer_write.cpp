#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Makes coalesced writes to global memory, to raise SQ_INSTS_VMEM_WR and the L2's write requests.\n"
    "Each thread of the kernel writes one word in each iteration. The control computes the same words and writes their "
    "sum.";

__host__ __device__ inline size_t index_of(uint32_t id, uint32_t step, uint32_t threads) {
    return size_t{step} * threads + id;
}

__host__ __device__ inline uint32_t sum_of_words(uint32_t id, uint32_t iterations, uint32_t threads) {
    uint32_t total = 0;
    for (uint32_t step = 0; step < iterations; ++step) total += pattern(0, index_of(id, step, threads));
    return total;
}

__global__ void buffer_write_kernel(uint32_t* results, uint32_t iterations, uint32_t threads, uint32_t* words) {
    uint32_t id = global_id();
#pragma unroll 4
    for (uint32_t step = 0; step < iterations; ++step) {
        size_t index = index_of(id, step, threads);
        words[index] = pattern(0, index);
    }
    results[id] = iterations;
}

__global__ void buffer_write_control(uint32_t* results, uint32_t iterations, uint32_t threads) {
    results[global_id()] = sum_of_words(global_id(), iterations, threads);
}

void run_kernel(Bench& bench) {
    size_t count = size_t{bench.threads()} * bench.iterations;
    Buffer words = Buffer::on(bench.stream.gpu(), count * 4);
    MEASURE(bench, buffer_write_kernel, bench.iterations, bench.threads(), words.data<uint32_t>());
    bench.expect([&](uint32_t) { return bench.iterations; });
    bench.expect(words, count, [](size_t index) { return pattern(0, index); });
}

void run_control(Bench& bench) {
    MEASURE(bench, buffer_write_control, bench.iterations, bench.threads());
    bench.expect([&](uint32_t id) { return sum_of_words(id, bench.iterations, bench.threads()); });
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "buffer_write", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

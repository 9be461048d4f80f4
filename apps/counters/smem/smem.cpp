#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Makes scalar memory reads, to raise SQ_INSTS_SMEM.\n"
    "In each iteration of the kernel a whole wave reads one constant. In the control each thread reads its own word.";

constexpr uint32_t WORDS = 512, FIRST = 3;

struct Constants {
    uint32_t words[WORDS];
};

constexpr Constants make_constants() {
    Constants made{};
    for (uint32_t index = 0; index < WORDS; ++index) made.words[index] = pattern(0, index);
    return made;
}

__constant__ Constants constants = make_constants();

// Consecutive steps read words that are not adjacent, so that the compiler cannot merge them into one wide read.
__host__ __device__ inline uint32_t sum_from(const uint32_t* words, uint32_t first, uint32_t iterations) {
    uint32_t total = 0;
#pragma unroll 8
    for (uint32_t step = 0; step < iterations; ++step) total += words[(first + 7 * step) % WORDS];
    return total;
}

__global__ void smem_kernel(uint32_t* results, uint32_t iterations, uint32_t first) {
    results[global_id()] = sum_from(constants.words, first, iterations) + threadIdx.x;
}

__global__ void smem_control(uint32_t* results, uint32_t iterations, const uint32_t* table) {
    results[global_id()] = sum_from(table, threadIdx.x, iterations);
}

constexpr Constants ON_THE_CPU = make_constants();

void run_kernel(Bench& bench) {
    MEASURE(bench, smem_kernel, bench.iterations, FIRST);
    bench.expect_by_lane([&](uint32_t lane) { return sum_from(ON_THE_CPU.words, FIRST, bench.iterations) + lane; });
}

void run_control(Bench& bench) {
    Buffer table = bench.table(WORDS);
    MEASURE(bench, smem_control, bench.iterations, table.data<uint32_t>());
    bench.expect_by_lane([&](uint32_t lane) { return sum_from(ON_THE_CPU.words, lane, bench.iterations); });
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "smem", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

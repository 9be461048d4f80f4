#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Reads through a generic pointer, to raise SQ_INSTS_FLAT.\n"
    "The kernel points to global memory in some blocks and to the LDS in others, so it needs flat instructions.\n"
    "The control always points to the LDS, because instructions on global memory also count as flat.";

constexpr uint32_t ROWS = 16, WORDS = ROWS * BLOCK_SIZE;

// Each thread fills, and later reads, one column.
__device__ inline const uint32_t* table_in_lds() {
    __shared__ uint32_t lds[WORDS];
    for (uint32_t index = threadIdx.x; index < WORDS; index += BLOCK_SIZE) lds[index] = pattern(0, index);
    return lds;
}

// Each word selects the next row, so that the compiler cannot leave out any read.
__host__ __device__ inline uint32_t sum_column(const uint32_t* table, uint32_t lane, uint32_t iterations) {
    uint32_t total = 0;
#pragma unroll 4
    for (uint32_t step = 0; step < iterations; ++step) total += table[(total + step) % ROWS * BLOCK_SIZE + lane];
    return total;
}

__global__ void flat_memory_kernel(uint32_t* results, uint32_t iterations, const uint32_t* global) {
    const uint32_t* lds = table_in_lds();
    results[global_id()] = sum_column(blockIdx.x % 2 ? lds : global, threadIdx.x, iterations);
}

__global__ void flat_memory_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = sum_column(table_in_lds(), threadIdx.x, iterations);
}

void check_sums(const Bench& bench) {
    uint32_t words[WORDS];
    for (uint32_t index = 0; index < WORDS; ++index) words[index] = pattern(0, index);
    bench.expect_by_lane([&](uint32_t lane) { return sum_column(words, lane, bench.iterations); });
}

void run_kernel(Bench& bench) {
    Buffer table = bench.table(WORDS);
    MEASURE(bench, flat_memory_kernel, bench.iterations, table.data<uint32_t>());
    check_sums(bench);
}

void run_control(Bench& bench) {
    MEASURE(bench, flat_memory_control, bench.iterations);
    check_sums(bench);
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "flat_memory", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

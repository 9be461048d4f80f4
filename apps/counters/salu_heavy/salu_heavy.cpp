#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Performs scalar integer arithmetic, to raise SQ_INSTS_SALU.\n"
    "The kernel does 48 shifts and XORs in each iteration, on a value that a whole wave shares.\n"
    "The control does the same on a separate value in each thread, which needs the vector unit.";

__host__ __device__ inline uint32_t scramble(uint32_t value, uint32_t iterations) {
#pragma unroll 1
    for (uint32_t step = 0; step < iterations; ++step) value = xorshift(value, 8);
    return value;
}

__global__ void salu_heavy_kernel(uint32_t* results, uint32_t iterations, uint32_t seed) {
    results[global_id()] = scramble(seed, iterations) + threadIdx.x;
}

__global__ void salu_heavy_control(uint32_t* results, uint32_t iterations, uint32_t seed) {
    results[global_id()] = scramble(seed + threadIdx.x, iterations);
}

constexpr uint32_t SEED = 2463534242;

void run_kernel(Bench& bench) {
    MEASURE(bench, salu_heavy_kernel, bench.iterations, SEED);
    bench.expect_by_lane([&](uint32_t lane) { return scramble(SEED, bench.iterations) + lane; });
}

void run_control(Bench& bench) {
    MEASURE(bench, salu_heavy_control, bench.iterations, SEED);
    bench.expect_by_lane([&](uint32_t lane) { return scramble(SEED + lane, bench.iterations); });
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "salu_heavy", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

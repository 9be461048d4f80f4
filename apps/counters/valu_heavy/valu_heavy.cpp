#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Performs vector arithmetic, to raise SQ_INSTS_VALU.\n"
    "The kernel does 16 multiply-adds in each iteration. The control reaches the same result in one step.";

constexpr uint32_t PAIRS = 8;

// Each pair of multiply-adds adds exactly 1. They form one chain, so that no two are packed into one instruction.
__global__ void valu_heavy_kernel(uint32_t* results, uint32_t iterations, float two, float half) {
    float value = threadIdx.x;
    for (uint32_t step = 0; step < iterations; ++step) {
#pragma unroll
        for (uint32_t pair = 0; pair < PAIRS; ++pair) {
            value = value * two + 1.0f;
            value = value * half + 0.5f;
        }
    }
    results[global_id()] = static_cast<uint32_t>(value);
}

__global__ void valu_heavy_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = threadIdx.x + iterations * PAIRS;
}

void check_sums(const Bench& bench) {
    bench.expect_by_lane([&](uint32_t lane) { return lane + bench.iterations * PAIRS; });
}

void run_kernel(Bench& bench) {
    MEASURE(bench, valu_heavy_kernel, bench.iterations, 2.0f, 0.5f);
    check_sums(bench);
}

void run_control(Bench& bench) {
    MEASURE(bench, valu_heavy_control, bench.iterations);
    check_sums(bench);
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "valu_heavy", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

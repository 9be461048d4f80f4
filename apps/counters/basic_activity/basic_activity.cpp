#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Keeps the GPU busy, to raise GRBM_GUI_ACTIVE.\n"
    "The kernel does 384 integer operations in each iteration. The control launches as many threads, which end at "
    "once.";

constexpr uint32_t ROUNDS = 64;

__global__ void basic_activity_kernel(uint32_t* results, uint32_t iterations) {
    results[global_id()] = xorshift(threadIdx.x + 1, iterations * ROUNDS);
}

__global__ void basic_activity_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = threadIdx.x + iterations;
}

void run_kernel(Bench& bench) {
    MEASURE(bench, basic_activity_kernel, bench.iterations);
    bench.expect_by_lane([&](uint32_t lane) { return xorshift(lane + 1, bench.iterations * ROUNDS); });
}

void run_control(Bench& bench) {
    MEASURE(bench, basic_activity_control, bench.iterations);
    bench.expect_by_lane([&](uint32_t lane) { return lane + bench.iterations; });
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "basic_activity", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

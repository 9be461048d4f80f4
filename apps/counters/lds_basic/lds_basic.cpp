#include "../../common/lds_walk.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Accesses the local data share sequentially, to raise SQ_INSTS_LDS and SQ_LDS_*.\n"
    "The kernel reads and writes the LDS once in each iteration. The control works in a register.";

__global__ void lds_basic_kernel(uint32_t* results, uint32_t iterations, Layout layout) {
    results[global_id()] = accumulate_in_lds(layout, iterations);
}

__global__ void lds_basic_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = xorshift(threadIdx.x + 1, iterations);
}

void run_kernel(Bench& bench) {
    MEASURE(bench, lds_basic_kernel, bench.iterations, NEIGHBOURS_IN_NEIGHBOURING_BANKS);
    check_totals(bench);
}

void run_control(Bench& bench) {
    MEASURE(bench, lds_basic_control, bench.iterations);
    bench.expect_by_lane([&](uint32_t lane) { return xorshift(lane + 1, bench.iterations); });
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "lds_basic", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

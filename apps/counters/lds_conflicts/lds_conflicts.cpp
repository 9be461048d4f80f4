#include "../../common/lds_walk.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Causes bank conflicts in the local data share, to raise SQ_LDS_BANK_CONFLICT.\n"
    "In the kernel a wave's threads all use one bank. The control runs the same instructions across all banks.";

__global__ void lds_conflicts_kernel(uint32_t* results, uint32_t iterations, Layout layout) {
    results[global_id()] = accumulate_in_lds(layout, iterations);
}

__global__ void lds_conflicts_control(uint32_t* results, uint32_t iterations, Layout layout) {
    results[global_id()] = accumulate_in_lds(layout, iterations);
}

void run_kernel(Bench& bench) {
    MEASURE(bench, lds_conflicts_kernel, bench.iterations, ALL_IN_ONE_BANK);
    check_totals(bench);
}

void run_control(Bench& bench) {
    MEASURE(bench, lds_conflicts_control, bench.iterations, NEIGHBOURS_IN_NEIGHBOURING_BANKS);
    check_totals(bench);
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "lds_conflicts", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

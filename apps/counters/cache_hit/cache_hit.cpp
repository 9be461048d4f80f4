#include "../../common/table_walk.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Causes hits in the L2 cache, to raise GL2C_HIT on RDNA and TCC_HIT on CDNA.\n"
    "The kernel reads a 1 MiB table over and over. The control makes as many reads through 256 MiB.";

__global__ void cache_hit_kernel(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

__global__ void cache_hit_control(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

void run_kernel(Bench& bench) { MEASURE_WALK(bench, cache_hit_kernel, Walk::within_l2(bench)); }
void run_control(Bench& bench) { MEASURE_WALK(bench, cache_hit_control, Walk::beyond_l2(bench)); }

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "cache_hit", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

#include "../../common/table_walk.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Causes misses in the L2 cache, to raise GL2C_MISS on RDNA and TCC_MISS on CDNA.\n"
    "The kernel reads through 256 MiB. The control makes as many reads of a 1 MiB table.";

__global__ void cache_miss_kernel(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

__global__ void cache_miss_control(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

void run_kernel(Bench& bench) { MEASURE_WALK(bench, cache_miss_kernel, Walk::beyond_l2(bench)); }
void run_control(Bench& bench) { MEASURE_WALK(bench, cache_miss_control, Walk::within_l2(bench)); }

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "cache_miss", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

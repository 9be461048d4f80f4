#include "../../common/table_walk.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Makes coalesced reads of global memory, to raise TA_* and SQ_INSTS_VMEM_RD.\n"
    "Each thread of the kernel reads one word in each iteration. The control computes the same words.";

__global__ void buffer_read_kernel(uint32_t* results, const uint32_t* table, Walk walk) {
    results[global_id()] = walk.sum(table);
}

__global__ void buffer_read_control(uint32_t* results, Walk walk) {
    results[global_id()] = walk.computed_sum(global_id());
}

void run_kernel(Bench& bench) { MEASURE_WALK(bench, buffer_read_kernel, Walk::beyond_l2(bench)); }

void run_control(Bench& bench) {
    Walk walk = Walk::beyond_l2(bench);
    MEASURE(bench, buffer_read_control, walk);
    bench.expect([&](uint32_t id) { return walk.computed_sum(id); });
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "buffer_read", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Makes waves wait for memory, to raise SQ_WAIT_ANY, GRBM_GUI_ACTIVE and GRBM_TA_BUSY.\n"
    "In the kernel each read gives the address of the next. The control computes the same chain with no reads.";

constexpr uint32_t WORDS = (SIMULATED ? 16 * KiB : 16 * MiB) / 4;

__host__ __device__ inline uint32_t computed_chain(uint32_t link, uint32_t iterations) {
    for (uint32_t step = 0; step < iterations; ++step) link = pattern(0, link % WORDS);
    return link;
}

__global__ void waits_stalls_kernel(uint32_t* results, uint32_t iterations, const uint32_t* table) {
    uint32_t link = global_id();
#pragma unroll 4
    for (uint32_t step = 0; step < iterations; ++step) link = table[link % WORDS];
    results[global_id()] = link;
}

__global__ void waits_stalls_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = computed_chain(global_id(), iterations);
}

void check_chains(const Bench& bench) {
    bench.expect([&](uint32_t id) { return computed_chain(id, bench.iterations); });
}

void run_kernel(Bench& bench) {
    Buffer table = bench.table(WORDS);
    MEASURE(bench, waits_stalls_kernel, bench.iterations, table.data<uint32_t>());
    check_chains(bench);
}

void run_control(Bench& bench) {
    MEASURE(bench, waits_stalls_control, bench.iterations);
    check_chains(bench);
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "waits_stalls", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "An exact number of waves, for SQ_WAVES. HIP runs wave32 on RDNA and wave64 on CDNA.\n"
    "A block of the kernel has 256 threads: 8 waves in wave32 mode and 4 in wave64. One of the control has 32: one "
    "wave.";

// Tells the wave size that the code really ran with, and the thread's wave within its block.
__host__ __device__ inline uint32_t describe_wave(uint32_t lane, uint32_t wave_size) {
    return wave_size << 16 | lane / wave_size;
}

__global__ void wave_modes_kernel(uint32_t* results, uint32_t iterations) {
    results[global_id()] = xorshift(describe_wave(threadIdx.x, warpSize), iterations);
}

__global__ void wave_modes_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = xorshift(describe_wave(threadIdx.x, warpSize), iterations);
}

void check_waves(const Bench& bench) {
    uint32_t wave_size = bench.stream.gpu().properties.warpSize;
    bench.expect_by_lane([&](uint32_t lane) { return xorshift(describe_wave(lane, wave_size), bench.iterations); });
    std::printf("  wave%u: %u waves in each launch\n", wave_size,
                bench.blocks * ((bench.block_size + wave_size - 1) / wave_size));
}

void run_kernel(Bench& bench) {
    MEASURE(bench, wave_modes_kernel, bench.iterations);
    check_waves(bench);
}

void run_control(Bench& bench) {
    bench.block_size = 32;
    MEASURE(bench, wave_modes_control, bench.iterations);
    check_waves(bench);
}

int main(int argc, char** argv) {
    return run_contrast(argc, argv, "wave_modes", ABOUT, {{"kernel", run_kernel}, {"control", run_control}});
}

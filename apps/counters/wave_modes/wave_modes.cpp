#include "../../common/contrast.hpp"

using namespace workload;

constexpr const char* ABOUT =
    "Launches exact numbers of waves, in both wave sizes and at two occupancies, to test SQ_WAVES, SQ_WAVE*_INSTS and\n"
    "SQ_WAVE_CYCLES. The kernel has blocks of 256 threads: 8 waves of 32 on RDNA, or 4 waves of 64 on CDNA.\n"
    "The variant wave64 has the same blocks in wave64 mode. A block of the control is one wave of 32 threads.\n"
    "The variant sparse has the control's blocks, but uses so much LDS that at most 3 fit on a compute unit.";

// Encodes the wave size that the code really ran with, and the index of the thread's wave within its block.
__host__ __device__ inline uint32_t describe_wave(uint32_t lane, uint32_t wave_size) {
    return wave_size << 16 | lane / wave_size;
}

__global__ void wave_modes_kernel(uint32_t* results, uint32_t iterations) {
    results[global_id()] = xorshift(describe_wave(threadIdx.x, warpSize), iterations);
}

__global__ void wave_modes_control(uint32_t* results, uint32_t iterations) {
    results[global_id()] = xorshift(describe_wave(threadIdx.x, warpSize), iterations);
}

__global__ void wave_modes_sparse(uint32_t* results, uint32_t iterations) {
    constexpr uint32_t WORDS = 48 * KiB / 4;
    __shared__ volatile uint32_t ballast[WORDS];
    uint32_t slot = global_id() % WORDS;
    ballast[slot] = describe_wave(threadIdx.x, warpSize);
    results[global_id()] = xorshift(ballast[slot], iterations);
}

#ifndef HARNESS_BACKEND_NVIDIA
// On RDNA, HIP's headers are compiled for wave32, and a wave64 function cannot call a wave32 function. This kernel
// therefore calls no functions. It uses the compiler's built-ins and its own copy of xorshift(). A thread's position in
// its wave is the hardware's count of the lanes below it, which exceeds 31 only in wave64 mode.
#ifdef __HIP_DEVICE_COMPILE__
#define IN_WAVE64_MODE __attribute__((target("wavefrontsize64")))
#define THREAD_ID (__builtin_amdgcn_workgroup_id_x() * BLOCK_SIZE + __builtin_amdgcn_workitem_id_x())
#define PLACE_IN_WAVE __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0))
#else
#define IN_WAVE64_MODE
#define THREAD_ID global_id()
#define PLACE_IN_WAVE (threadIdx.x % 64)
#endif

IN_WAVE64_MODE __global__ void wave_modes_wave64(uint32_t* results, uint32_t iterations) {
    uint32_t value = PLACE_IN_WAVE + 1;
    for (uint32_t round = 0; round < iterations; ++round) {
        value ^= value << 13;
        value ^= value >> 17;
        value ^= value << 5;
    }
    results[THREAD_ID] = value;
}
#endif

void print_waves(const Bench& bench, uint32_t wave_size) {
    std::printf("  wave%u: %u waves in each launch\n", wave_size,
                bench.blocks * ((bench.block_size + wave_size - 1) / wave_size));
}

void check_waves(const Bench& bench) {
    uint32_t wave_size = bench.stream.gpu().properties.warpSize;
    bench.expect_by_lane([&](uint32_t lane) { return xorshift(describe_wave(lane, wave_size), bench.iterations); });
    print_waves(bench, wave_size);
}

void run_kernel(Bench& bench) {
    MEASURE(bench, wave_modes_kernel, bench.iterations);
    check_waves(bench);
}

void run_wave64(Bench& bench) {
#ifdef HARNESS_BACKEND_NVIDIA
    std::puts("wave64 is left out: NVIDIA's warps have 32 threads");
#else
    MEASURE(bench, wave_modes_wave64, bench.iterations);
    bench.expect_by_lane([&](uint32_t lane) { return xorshift(lane % 64 + 1, bench.iterations); });
    print_waves(bench, 64);
#endif
}

void run_sparse(Bench& bench) {
    bench.block_size = 32;
    MEASURE(bench, wave_modes_sparse, bench.iterations);
    check_waves(bench);
}

void run_control(Bench& bench) {
    bench.block_size = 32;
    MEASURE(bench, wave_modes_control, bench.iterations);
    check_waves(bench);
}

int main(int argc, char** argv) {
    return run_contrast(
        argc, argv, "wave_modes", ABOUT,
        {{"kernel", run_kernel}, {"wave64", run_wave64}, {"sparse", run_sparse}, {"control", run_control}});
}

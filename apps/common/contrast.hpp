// The shared code of the counter workloads. Each has a kernel that stresses one part of the GPU, and a control kernel
// that does not. Every thread of both kernels writes one word, which the CPU checks.
#pragma once

#include "workload.hpp"

// Launches kernel(results, ...) as many times as --launches asks.
#define MEASURE(bench, kernel, ...)                                                                         \
    (bench).measure(#kernel, [&] {                                                                          \
        LAUNCH((bench).stream, kernel, (bench).blocks, (bench).block_size, (bench).results(), __VA_ARGS__); \
    })

namespace workload {

constexpr uint32_t BLOCK_SIZE = 256;

__device__ inline uint32_t global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Performs six integer operations in each round, which a compiler cannot fold.
__host__ __device__ inline uint32_t xorshift(uint32_t value, uint32_t rounds) {
    for (uint32_t round = 0; round < rounds; ++round) {
        value ^= value << 13;
        value ^= value >> 17;
        value ^= value << 5;
    }
    return value;
}

// The stream, launch sizes and result buffer with which a kernel or its control runs.
class Bench {
  public:
    const Stream& stream;
    const uint32_t blocks, iterations, launches;
    uint32_t block_size = BLOCK_SIZE;

    Bench(const Stream& stream, uint32_t blocks, uint32_t iterations, uint32_t launches)
        : stream(stream),
          blocks(blocks),
          iterations(iterations),
          launches(launches),
          results_(table(size_t{blocks} * BLOCK_SIZE, ~0u)) {}  // so that a kernel that never ran cannot pass

    uint32_t threads() const { return blocks * block_size; }
    uint32_t* results() const { return results_.data<uint32_t>(); }

    // Returns GPU memory that holds pattern(seed, 0), pattern(seed, 1), ...
    Buffer table(size_t words, uint32_t seed = 0) const {
        Buffer staging = Buffer::pinned(words * 4), table = Buffer::on(stream.gpu(), words * 4);
        fill_pattern(staging, seed);
        stream.copy_and_wait(table, staging);
        return table;
    }

    template <class Launch>
    void measure(const char* kernel, Launch launch) {
        kernel_ = kernel;
        uint32_t made = 0;
        double seconds = Timer(stream).measure([&] {
            do launch();
            while (++made < launches && !interrupted());
        });
        std::printf("Kernel: %s, %u launches of %u blocks of %u threads, %.3f ms each\n", kernel, made, blocks,
                    block_size, seconds * 1e3 / made);
    }

    template <class Expected>
    void expect(const Buffer& buffer, size_t words, Expected expected_at) const {
        Buffer staging = Buffer::pinned(words * 4);
        stream.copy_and_wait(staging, buffer);
        verify(kernel_, staging.data<uint32_t>(), words, expected_at);
    }

    // Checks each thread's result. `expected_of` takes the global thread id.
    template <class Expected>
    void expect(Expected expected_of) const {
        expect(results_, threads(), expected_of);
    }

    // Checks results that depend only on threadIdx.x, so that the CPU need not repeat all of the GPU's work.
    template <class Expected>
    void expect_by_lane(Expected expected_of) const {
        uint32_t expected[BLOCK_SIZE];
        for (uint32_t lane = 0; lane < block_size; ++lane) expected[lane] = expected_of(lane);
        expect([&](uint32_t id) { return expected[id % block_size]; });
    }

  private:
    Buffer results_;
    const char* kernel_ = "";
};

// One variant of a workload that --only can select, such as "kernel" or "control".
struct Side {
    const char* name;
    void (*run)(Bench&);
};

inline int run_contrast(int argc, char** argv, const char* name, const char* about, std::initializer_list<Side> sides) {
    constexpr int BLOCKS = SIMULATED ? 8 : 1024, ITERATIONS = SIMULATED ? 16 : 256, LAUNCHES = 4;
    std::string choices;
    for (const Side& side : sides) choices += (choices.empty() ? "" : "|") + std::string(side.name);
    std::string help = format("Usage: %s [options]\n\n%s\n\n", name, about) +
                       format(
                           "  -o, --only %s   run only this kernel, for tools that count a whole process\n"
                           "  -b, --blocks N       thread blocks in each launch (%d)\n"
                           "  -i, --iterations N   loop iterations in each thread (%d)\n"
                           "  -n, --launches N     launches of each kernel (%d)\n"
                           "  -d, --device N       the GPU to use (0)\n\n"
                           "Example: %s --only kernel\n"
                           "Exit: 0 verified, 1 failed, 2 bad argument\n",
                           choices.c_str(), BLOCKS, ITERATIONS, LAUNCHES, name);

    return run_workload(name, [&] {
        Arguments arguments(argc, argv, help,
                            {{'o', "only"}, {'b', "blocks"}, {'i', "iterations"}, {'n', "launches"}, {'d', "device"}});
        int blocks = arguments["--blocks"].number(BLOCKS, 1, 1 << 16);
        int iterations = arguments["--iterations"].number(ITERATIONS, 1, 1 << 16);
        int launches = arguments["--launches"].number(LAUNCHES, 1, 1'000'000);
        Value only = arguments["--only"];
        auto wanted = [&](const Side& side) { return !only || std::strcmp(only.text, side.name) == 0; };
        if (std::none_of(sides.begin(), sides.end(), wanted)) only.reject(choices);

        Gpu gpu = chosen_gpu(arguments["--device"]);
        std::printf("Test: %s\nWave size: %d\n", name, gpu.properties.warpSize);
        Stream stream(gpu);
        for (const Side& side : sides) {
            if (!wanted(side) || interrupted()) continue;
            Bench bench(stream, blocks, iterations, launches);
            side.run(bench);
        }
    });
}

}  // namespace workload

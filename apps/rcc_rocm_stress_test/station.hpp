// One GPU under test, and its memory and bandwidth tests.
#pragma once

#include "../common/workload.hpp"

constexpr uint32_t SWEEP_BLOCKS = workload::SIMULATED ? 2 : 4096, SWEEP_THREADS = 256;

// Visits every index below `count`, whatever the size of the grid.
template <class Visit>
__device__ void sweep(size_t count, Visit visit) {
    size_t stride = size_t{gridDim.x} * blockDim.x;
    for (size_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += stride) visit(index);
}

__global__ void fill_kernel(uint32_t* words, size_t count, uint32_t seed) {
    sweep(count, [&](size_t index) { words[index] = workload::pattern(seed, index); });
}

// Counts the right words of each thread, so that a kernel that never ran cannot pass.
__global__ void check_kernel(uint32_t* right, const uint32_t* words, size_t count, uint32_t seed) {
    uint32_t found = 0;
    sweep(count, [&](size_t index) { found += words[index] == workload::pattern(seed, index); });
    right[blockIdx.x * blockDim.x + threadIdx.x] = found;
}

namespace stress {
using namespace workload;

class Station {
  public:
    const Gpu& gpu;
    const Stream stream{gpu};
    const Timer timer{stream};
    std::vector<const Gpu*> peers;
    std::string summary;

    explicit Station(const Gpu& gpu) : gpu(gpu) {}

    void report(const std::string& what, const std::string& finding) {
        std::printf("  Device %d (%s): %s\n", gpu.index, what.c_str(), finding.c_str());
        summary += format("  %-20s %s\n", what.c_str(), finding.c_str());
    }

    // Writes and checks the whole buffer, on the GPU.
    void exercise(const Buffer& memory) {
        size_t words = memory.bytes() / 4, right = 0;
        uint32_t seed = next_seed();
        LAUNCH(stream, fill_kernel, SWEEP_BLOCKS, SWEEP_THREADS, memory.data<uint32_t>(), words, seed);
        LAUNCH(stream, check_kernel, SWEEP_BLOCKS, SWEEP_THREADS, counts_.data<uint32_t>(), memory.data<uint32_t>(),
               words, seed);
        stream.copy_and_wait(counts_read_, counts_);
        for (size_t thread = 0; thread < COUNTS; ++thread) right += counts_read_.data<uint32_t>()[thread];
        if (right != words)
            throw Failure(
                format("wrong result in GPU %d's memory: %zu of %zu words read back", gpu.index, right, words));
    }

    void test_memory() {
        Buffer memory = largest_allocation();
        exercise(memory);
        report("Largest allocation",
               format("%.3f GiB, written and checked%s", static_cast<double>(memory.bytes()) / GiB,
                      shares_ram() ? " (capped: this is the node's RAM)" : ""));
    }

    void test_bandwidth() {
        Buffer sent = Buffer::pinned(COPY_BYTES), received = Buffer::pinned(COPY_BYTES);
        Buffer first = Buffer::on(gpu, COPY_BYTES), second = Buffer::on(gpu, COPY_BYTES);
        uint32_t seed = next_seed();
        fill_pattern(sent, seed);
        time_copies("Host to device", first, sent);
        time_copies("On device", second, first);
        time_copies("Device to host", received, second);
        verify_pattern(format("GPU %d's copies", gpu.index), received, seed);

        for (const Gpu* peer : peers) {
            Buffer remote = Buffer::on(*peer, COPY_BYTES);
            seed = next_seed();
            LAUNCH(stream, fill_kernel, SWEEP_BLOCKS, SWEEP_THREADS, first.data<uint32_t>(), COPY_BYTES / 4, seed);
            time_copies(format("To device %d", peer->index), remote, first);
            stream.copy_and_wait(received, remote);
            verify_pattern(format("GPU %d -> GPU %d", gpu.index, peer->index), received, seed);
        }
        if (peers.empty()) report("Peer to peer", "left out: no other card is within reach");
    }

  private:
    static constexpr size_t COPY_BYTES = SIMULATED ? 256 * KiB : 256 * MiB, COUNTS = SWEEP_BLOCKS * SWEEP_THREADS;

    bool shares_ram() const { return SIMULATED || gpu.is_apu(); }

    // Leaves some room for the runtime and a profiler. Where the memory is RAM, filling it would bring the node down.
    Buffer largest_allocation() const {
        constexpr size_t CAP = SIMULATED ? 4 * MiB : 2 * GiB, ROOM = 512 * MiB;
        size_t available = 0, total = 0;
        gpu.select();
        HIP_CHECK(hipMemGetInfo(&available, &total));
        size_t bytes = shares_ram() ? std::min(available / 8, CAP) : available - std::min(available / 2, ROOM);
        for (;; bytes -= bytes / 64) {
            void* data = nullptr;
            hipError_t error = HIP_TRY(hipMalloc(&data, bytes));
            if (error == hipSuccess) return Buffer::adopt(gpu, data, bytes);
            if (error != hipErrorOutOfMemory || bytes < MiB) check(error, "hipMalloc");
            static_cast<void>(HIP_TRY(hipGetLastError()));  // or the next launch would report it
        }
    }

    void time_copies(const std::string& what, const Buffer& to, const Buffer& from) {
        constexpr int COPIES = 10;
        stream.copy_and_wait(to, from);  // to warm up
        double seconds = timer.measure([&] {
            for (int copy = 0; copy < COPIES; ++copy) stream.copy(to, from);
        });
        double bandwidth = Rate{1.0 * COPIES * COPY_BYTES, seconds}.giga_per_second();
        report(what, format("%.2f GB/s", bandwidth));
        measure_copies(from.gpu(), to.gpu(), bandwidth, COPY_BYTES, {{"executor", "DMA"}});
    }

    Buffer counts_ = Buffer::on(gpu, COUNTS * 4), counts_read_ = Buffer::pinned(COUNTS * 4);
};

}  // namespace stress

// One GPU under test, and its memory and bandwidth tests.
#pragma once

#include "../common/streams.hpp"
#include "../common/workload.hpp"

constexpr uint32_t SWEEP_THREADS = 256;

// Visits every index below `count`, whatever the size of the grid.
template <class Visit>
__device__ void sweep(size_t count, Visit visit) {
    size_t stride = size_t{gridDim.x} * blockDim.x;
    for (size_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += stride) visit(index);
}

__global__ void fill_kernel(uint32_t* words, size_t count, uint32_t seed) {
    sweep(count, [&](size_t index) { words[index] = workload::pattern(seed, index); });
}

// Counts the correct words in each thread. Counting wrong words instead would let a kernel that never ran pass.
__global__ void check_kernel(uint32_t* right, const uint32_t* words, size_t count, uint32_t seed) {
    uint32_t found = 0;
    sweep(count, [&](size_t index) { found += words[index] == workload::pattern(seed, index); });
    right[blockIdx.x * blockDim.x + threadIdx.x] = found;
}

namespace stress {
using namespace workload;

struct Sizes {
    size_t memory;  // the most that a memory test fills
    size_t copy;

    // A small memory gets a small grid, in which each thread still has several words.
    uint32_t sweep_blocks() const {
        constexpr size_t BYTES_PER_BLOCK = SWEEP_THREADS * 256, MOST = SIMULATED ? 2 : 4096;
        return static_cast<uint32_t>(std::clamp(memory / BYTES_PER_BLOCK, size_t{1}, MOST));
    }
};

class Station {
  public:
    const Gpu& gpu;
    const Sizes sizes;
    const uint32_t blocks = sizes.sweep_blocks();
    const Stream stream{gpu};
    const Timer timer{stream};
    std::vector<const Gpu*> peers;
    std::string summary;

    Station(const Gpu& gpu, Sizes sizes) : gpu(gpu), sizes(sizes) {}

    void report(const std::string& what, const std::string& finding) {
        std::printf("  Device %d (%s): %s\n", gpu.index, what.c_str(), finding.c_str());
        summary += format("  %-20s %s\n", what.c_str(), finding.c_str());
    }

    // Writes and checks the whole buffer, on the GPU.
    void exercise(const Buffer& memory) {
        size_t words = memory.bytes() / 4, right = 0;
        uint32_t seed = next_seed();
        LAUNCH(stream, fill_kernel, blocks, SWEEP_THREADS, memory.data<uint32_t>(), words, seed);
        LAUNCH(stream, check_kernel, blocks, SWEEP_THREADS, counts_.data<uint32_t>(), memory.data<uint32_t>(),
               words, seed);
        stream.copy_and_wait(counts_read_, counts_);
        for (size_t thread = 0; thread < threads(); ++thread) right += counts_read_.data<uint32_t>()[thread];
        if (right != words)
            throw Failure(
                format("wrong result in GPU %d's memory: %zu of %zu words read back", gpu.index, right, words));
    }

    void test_memory() {
        Buffer memory = largest_allocation();
        exercise(memory);
        report("Largest allocation",
               format("%.3f GiB, written and checked%s", static_cast<double>(memory.bytes()) / GiB,
                      memory.bytes() == sizes.memory ? " (capped by --memory)"
                      : shares_ram()                 ? " (capped: this is the node's RAM)"
                                                     : ""));
    }

    void test_bandwidth() {
        Buffer sent = Buffer::pinned(sizes.copy), received = Buffer::pinned(sizes.copy);
        Buffer first = Buffer::on(gpu, sizes.copy), second = Buffer::on(gpu, sizes.copy);
        uint32_t seed = next_seed();
        fill_pattern(sent, seed);
        time_copies(stream, "Host to device", first, sent);
        time_copies(stream, "On device", second, first);
        time_copies(stream, "Device to host", received, second);
        verify_pattern(format("GPU %d's copies", gpu.index), received, seed);

        for (const Gpu* peer : peers) {
            Buffer remote = Buffer::on(*peer, sizes.copy);
            seed = next_seed();
            LAUNCH(stream, fill_kernel, blocks, SWEEP_THREADS, first.data<uint32_t>(), sizes.copy / 4, seed);
            stream.wait();
            time_copies(peer_streams_.between(gpu, *peer), format("To device %d", peer->index), remote, first);
            stream.copy_and_wait(received, remote);
            verify_pattern(format("GPU %d -> GPU %d", gpu.index, peer->index), received, seed);
        }
        if (peers.empty()) report("Peer to peer", "left out: no other card is within reach");
    }

  private:
    size_t threads() const { return size_t{blocks} * SWEEP_THREADS; }
    bool shares_ram() const { return SIMULATED || gpu.is_apu(); }

    // Allocates nearly all GPU memory, except some room for the runtime and a profiler. If the GPU's memory is the
    // node's RAM, it takes far less, because filling the RAM would bring the node down.
    Buffer largest_allocation() const {
        constexpr size_t CAP = SIMULATED ? 4 * MiB : 2 * GiB, ROOM = 512 * MiB;
        size_t available = 0, total = 0;
        gpu.select();
        HIP_CHECK(hipMemGetInfo(&available, &total));
        size_t bytes = shares_ram() ? std::min(available / 8, CAP) : available - std::min(available / 2, ROOM);
        for (bytes = std::min(bytes, sizes.memory);; bytes -= bytes / 64) {
            void* data = nullptr;
            hipError_t error = HIP_TRY(hipMalloc(&data, bytes), {"size", bytes});
            if (error == hipSuccess) return Buffer::adopt(gpu, data, bytes);
            if (error != hipErrorOutOfMemory || bytes < MiB) check(error, "hipMalloc");
            static_cast<void>(HIP_TRY(hipGetLastError()));  // clear the error, or the next launch would report it
        }
    }

    void time_copies(const Stream& on, const std::string& what, const Buffer& to, const Buffer& from) {
        constexpr int COPIES = 10;
        on.copy_and_wait(to, from);  // to warm up
        double seconds = Timer(on).measure([&] {
            for (int copy = 0; copy < COPIES; ++copy) on.copy(to, from);
        });
        double bandwidth = Rate{1.0 * COPIES * sizes.copy, seconds}.giga_per_second();
        report(what, format("%.2f GB/s", bandwidth));
        measure_copies(from.gpu(), to.gpu(), bandwidth, sizes.copy, {{"executor", "DMA"}});
    }

    Streams peer_streams_;
    Buffer counts_ = Buffer::on(gpu, threads() * 4), counts_read_ = Buffer::pinned(threads() * 4);
};

}  // namespace stress

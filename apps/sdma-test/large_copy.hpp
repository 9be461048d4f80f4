// One copy whose size does not fit in 32 bits, so that a profiler that truncates sizes is caught.
#pragma once

#include <optional>

#include "../common/workload.hpp"
#include "host_memory.hpp"

namespace workload {

constexpr size_t LARGE_COPY_BYTES = 4 * GiB + 4 * MiB;

// Allocates on `gpu`, or in pinned host memory if `gpu` is null. The result is empty if the runtime is out of memory,
// which can happen when another process has just taken it.
inline std::optional<Buffer> try_to_allocate(const Gpu* gpu, size_t bytes) {
    void* data = nullptr;
    hipError_t error = gpu ? HIP_TRY(hipMalloc(&data, bytes), {"size", bytes})
                           : HIP_TRY(hipHostMalloc(&data, bytes, hipHostMallocPortable), {"size", bytes},
                                     {"flags", hipHostMallocPortable});
    if (error == hipErrorOutOfMemory) return {};
    check(error, gpu ? "hipMalloc" : "hipHostMalloc");
    return gpu ? Buffer::adopt(*gpu, data, bytes) : Buffer::adopt_pinned(data, bytes);
}

// Only the end is checked, which is the part that a truncated copy leaves out.
inline void copy_and_check_the_end(const Stream& stream, const Buffer& to, const Buffer& from) {
    constexpr uint32_t SEED = 2;
    Buffer end = Buffer::pinned(std::min(MiB, to.bytes()));
    fill_pattern(end, SEED);
    if (from.gpu()) stream.copy_and_wait(from.last(end.bytes()), end);
    else std::memcpy(from.last(end.bytes()).data(), end.data(), end.bytes());
    stream.copy_and_wait(to, from);
    std::memset(end.data(), 0, end.bytes());
    stream.copy_and_wait(end, to.last(end.bytes()));
    verify_pattern("the end of the large copy", end, SEED);
}

// Makes the large copy, with at most half of the free GPU memory and host memory. It copies from the host if there is
// room. HIP performs a copy within one GPU with a kernel, and then only the HIP call records the size.
inline void make_large_copy(const Stream& stream, size_t bytes) {
    const Gpu& gpu = stream.gpu();
    size_t on_gpu = 0, total = 0, on_host = host_memory_left();
    gpu.select();
    HIP_CHECK(hipMemGetInfo(&on_gpu, &total));
    auto has_room = [&](size_t gpu_buffers, size_t host_buffers) {
        if (gpu.is_apu()) host_buffers += gpu_buffers;
        return gpu_buffers * bytes <= on_gpu / 2 && host_buffers * bytes <= on_host / 2;
    };

    std::optional<Buffer> from;
    if (has_room(1, 1)) from = try_to_allocate(nullptr, bytes);
    if (!from && has_room(2, 0)) from = try_to_allocate(&gpu, bytes);
    std::optional<Buffer> to = from ? try_to_allocate(&gpu, bytes) : std::nullopt;
    if (!to) {
        std::printf("Large copy: left out: %zu bytes are too many, with %zu MB free on the GPU and %zu MB on the host\n",
                    bytes, on_gpu / MiB, on_host / MiB);
        return;
    }
    copy_and_check_the_end(stream, *to, *from);
    std::printf("Large copy: %zu bytes in one call, %s\n", bytes, from->gpu() ? "D2D" : "H2D");
}

}  // namespace workload

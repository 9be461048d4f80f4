// Classes for GPUs, memory, streams and timers. Each frees its own resources, and records its calls in the ledger.
#pragma once

#include <functional>
#include <memory>

#include "calls.hpp"

// Launches a one-dimensional kernel on a workload::Stream.
#define LAUNCH(stream, kernel, blocks, threads, ...)                                                  \
    do {                                                                                              \
        (stream).gpu().select();                                                                      \
        const dim3 launch_blocks(blocks), launch_threads(threads);                                    \
        const ::workload::Call launch_call(WORKLOAD_EXPANDED(hipLaunchKernel));                       \
        hipLaunchKernelGGL(kernel, launch_blocks, launch_threads, 0, (stream).handle(), __VA_ARGS__); \
        (stream).launched(launch_call, #kernel, launch_blocks, launch_threads, 0);                    \
    } while (0)

namespace workload {

// On the host back end and on AMD's emulator a CPU does the GPU's work, so default sizes are small.
#if defined(HARNESS_BACKEND_HOST) || defined(HARNESS_SMALL_SIZES)
constexpr bool SIMULATED = true;
#else
constexpr bool SIMULATED = false;
#endif

struct Gpu {
    int index;
    std::string pci;
    hipDeviceProp_t properties;

    static int count() {
        int found = 0;
        HIP_CHECK(hipGetDeviceCount(&found));
        return found;
    }

    explicit Gpu(int device) : index(device) {
        char address[32] = {};
        HIP_CHECK(hipGetDeviceProperties(&properties, index), {"deviceId", index});
        HIP_CHECK(hipDeviceGetPCIBusId(address, sizeof address, index), {"len", sizeof address}, {"device", index});
        for (const char* letter = address; *letter; ++letter) pci += static_cast<char>(std::tolower(*letter));
    }

    // Returns the architecture without feature flags, such as gfx90a for gfx90a:sramecc+:xnack-.
    std::string architecture() const { return {properties.gcnArchName, std::strcspn(properties.gcnArchName, ":")}; }

    // Describes the GPU's model and partition size. GPUs with the same description should be equally fast.
    std::string model() const {
        return format("%s, %s, %d compute units", properties.name, architecture().c_str(),
                      properties.multiProcessorCount);
    }

    // The partitions of one card differ only in the PCI function.
    std::string card() const { return pci.substr(0, pci.rfind('.')); }

    // An APU's memory is the node's RAM. Not every ROCm version reports an MI300A as integrated.
    bool is_apu() const { return properties.integrated || std::strstr(properties.name, "MI300A"); }
    bool is_consumer_apu() const { return is_apu() && architecture().rfind("gfx94", 0) != 0; }

    // Returns whether the CPU can read and write the GPU's memory through a plain pointer.
    bool is_mapped_to_host() const {
#ifdef HARNESS_BACKEND_NVIDIA
        return false;
#else
        return properties.isLargeBar;
#endif
    }

    void print() const {
        std::printf("GPU %d: %s (%s) at %s, %d compute units, %.1f GiB\n", index, properties.name,
                    architecture().c_str(), pci.c_str(), properties.multiProcessorCount,
                    static_cast<double>(properties.totalGlobalMem) / GiB);
    }

    // Makes this the calling thread's device.
    void select() const {
        static thread_local int selected = -1;
        if (selected != index) HIP_CHECK(hipSetDevice(index), {"deviceId", index});
        selected = index;
    }

    bool can_reach(const Gpu& peer) const {
        int reachable = 0;
        HIP_CHECK(hipDeviceCanAccessPeer(&reachable, index, peer.index), {"deviceId", index},
                  {"peerDeviceId", peer.index});
        return reachable;
    }

    void enable_access_to(const Gpu& peer) const {
        select();
        HIP_CHECK(hipDeviceEnablePeerAccess(peer.index, 0), {"peerDeviceId", peer.index}, {"flags", 0});
    }
};

inline std::vector<Gpu> first_gpus(int count) {
    std::vector<Gpu> gpus;
    for (int index = 0; index < count; ++index) gpus.emplace_back(index).print();
    return gpus;
}

inline Gpu chosen_gpu(const Value& device) {
    device.number(0, 0, 1023);  // a bad argument is reported even where there is no GPU
    Gpu gpu(device.number(0, 0, Gpu::count() - 1));
    gpu.print();
    return gpu;
}

class Buffer {
  public:
    static Buffer pinned(size_t bytes) {
        void* data = nullptr;
        HIP_CHECK(hipHostMalloc(&data, bytes, hipHostMallocPortable), {"size", bytes},
                  {"flags", hipHostMallocPortable});
        return adopt_pinned(data, bytes);
    }

    static Buffer on(const Gpu& gpu, size_t bytes, bool fine_grained = false) {
        void* data = nullptr;
        gpu.select();
        if (fine_grained) {
            HIP_CHECK(hipExtMallocWithFlags(&data, bytes, hipDeviceMallocFinegrained), {"sizeBytes", bytes},
                      {"flags", hipDeviceMallocFinegrained});
        } else {
            HIP_CHECK(hipMalloc(&data, bytes), {"size", bytes});
        }
        return adopt(gpu, data, bytes);
    }

    // These two functions must be called directly after the HIP call that allocated the memory.
    static Buffer adopt(const Gpu& gpu, void* data, size_t bytes) { return owning(&gpu, data, bytes); }
    static Buffer adopt_pinned(void* data, size_t bytes) { return owning(nullptr, data, bytes); }

    // A view of the end of this buffer, which still owns the memory.
    Buffer last(size_t bytes) const { return {gpu_, bytes, {data() + bytes_ - bytes, [](void*) {}}}; }

    template <class T = char>
    T* data() const {
        return static_cast<T*>(memory_.get());
    }
    size_t bytes() const { return bytes_; }
    const Gpu* gpu() const { return gpu_; }
    const char* place() const { return gpu_ ? gpu_->pci.c_str() : HOST; }

  private:
    using Memory = std::unique_ptr<void, std::function<void(void*)>>;
    Buffer(const Gpu* gpu, size_t bytes, Memory memory) : gpu_(gpu), bytes_(bytes), memory_(std::move(memory)) {}

    static Buffer owning(const Gpu* gpu, void* data, size_t bytes) {
        auto enter = [bytes, place = std::string(gpu ? gpu->pci : HOST)](const char* name, void* memory) {
            record({"allocation", name, latest_call, {{"gpu", place}}, {{"bytes", bytes}, {"address", memory}}});
        };
        auto release = [gpu, enter](void* memory) {
            hipError_t error =
                gpu ? HIP_TRY(hipFree(memory), {"ptr", memory}) : HIP_TRY(hipHostFree(memory), {"ptr", memory});
            if (error == hipSuccess) enter("free", memory);
            check_release(error, gpu ? "hipFree(memory)" : "hipHostFree(memory)");
        };
        enter("allocate", data);
        return {gpu, bytes, {data, release}};
    }

    const Gpu* gpu_;
    size_t bytes_;
    Memory memory_;
};

inline hipMemcpyKind kind_of_copy(const Buffer& to, const Buffer& from) {
    return !from.gpu() ? hipMemcpyHostToDevice : to.gpu() ? hipMemcpyDeviceToDevice : hipMemcpyDeviceToHost;
}

class Stream {
  public:
    struct Launch {
        const char* kernel;
        dim3 blocks, threads;
        size_t lds;
    };

    // Each GPU has a null stream, which synchronises with the GPU's blocking streams.
    enum Kind { NON_BLOCKING, BLOCKING, NULL_STREAM };

    explicit Stream(const Gpu& gpu, Kind kind = NON_BLOCKING) : gpu_(gpu) {
        if (kind == NULL_STREAM) return;
        unsigned flags = kind == BLOCKING ? hipStreamDefault : hipStreamNonBlocking;
        gpu.select();
        HIP_CHECK(hipStreamCreateWithFlags(&handle_, flags), {"flags", flags});
    }
    Stream(const Stream&) = delete;
    ~Stream() {
        if (handle_) HIP_RELEASE(hipStreamDestroy(handle_), {"stream", handle_});
    }

    const Gpu& gpu() const { return gpu_; }
    hipStream_t handle() const { return handle_; }

    void wait() const {
        if (!handle_) gpu_.select();
        HIP_CHECK(hipStreamSynchronize(handle_), {"stream", handle_});
    }

    // Queues a copy whose size is that of the smaller buffer.
    void copy(const Buffer& to, const Buffer& from) const {
        size_t bytes = to.bytes() < from.bytes() ? to.bytes() : from.bytes();
        void *dst = to.data(), *src = from.data();
        gpu_.select();
        if (to.gpu() && from.gpu() && to.gpu()->index != from.gpu()->index) {
            int dst_device = to.gpu()->index, src_device = from.gpu()->index;
            HIP_CHECK(hipMemcpyPeerAsync(dst, dst_device, src, src_device, bytes, handle_), {"dst", dst},
                      {"dstDeviceId", dst_device}, {"src", src}, {"srcDevice", src_device}, {"sizeBytes", bytes},
                      {"stream", handle_});
        } else {
            hipMemcpyKind kind = kind_of_copy(to, from);
            HIP_CHECK(hipMemcpyAsync(dst, src, bytes, kind, handle_), {"dst", dst}, {"src", src}, {"sizeBytes", bytes},
                      {"kind", kind}, {"stream", handle_});
        }
        record_copy(latest_call, "runtime", from.place(), to.place(), src, dst, bytes, handle_, gpu_.pci);
    }

    void copy_and_wait(const Buffer& to, const Buffer& from) const {
        copy(to, from);
        wait();
    }

    // Completes the LAUNCH macro. A kernel launch returns nothing, so its result is taken from hipGetLastError.
    void launched(const Call& call, const char* kernel, dim3 blocks, dim3 threads, size_t lds) const {
        int64_t end = boot_time();
        hipError_t error = HIP_TRY(hipGetLastError());
        call.enter(error,
                   {{"numBlocks.x", blocks.x}, {"numBlocks.y", blocks.y}, {"numBlocks.z", blocks.z},
                    {"dimBlocks.x", threads.x}, {"dimBlocks.y", threads.y}, {"dimBlocks.z", threads.z},
                    {"sharedMemBytes", lds}, {"stream", handle_}},
                   end);
        if (error != hipSuccess) check(error, format("launching %s", kernel).c_str());
        if (captured_) captured_->push_back({kernel, blocks, threads, lds});
        else record_kernel({kernel, blocks, threads, lds});
    }

    // Collects launches for a graph capture, during which they run no kernel. Pass null to end the capture.
    void capture_into(std::vector<Launch>* launches) { captured_ = launches; }

    // Records in the ledger a kernel that this thread's latest HIP call has started. If that call started a chain
    // of kernels, `position` is the number of kernels that run before this one.
    void record_kernel(const Launch& launch, size_t position = 0) const {
        const auto& [kernel, blocks, threads, lds] = launch;
        record({"kernel",
                leading_name(kernel),
                latest_call,
                {{"gpu", gpu_.pci}},
                {{"grid.x", size_t{blocks.x} * threads.x}, {"grid.y", size_t{blocks.y} * threads.y},
                 {"grid.z", size_t{blocks.z} * threads.z}, {"workgroup.x", threads.x}, {"workgroup.y", threads.y},
                 {"workgroup.z", threads.z}, {"dynamic_lds", lds}, {"stream", handle_}, {"position", position}}});
    }

  private:
    const Gpu& gpu_;
    hipStream_t handle_ = nullptr;
    std::vector<Launch>* captured_ = nullptr;
};

// Times work on a stream by the GPU's own clock.
class Timer {
  public:
    explicit Timer(const Stream& stream) : stream_(stream) {
        stream.gpu().select();
        HIP_CHECK(hipEventCreate(&start_));
        HIP_CHECK(hipEventCreate(&stop_));
    }
    Timer(const Timer&) = delete;
    ~Timer() {
        HIP_RELEASE(hipEventDestroy(start_), {"event", start_});
        HIP_RELEASE(hipEventDestroy(stop_), {"event", stop_});
    }

    template <class Work>
    void around(Work queue_work) const {
        stream_.gpu().select();
        HIP_CHECK(hipEventRecord(start_, stream_.handle()), {"event", start_}, {"stream", stream_.handle()});
        queue_work();
        HIP_CHECK(hipEventRecord(stop_, stream_.handle()), {"event", stop_}, {"stream", stream_.handle()});
    }

    // Returns the measured time. Call it only after waiting for the stream.
    double seconds() const {
        float milliseconds = 0;
        HIP_CHECK(hipEventElapsedTime(&milliseconds, start_, stop_), {"start", start_}, {"stop", stop_});
        return milliseconds / 1e3;
    }

    template <class Work>
    double measure(Work queue_work) const {
        around(queue_work);
        stream_.wait();
        return seconds();
    }

  private:
    const Stream& stream_;
    hipEvent_t start_ = nullptr, stop_ = nullptr;
};

}  // namespace workload

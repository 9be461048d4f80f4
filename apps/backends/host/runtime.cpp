// Implements the host back end's HIP calls. They reject what a real runtime would, so that misuse shows without a GPU.
#include <hip/hip_runtime.h>

#include <atomic>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "machine.hpp"
#include "tracing.hpp"

using namespace host;

struct hipGraphNode {
    Kernel kernel;
    dim3 blocks, threads;
    std::vector<Access> accesses;
    std::string closure;
};

struct ihipGraph {
    std::list<hipGraphNode> nodes;
};

struct hipGraphExec : ihipGraph {};

struct Queue {
    int device;
    Nanoseconds busy_until = 0;
    Nanoseconds modelled = 0;  // the total duration of its kernels and copies on an otherwise idle machine
};

struct ihipStream_t {
    Queue* queue;
    hipGraph_t capture = nullptr;
};

struct ihipEvent_t {
    int device;
    Nanoseconds time;
    Nanoseconds modelled = 0;
};

#define ARG(name) argument(#name, name)
#define TRACE(...) TracedCall call(__func__, {__VA_ARGS__})
#define REQUIRE(condition, error) \
    if (!(condition)) return last_error = error

namespace {

constexpr int HOST = -1, MAX_BLOCK_THREADS = 1024;
constexpr size_t DEVICE_BYTES = size_t{4} << 30;
constexpr Nanoseconds NANOSECONDS_PER_BYTE = 1, MEMORY_OVER_LINK = 32, SLOWDOWN = 4;
// In nanoseconds; no GPU finishes a kernel as fast as an empty function call.
constexpr Nanoseconds SHORTEST_WORK = 2'000;
constexpr uint32_t LINK_PCIE = 2, LINK_XGMI = 4;

// The memory from some address to the end of its allocation.
struct Extent {
    int device;
    size_t bytes;
};

const std::vector<Device> devices = visible_devices();
std::mutex mutex;  // guards the next three variables
std::map<uintptr_t, Extent> allocations;
std::vector<size_t> used_bytes(devices.size());
std::vector<bool> peer_access(devices.size() * devices.size());
std::mutex queue_mutex;  // guards the queues, which threads may share
std::list<Queue> queues;
thread_local int current = 0;
thread_local hipError_t last_error = hipSuccess;

bool exists(int device) { return device >= 0 && device < static_cast<int>(devices.size()); }
const char* place(int device) { return device == HOST ? HOST_PLACE : devices[device].pci.c_str(); }
int wave_size(int device) { return devices[device].is_rdna() ? 32 : 64; }
size_t access_index(int device, int peer) { return device * devices.size() + peer; }

bool may_touch(int device) {
    std::lock_guard<std::mutex> lock(mutex);
    return device == HOST || device == current || peer_access[access_index(current, device)];
}

// Returns an empty extent for memory that the runtime did not allocate.
Extent extent_of(const void* pointer) {
    std::lock_guard<std::mutex> lock(mutex);
    auto address = reinterpret_cast<uintptr_t>(pointer);
    auto found = allocations.upper_bound(address);
    if (found == allocations.begin()) return {HOST, 0};
    --found;
    uintptr_t end = found->first + found->second.bytes;
    return address < end ? Extent{found->second.device, end - address} : Extent{HOST, 0};
}

hipError_t allocate(const TracedCall& call, void** pointer, size_t bytes, int device) {
    REQUIRE(exists(current), hipErrorNoDevice);
    std::lock_guard<std::mutex> lock(mutex);
    REQUIRE(bytes <= DEVICE_BYTES - (device == HOST ? 0 : used_bytes[device]), hipErrorOutOfMemory);
    REQUIRE(posix_memalign(pointer, 256, bytes) == 0, hipErrorOutOfMemory);
    allocations[reinterpret_cast<uintptr_t>(*pointer)] = {device, bytes};
    if (device != HOST) used_bytes[device] += bytes;
    for (Observer* observer : observers()) observer->allocate({call.so_far(), place(device), *pointer, bytes});
    return hipSuccess;
}

hipError_t release(const TracedCall& call, void* pointer, bool on_host) {
    std::lock_guard<std::mutex> lock(mutex);
    auto found = allocations.find(reinterpret_cast<uintptr_t>(pointer));
    REQUIRE(found != allocations.end() && (found->second.device == HOST) == on_host, hipErrorInvalidValue);
    auto [device, bytes] = found->second;
    allocations.erase(found);
    if (!on_host) used_bytes[device] -= bytes;
    for (Observer* observer : observers()) observer->release({call.so_far(), place(device), pointer, bytes});
    std::free(pointer);
    return hipSuccess;
}

// HARNESS_HOST_SLOW names the two GPUs of a slow link, or is `all` for a slow machine.
Nanoseconds time_to_move(size_t bytes, int from, int to) {
    static const char* const slow = std::getenv("HARNESS_HOST_SLOW");
    auto is_named = [](int device) { return device != HOST && names(slow, devices[device]); };
    bool is_slow = slow && (std::strcmp(slow, "all") == 0 || (from != to && is_named(from) && is_named(to)));
    return static_cast<Nanoseconds>(bytes) * NANOSECONDS_PER_BYTE * (is_slow ? SLOWDOWN : 1);
}

// A GPU's null stream and its blocking streams wait for each other, so here they share one queue.
Queue& queue_of(hipStream_t stream) {
    static std::map<int, Queue*> shared;
    if (stream) return *stream->queue;
    std::lock_guard<std::mutex> lock(queue_mutex);
    Queue*& queue = shared[current];
    return queue ? *queue : *(queue = &queues.emplace_back(Queue{current}));
}

Queue state_of(hipStream_t stream) {
    const Queue& queue = queue_of(stream);
    std::lock_guard<std::mutex> lock(queue_mutex);
    return queue;
}

// Keeps the stream busy until at least `time`, and returns the time at which it will be idle.
Nanoseconds hold_until(hipStream_t stream, Nanoseconds time) {
    Queue& queue = queue_of(stream);
    std::lock_guard<std::mutex> lock(queue_mutex);
    return queue.busy_until = std::max(queue.busy_until, time);
}

// Puts a kernel or copy on the stream's timeline. The CPU began to execute it at `began`, and has just finished.
Interval occupy(hipStream_t stream, Nanoseconds began, Nanoseconds modelled) {
    Queue& queue = queue_of(stream);
    std::lock_guard<std::mutex> lock(queue_mutex);
    // A trace cannot order an end and a start at the same time.
    Nanoseconds start = std::max(began, queue.busy_until + 1);
    queue.busy_until = start + 1 + std::max({now() - began, modelled, SHORTEST_WORK});
    queue.modelled += 1 + modelled;
    return {start, queue.busy_until};
}

// HARNESS_HOST_CORRUPT=N damages the N-th copy to the host and all later ones, to show that a workload checks its
// results.
void corrupt_if_asked(void* data, size_t bytes) {
    static const char* const first = std::getenv("HARNESS_HOST_CORRUPT");
    static std::atomic<long> copies{0};
    if (!first || ++copies < std::atol(first)) return;
    for (size_t index = 0; index < bytes && index < 8; ++index) static_cast<char*>(data)[index] ^= 0x55;
}

// A pitch is the distance in bytes from the start of one row to the start of the next.
struct Rows {
    size_t width, height = 1, to_pitch = 0, from_pitch = 0;
};

bool is_of_kind(const void* to, const void* from, hipMemcpyKind kind) {
    return (extent_of(from).device == HOST) == (kind == hipMemcpyHostToDevice) &&
           (extent_of(to).device == HOST) == (kind == hipMemcpyDeviceToHost);
}

hipError_t copy(void* to, const void* from, Rows rows, hipStream_t stream) {
    Extent source = extent_of(from), destination = extent_of(to);
    size_t bytes = rows.width * rows.height;
    for (auto [side, pitch] : {std::pair{source, rows.from_pitch}, {destination, rows.to_pitch}})
        REQUIRE(side.device == HOST || (rows.height - 1) * pitch + rows.width <= side.bytes, hipErrorInvalidValue);
    Nanoseconds began = now();
    for (size_t row = 0; row < rows.height; ++row)
        std::memcpy(static_cast<char*>(to) + row * rows.to_pitch,
                    static_cast<const char*>(from) + row * rows.from_pitch, rows.width);
    if (destination.device == HOST) corrupt_if_asked(to, rows.width);
    Interval when = occupy(stream, began, time_to_move(bytes, source.device, destination.device));
    Transfer transfer{when, place(source.device), place(destination.device), bytes};
    for (Observer* observer : observers()) observer->copy(transfer, from, to);
    return hipSuccess;
}

template <class Visit>
void for_each_index(dim3& index, dim3 size, Visit visit) {
    for (index.z = 0; index.z < size.z; ++index.z)
        for (index.y = 0; index.y < size.y; ++index.y)
            for (index.x = 0; index.x < size.x; ++index.x) visit();
}

hipError_t run_kernel(Kernel kernel, dim3 numBlocks, dim3 dimBlocks, hipStream_t stream,
                      const std::vector<Access>& accesses) {
    size_t threads = size_t{dimBlocks.x} * dimBlocks.y * dimBlocks.z;
    Nanoseconds on_links = 0, in_memory = 0;
    REQUIRE(queue_of(stream).device == current, hipErrorInvalidHandle);
    REQUIRE(threads && threads <= MAX_BLOCK_THREADS && numBlocks.x && numBlocks.y && numBlocks.z,
            hipErrorInvalidConfiguration);
    for (const Access& access : accesses) {
        Extent extent = extent_of(access.pointer);
        REQUIRE(may_touch(extent.device), hipErrorPeerAccessNotEnabled);
        if (extent.device != current) on_links += time_to_move(extent.bytes, extent.device, current);
        else in_memory += time_to_move(extent.bytes, current, current) / MEMORY_OVER_LINK;
    }

    Nanoseconds began = now();
    gridDim = numBlocks, blockDim = dimBlocks, warpSize = wave_size(current);
    for_each_index(blockIdx, gridDim,
                   [&] { for_each_index(threadIdx, blockDim, [&] { kernel.run_thread(kernel.closure); }); });

    Interval when = occupy(stream, began, std::max(on_links, in_memory) + least_kernel_nanoseconds);
    std::string name(kernel.name, std::strcspn(kernel.name, "<"));
    Size workgroup{blockDim.x, blockDim.y, blockDim.z};
    Size grid{gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z};
    for (Observer* observer : observers()) observer->dispatch({when, name, place(current), grid, workgroup});
    for (const Access& access : accesses) {
        auto [device, bytes] = extent_of(access.pointer);
        if (!bytes || device == current) continue;
        Transfer traffic{when, place(device), place(current), bytes};
        if (access.writes) std::swap(traffic.source, traffic.destination);
        for (Observer* observer : observers()) observer->traffic(traffic);
    }
    return hipSuccess;
}

hipError_t hipLaunchKernel(Kernel kernel, dim3 numBlocks, dim3 dimBlocks, hipStream_t stream,
                           std::initializer_list<Access> accesses) {
    const void *function_address = kernel.name, *args = kernel.closure;
    size_t sharedMemBytes = 0;
    TRACE(ARG(function_address), ARG(numBlocks), ARG(dimBlocks), ARG(args), ARG(sharedMemBytes), ARG(stream));
    if (!stream || !stream->capture) return run_kernel(kernel, numBlocks, dimBlocks, stream, accesses);
    std::string closure(static_cast<const char*>(kernel.closure), kernel.closure_bytes);
    stream->capture->nodes.push_back({kernel, numBlocks, dimBlocks, accesses, closure});
    return hipSuccess;
}

}  // namespace

void host::launch(Kernel kernel, dim3 grid, dim3 block, hipStream_t stream, std::initializer_list<Access> accesses) {
    hipLaunchKernel(kernel, grid, block, stream, accesses);
}

hipError_t hipGetLastError() {
    TRACE();
    hipError_t error = last_error;
    last_error = hipSuccess;
    return error;
}

const char* hipGetErrorString(hipError_t hipError) {
    TRACE(ARG(hipError));
    switch (hipError) {
        case hipSuccess: return "no error";
        case hipErrorInvalidValue: return "invalid argument";
        case hipErrorOutOfMemory: return "out of memory";
        case hipErrorInvalidConfiguration: return "invalid configuration argument";
        case hipErrorNoDevice: return "no ROCm-capable device is detected";
        case hipErrorInvalidDevice: return "invalid device ordinal";
        case hipErrorInvalidHandle: return "invalid resource handle";
        case hipErrorNotReady: return "device not ready";
        case hipErrorPeerAccessAlreadyEnabled: return "peer access is already enabled";
        case hipErrorPeerAccessNotEnabled: return "peer access has not been enabled";
    }
    return "unknown error";
}

hipError_t hipGetDeviceCount(int* count) {
    TRACE(ARG(count));
    *count = static_cast<int>(devices.size());
    REQUIRE(*count > 0, hipErrorNoDevice);
    return hipSuccess;
}

hipError_t hipSetDevice(int deviceId) {
    TRACE(ARG(deviceId));
    REQUIRE(exists(deviceId), hipErrorInvalidDevice);
    current = deviceId;
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* prop, int deviceId) {
    TRACE(ARG(prop), ARG(deviceId));
    REQUIRE(exists(deviceId), hipErrorInvalidDevice);
    const Device& gpu = devices[deviceId];
    *prop = {"Simulated GPU",     "",        DEVICE_BYTES,          4,
             wave_size(deviceId), 256 << 10, gpu.is_consumer_apu(), !gpu.is_rdna()};
    std::snprintf(prop->gcnArchName, sizeof prop->gcnArchName, "%s", gpu.architecture.c_str());
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* pciBusId, int len, int device) {
    TRACE(ARG(pciBusId), ARG(len), ARG(device));
    REQUIRE(exists(device), hipErrorInvalidDevice);
    std::snprintf(pciBusId, len, "%s", place(device));
    return hipSuccess;
}

hipError_t hipDeviceSynchronize() {
    TRACE();
    Nanoseconds done = 0;
    {
        std::lock_guard<std::mutex> lock(queue_mutex);
        for (const Queue& queue : queues)
            if (queue.device == current) done = std::max(done, queue.busy_until);
    }
    wait_until(done);
    return hipSuccess;
}

hipError_t hipDeviceCanAccessPeer(int* canAccessPeer, int deviceId, int peerDeviceId) {
    TRACE(ARG(canAccessPeer), ARG(deviceId), ARG(peerDeviceId));
    REQUIRE(exists(deviceId) && exists(peerDeviceId), hipErrorInvalidDevice);
    *canAccessPeer = deviceId != peerDeviceId;
    return hipSuccess;
}

hipError_t hipDeviceEnablePeerAccess(int peerDeviceId, unsigned flags) {
    TRACE(ARG(peerDeviceId), ARG(flags));
    REQUIRE(exists(peerDeviceId) && peerDeviceId != current, hipErrorInvalidDevice);
    REQUIRE(!may_touch(peerDeviceId), hipErrorPeerAccessAlreadyEnabled);
    std::lock_guard<std::mutex> lock(mutex);
    peer_access[access_index(current, peerDeviceId)] = true;
    return hipSuccess;
}

hipError_t hipExtGetLinkTypeAndHopCount(int device1, int device2, uint32_t* linktype, uint32_t* hopcount) {
    TRACE(ARG(device1), ARG(device2), ARG(linktype), ARG(hopcount));
    REQUIRE(exists(device1) && exists(device2) && device1 != device2, hipErrorInvalidDevice);
    bool xgmi = devices[device1].hive != 0 && devices[device1].hive == devices[device2].hive;
    *linktype = xgmi ? LINK_XGMI : LINK_PCIE;
    *hopcount = xgmi ? 1 : 2;
    return hipSuccess;
}

hipError_t hipMalloc(void** ptr, size_t size) {
    TRACE(ARG(ptr), ARG(size));
    return allocate(call, ptr, size, current);
}

hipError_t hipExtMallocWithFlags(void** ptr, size_t sizeBytes, unsigned flags) {
    TRACE(ARG(ptr), ARG(sizeBytes), ARG(flags));
    return allocate(call, ptr, sizeBytes, current);
}

hipError_t hipHostMalloc(void** ptr, size_t size, unsigned flags) {
    TRACE(ARG(ptr), ARG(size), ARG(flags));
    return allocate(call, ptr, size, HOST);
}

hipError_t hipFree(void* ptr) {
    TRACE(ARG(ptr));
    return release(call, ptr, false);
}

hipError_t hipHostFree(void* ptr) {
    TRACE(ARG(ptr));
    return release(call, ptr, true);
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
    TRACE(ARG(free), ARG(total));
    REQUIRE(exists(current), hipErrorNoDevice);
    std::lock_guard<std::mutex> lock(mutex);
    *total = DEVICE_BYTES;
    *free = DEVICE_BYTES - used_bytes[current];
    return hipSuccess;
}

// Like the real HIP, this fills the memory with an internal kernel.
hipError_t hipMemsetAsync(void* dst, int value, size_t sizeBytes, hipStream_t stream) {
    TRACE(ARG(dst), ARG(value), ARG(sizeBytes), ARG(stream));
    REQUIRE(sizeBytes <= extent_of(dst).bytes, hipErrorInvalidValue);
    std::memset(dst, value, sizeBytes);
    return run_kernel({"__amd_rocclr_fillBufferAligned", [](const void*) {}, nullptr, 0}, 1, 1, stream, {{dst, true}});
}

hipError_t hipMemcpy(void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind) {
    TRACE(ARG(dst), ARG(src), ARG(sizeBytes), ARG(kind));
    REQUIRE(is_of_kind(dst, src, kind), hipErrorInvalidValue);
    hipError_t error = copy(dst, src, {sizeBytes}, nullptr);
    wait_until(state_of(nullptr).busy_until);
    return error;
}

hipError_t hipMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream) {
    TRACE(ARG(dst), ARG(dpitch), ARG(src), ARG(spitch), ARG(width), ARG(height), ARG(kind), ARG(stream));
    REQUIRE(is_of_kind(dst, src, kind) && height && width <= std::min(dpitch, spitch), hipErrorInvalidValue);
    return copy(dst, src, {width, height, dpitch, spitch}, stream);
}

hipError_t hipMemcpyAsync(void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind, hipStream_t stream) {
    TRACE(ARG(dst), ARG(src), ARG(sizeBytes), ARG(kind), ARG(stream));
    REQUIRE(is_of_kind(dst, src, kind), hipErrorInvalidValue);
    return copy(dst, src, {sizeBytes}, stream);
}

hipError_t hipMemcpyPeerAsync(void* dst, int dstDeviceId, const void* src, int srcDevice, size_t sizeBytes,
                              hipStream_t stream) {
    TRACE(ARG(dst), ARG(dstDeviceId), ARG(src), ARG(srcDevice), ARG(sizeBytes), ARG(stream));
    REQUIRE(extent_of(dst).device == dstDeviceId && extent_of(src).device == srcDevice, hipErrorInvalidValue);
    return copy(dst, src, {sizeBytes}, stream);
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
    TRACE(ARG(stream), ARG(flags));
    REQUIRE(exists(current), hipErrorNoDevice);
    Queue& shared = queue_of(nullptr);
    std::lock_guard<std::mutex> lock(queue_mutex);
    *stream = new ihipStream_t{flags & hipStreamNonBlocking ? &queues.emplace_back(Queue{current}) : &shared};
    return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    TRACE(ARG(stream));
    wait_until(state_of(stream).busy_until);
    return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    TRACE(ARG(stream));
    delete stream;
    return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) {
    TRACE(ARG(event));
    *event = new ihipEvent_t{current, 0};
    return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    TRACE(ARG(event), ARG(stream));
    REQUIRE(event && event->device == queue_of(stream).device, hipErrorInvalidHandle);
    event->time = hold_until(stream, now());
    event->modelled = state_of(stream).modelled;
    return hipSuccess;
}

// Returns the modelled time, so that a workload's measurements are the same on a busy machine.
hipError_t hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t stop) {
    TRACE(ARG(ms), ARG(start), ARG(stop));
    REQUIRE(start && stop && start->time && stop->time, hipErrorInvalidHandle);
    REQUIRE(stop->time <= now(), hipErrorNotReady);
    *ms = static_cast<float>(stop->modelled - start->modelled) / 1e6f;
    return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) {
    TRACE(ARG(event));
    delete event;
    return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
    TRACE(ARG(event));
    REQUIRE(event, hipErrorInvalidHandle);
    wait_until(event->time);
    return hipSuccess;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    TRACE(ARG(stream), ARG(event), ARG(flags));
    REQUIRE(event, hipErrorInvalidHandle);
    hold_until(stream, event->time);
    return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
    TRACE(ARG(stream), ARG(mode));
    REQUIRE(stream && !stream->capture, hipErrorInvalidValue);
    stream->capture = new ihipGraph;
    return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* pGraph) {
    TRACE(ARG(stream), ARG(pGraph));
    REQUIRE(stream && stream->capture, hipErrorInvalidValue);
    *pGraph = std::exchange(stream->capture, nullptr);
    return hipSuccess;
}

hipError_t hipGraphCreate(hipGraph_t* pGraph, unsigned flags) {
    TRACE(ARG(pGraph), ARG(flags));
    *pGraph = new ihipGraph;
    return hipSuccess;
}

hipError_t hipGraphAddKernelNode(hipGraphNode_t* pGraphNode, hipGraph_t graph, const hipGraphNode_t* pDependencies,
                                 size_t numDependencies, const hipKernelNodeParams* pNodeParams) {
    TRACE(ARG(pGraphNode), ARG(graph), ARG(pDependencies), ARG(numDependencies), ARG(pNodeParams));
    REQUIRE(graph && pNodeParams && pNodeParams->func, hipErrorInvalidValue);
    const Kernel& kernel = *static_cast<const Kernel*>(pNodeParams->func);
    std::string argument(static_cast<const char*>(pNodeParams->kernelParams[0]), kernel.closure_bytes);
    graph->nodes.push_back({kernel, pNodeParams->gridDim, pNodeParams->blockDim, {}, argument});
    *pGraphNode = &graph->nodes.back();
    return hipSuccess;
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* pGraphExec, hipGraph_t graph, size_t flags) {
    TRACE(ARG(pGraphExec), ARG(graph), ARG(flags));
    REQUIRE(graph, hipErrorInvalidValue);
    *pGraphExec = new hipGraphExec{*graph};
    return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream) {
    TRACE(ARG(graphExec), ARG(stream));
    REQUIRE(graphExec, hipErrorInvalidValue);
    for (hipGraphNode& node : graphExec->nodes) {
        node.kernel.closure = node.closure.data();
        if (hipError_t error = run_kernel(node.kernel, node.blocks, node.threads, stream, node.accesses)) return error;
    }
    return hipSuccess;
}

hipError_t hipGraphExecDestroy(hipGraphExec_t graphExec) {
    TRACE(ARG(graphExec));
    delete graphExec;
    return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
    TRACE(ARG(graph));
    delete graph;
    return hipSuccess;
}

// The host back end, which implements the part of HIP that the workloads use, on virtual GPUs.
//
// Kernels and copies run immediately, on the calling thread. Each then occupies its stream for the time that a slow
// link would take, and waiting for the stream sleeps for that long. A kernel's threads run one after another, so
// kernels cannot use barriers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#define HARNESS_BACKEND_HOST 1

#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ static thread_local
#define __launch_bounds__(...)

struct dim3 {
    uint32_t x, y, z;
    constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};
struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};
inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
inline thread_local int warpSize;

inline uint32_t atomicAdd(uint32_t* total, uint32_t value) {
    return __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
}

enum hipError_t {
    hipSuccess = 0,
    hipErrorInvalidValue = 1,
    hipErrorOutOfMemory = 2,
    hipErrorInvalidConfiguration = 9,
    hipErrorNoDevice = 100,
    hipErrorInvalidDevice = 101,
    hipErrorInvalidHandle = 400,
    hipErrorNotReady = 600,
    hipErrorPeerAccessAlreadyEnabled = 704,
    hipErrorPeerAccessNotEnabled = 705,
};
enum hipMemcpyKind { hipMemcpyHostToDevice = 1, hipMemcpyDeviceToHost = 2, hipMemcpyDeviceToDevice = 3 };
constexpr unsigned hipHostMallocPortable = 1, hipDeviceMallocFinegrained = 1;
constexpr unsigned hipStreamDefault = 0, hipStreamNonBlocking = 1;

struct hipDeviceProp_t {
    char name[256], gcnArchName[256];
    size_t totalGlobalMem;
    int multiProcessorCount, warpSize, l2CacheSize, integrated, isLargeBar;
};
using hipStream_t = struct ihipStream_t*;
using hipEvent_t = struct ihipEvent_t*;
using hipGraph_t = struct ihipGraph*;
using hipGraphExec_t = struct hipGraphExec*;
using hipGraphNode_t = struct hipGraphNode*;
struct hipKernelNodeParams {
    dim3 blockDim, gridDim;
    void* func;
    void** kernelParams;
};
enum hipStreamCaptureMode : int { hipStreamCaptureModeRelaxed = 2 };

// ROCm 6 and later rename this function in the same way.
#define hipGetDeviceProperties hipGetDevicePropertiesR0600

hipError_t hipGetLastError();
const char* hipGetErrorString(hipError_t hipError);

hipError_t hipGetDeviceCount(int* count);
hipError_t hipSetDevice(int deviceId);
hipError_t hipGetDeviceProperties(hipDeviceProp_t* prop, int deviceId);
hipError_t hipDeviceGetPCIBusId(char* pciBusId, int len, int device);
hipError_t hipDeviceSynchronize();
hipError_t hipDeviceCanAccessPeer(int* canAccessPeer, int deviceId, int peerDeviceId);
hipError_t hipDeviceEnablePeerAccess(int peerDeviceId, unsigned flags);
hipError_t hipExtGetLinkTypeAndHopCount(int device1, int device2, uint32_t* linktype, uint32_t* hopcount);

hipError_t hipMalloc(void** ptr, size_t size);
hipError_t hipExtMallocWithFlags(void** ptr, size_t sizeBytes, unsigned flags);
hipError_t hipHostMalloc(void** ptr, size_t size, unsigned flags);
hipError_t hipFree(void* ptr);
hipError_t hipHostFree(void* ptr);
hipError_t hipMemGetInfo(size_t* free, size_t* total);
hipError_t hipMemsetAsync(void* dst, int value, size_t sizeBytes, hipStream_t stream);
hipError_t hipMemcpy(void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind);
hipError_t hipMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream);
hipError_t hipMemcpyAsync(void* dst, const void* src, size_t sizeBytes, hipMemcpyKind kind, hipStream_t stream);
hipError_t hipMemcpyPeerAsync(void* dst, int dstDeviceId, const void* src, int srcDevice, size_t sizeBytes,
                              hipStream_t stream);

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipEventCreate(hipEvent_t* event);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream);
hipError_t hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t stop);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipEventSynchronize(hipEvent_t event);
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags);

// A capture records only kernels, and only those of one stream.
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* pGraph);
// A graph's nodes run in the order in which they were added.
hipError_t hipGraphCreate(hipGraph_t* pGraph, unsigned flags);
hipError_t hipGraphAddKernelNode(hipGraphNode_t* pGraphNode, hipGraph_t graph, const hipGraphNode_t* pDependencies,
                                 size_t numDependencies, const hipKernelNodeParams* pNodeParams);
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* pGraphExec, hipGraph_t graph, size_t flags);
hipError_t hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream);
hipError_t hipGraphExecDestroy(hipGraphExec_t graphExec);
hipError_t hipGraphDestroy(hipGraph_t graph);

namespace host {

// The memory that a kernel accesses through one pointer argument. The kernel is assumed to access everything from the
// pointer to the end of its allocation. It reads through a const pointer, and writes through any other.
struct Access {
    const void* pointer = nullptr;
    bool writes = false;
};

template <class Parameter>
Access access_through(Parameter argument) {
    if constexpr (std::is_pointer_v<Parameter>) {
        return {argument, !std::is_const_v<std::remove_pointer_t<Parameter>>};
    } else {
        return {};
    }
}

struct Kernel {
    const char* name;
    void (*run_thread)(const void* closure);
    const void* closure;
    size_t closure_bytes;
};

// The minimum duration of this thread's kernels. It lets a virtual GPU stay busy while the CPU sleeps.
inline thread_local long long least_kernel_nanoseconds = 0;

void launch(Kernel kernel, dim3 grid, dim3 block, hipStream_t stream, std::initializer_list<Access> accesses);

template <class... Parameters>
void launch(const char* name, void (*kernel)(Parameters...), dim3 grid, dim3 block, hipStream_t stream,
            std::common_type_t<Parameters>... arguments) {
    auto thread = [=] { kernel(arguments...); };
    auto run_thread = [](const void* closure) { (*static_cast<const decltype(thread)*>(closure))(); };
    launch({name, run_thread, &thread, sizeof thread}, grid, block, stream, {access_through(arguments)...});
}

// A graph node identifies its kernel by an address. Here it is the address of a Kernel, and the kernel's single
// argument serves as the closure.
template <class Parameter, void (*function)(Parameter)>
void* node_kernel(const char* name) {
    static Kernel kernel{name, [](const void* argument) { function(*static_cast<const Parameter*>(argument)); }, nullptr,
                         sizeof(Parameter)};
    return &kernel;
}

template <class Parameter>
Parameter parameter_of(void (*kernel)(Parameter));

}  // namespace host

#define KERNEL_ADDRESS(kernel) ::host::node_kernel<decltype(::host::parameter_of(kernel)), kernel>(#kernel)

#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
    ::host::launch(#kernel, kernel, grid, block, stream, __VA_ARGS__)

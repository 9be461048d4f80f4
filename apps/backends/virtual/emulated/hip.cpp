// Wraps HIP's calls, and passes each to the real HIP unchanged. No wrapper makes an extra HIP call, because the
// profiler would record it.
//
// A program that gets HIP's functions through dlopen and dlsym, as hip-python does, bypasses these wrappers.
#include <hip/hip_runtime_api.h>

#include "activity.hpp"
#include "real_library.hpp"

using namespace virtual_gpus;

namespace {

// The header overloads some names with templates, so the real function's type is taken from the wrapper's arguments.
template <class... Arguments>
hipError_t call(void* function, Arguments... arguments) {
    return reinterpret_cast<hipError_t (*)(Arguments...)>(function)(arguments...);
}

#define REAL_HIP(function) REAL_FUNCTION("libamdhip64.so", function)

template <class Action>
hipError_t on_success(hipError_t result, Action action) {
    if (result == hipSuccess) action();
    return result;
}

hipError_t allocated(hipError_t result, void** address, size_t bytes) {
    return on_success(result, [&] { activity().allocate(*address, bytes); });
}

hipError_t created(hipError_t result, hipStream_t* stream) {
    return on_success(result, [&] { activity().create(*stream); });
}

template <class StreamOrEvent>
hipError_t finished(hipError_t result, StreamOrEvent waited_for) {
    return on_success(result, [&] { activity().finish(waited_for); });
}

// Like HIP itself, this takes a copy's direction from its addresses, and ignores the `kind` argument.
template <class Call>
hipError_t copy_between(hipStream_t stream, const void* from, const void* to, size_t bytes, Call real_call) {
    const Gpu *source = activity().owner(from), *destination = activity().owner(to);
    host::Nanoseconds start = host::now();
    activity().start_copy(stream, source, destination, bytes);
    return on_success(real_call(), [&] { activity().count_copy({start, host::now()}, source, destination, bytes); });
}

constexpr hipStream_t NULL_STREAM = nullptr;

}  // namespace

hipError_t hipSetDevice(int device) {
    return on_success(call(REAL_HIP("hipSetDevice"), device), [&] { activity().set_device(device); });
}

hipError_t hipMalloc(void** address, size_t bytes) {
    return allocated(call(REAL_HIP("hipMalloc"), address, bytes), address, bytes);
}

hipError_t hipExtMallocWithFlags(void** address, size_t bytes, unsigned flags) {
    return allocated(call(REAL_HIP("hipExtMallocWithFlags"), address, bytes, flags), address, bytes);
}

hipError_t hipMallocAsync(void** address, size_t bytes, hipStream_t stream) {
    return allocated(call(REAL_HIP("hipMallocAsync"), address, bytes, stream), address, bytes);
}

// The block is forgotten first, because another thread may be given its address as soon as HIP has freed it.
hipError_t hipFree(void* address) {
    activity().release(address);
    return call(REAL_HIP("hipFree"), address);
}

hipError_t hipFreeAsync(void* address, hipStream_t stream) {
    activity().release(address);
    return call(REAL_HIP("hipFreeAsync"), address, stream);
}

hipError_t hipStreamCreate(hipStream_t* stream) { return created(call(REAL_HIP("hipStreamCreate"), stream), stream); }

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
    return created(call(REAL_HIP("hipStreamCreateWithFlags"), stream, flags), stream);
}

hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
    return created(call(REAL_HIP("hipStreamCreateWithPriority"), stream, flags, priority), stream);
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    activity().finish(stream);
    return call(REAL_HIP("hipStreamDestroy"), stream);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    return on_success(call(REAL_HIP("hipEventRecord"), event, stream), [&] { activity().record(event, stream); });
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
    auto real_call = [&] { return call(REAL_HIP("hipMemcpy"), to, from, bytes, kind); };
    return finished(copy_between(NULL_STREAM, from, to, bytes, real_call), NULL_STREAM);
}

hipError_t hipMemcpyWithStream(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    auto real_call = [&] { return call(REAL_HIP("hipMemcpyWithStream"), to, from, bytes, kind, stream); };
    return finished(copy_between(stream, from, to, bytes, real_call), stream);
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    auto real_call = [&] { return call(REAL_HIP("hipMemcpyAsync"), to, from, bytes, kind, stream); };
    return copy_between(stream, from, to, bytes, real_call);
}

hipError_t hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t bytes) {
    auto real_call = [&] { return call(REAL_HIP("hipMemcpyPeer"), to, to_device, from, from_device, bytes); };
    return finished(copy_between(NULL_STREAM, from, to, bytes, real_call), NULL_STREAM);
}

hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                              hipStream_t stream) {
    auto real_call = [&] {
        return call(REAL_HIP("hipMemcpyPeerAsync"), to, to_device, from, from_device, bytes, stream);
    };
    return copy_between(stream, from, to, bytes, real_call);
}

hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                           hipStream_t stream) {
    hipError_t result = call(REAL_HIP("hipLaunchKernel"), kernel, grid, block, arguments, shared_bytes, stream);
    return on_success(result, [&] { activity().start_kernel(stream); });
}

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void** arguments, void** extra) {
    hipError_t result = call(REAL_HIP("hipModuleLaunchKernel"), kernel, grid_x, grid_y, grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, arguments, extra);
    return on_success(result, [&] { activity().start_kernel(stream); });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    return finished(call(REAL_HIP("hipStreamSynchronize"), stream), stream);
}

hipError_t hipStreamQuery(hipStream_t stream) { return finished(call(REAL_HIP("hipStreamQuery"), stream), stream); }

hipError_t hipEventSynchronize(hipEvent_t event) {
    return finished(call(REAL_HIP("hipEventSynchronize"), event), event);
}

hipError_t hipEventQuery(hipEvent_t event) { return finished(call(REAL_HIP("hipEventQuery"), event), event); }

hipError_t hipDeviceSynchronize() {
    return on_success(call(REAL_HIP("hipDeviceSynchronize")), [] { activity().finish_device(); });
}

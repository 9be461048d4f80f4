// Turns what the host runtime does into rocprofiler-sdk's callbacks and records, and into load for the driver.
#include <rocprofiler-sdk/rocprofiler.h>

#include <atomic>
#include <cstring>
#include <mutex>
#include <typeinfo>

#include "../host/observer.hpp"
#include "agents.hpp"
#include "buffers.hpp"
#include "code_objects.hpp"
#include "contexts.hpp"
#include "driver.hpp"
#include "names.hpp"
#include "registration.hpp"

namespace virtual_gpus {
namespace {

// A real runtime spends at least this long in its first call. The profiler takes its first samples during that time.
constexpr host::Nanoseconds TIME_TO_START = 200'000'000;

// The union of arguments stays empty: a tool gets them from rocprofiler_iterate_callback_tracing_kind_operation_args.
struct HipPayload : rocprofiler_callback_tracing_hip_api_data_t {
    const host::Call* call;
};

// The HIP call that a thread is currently making. The host runtime's calls do not nest.
struct OpenCall {
    uint64_t correlation_id = 0;
    HipPayload payload{};
    rocprofiler_callback_tracing_hip_stream_data_t stream{};
    Callbacks api_callbacks, stream_callbacks;
};

thread_local OpenCall* open_call = nullptr;

template <class Type>
const Type* argument_of_type(const host::Call& call) {
    for (const host::Argument& argument : call.arguments)
        if (std::strcmp(argument.type, typeid(Type).name()) == 0) return static_cast<const Type*>(argument.address);
    return nullptr;
}

// Gives a record the open call's ids, and puts it in the buffer of each context that traces its kind.
template <class Payload>
void record(Payload payload, host::Interval when, rocprofiler_external_correlation_id_request_kind_t request) {
    payload.size = sizeof payload;
    payload.thread_id = thread_id();
    payload.correlation_id.internal = open_call->correlation_id;
    payload.start_timestamp = when.start;
    payload.end_timestamp = when.end;
    for (const Context& context : contexts()) {
        auto service = context.buffers.find(payload.kind);
        if (!context.active || service == context.buffers.end()) continue;
        if (!service->second.operations.lets_through(payload.operation)) continue;
        auto own = std::make_shared<Payload>(payload);
        if (const auto& external = context.external_ids; external.callback && external.kinds.lets_through(request))
            external.callback(payload.thread_id, context.id, request, payload.operation, open_call->correlation_id,
                              &own->correlation_id.external, external.data);
        add_to_buffer(service->second.buffer, {payload.kind, own, sizeof payload, payload.end_timestamp});
    }
}

class Tracer final : public host::Observer {
  public:
    void enter(const host::Call& call) override {
        open_call = new OpenCall;
        open_call->correlation_id = ++last_correlation_id_;
        open_call->payload.size = sizeof(rocprofiler_callback_tracing_hip_api_data_t);
        open_call->payload.call = &call;
        rocprofiler_tracing_operation_t operation = hip_operation(call.name);
        const hipStream_t* stream = argument_of_type<hipStream_t>(call);
        if (stream && operation != ROCPROFILER_HIP_RUNTIME_API_ID_hipStreamDestroy) {
            open_call->stream = describe(*stream);
            open_call->stream_callbacks = {ROCPROFILER_CALLBACK_TRACING_HIP_STREAM, ROCPROFILER_HIP_STREAM_SET};
        }
        open_call->api_callbacks = {ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, operation, open_call->correlation_id};
        open_call->stream_callbacks.call(ROCPROFILER_CALLBACK_PHASE_ENTER, &open_call->stream);
        open_call->api_callbacks.call(ROCPROFILER_CALLBACK_PHASE_ENTER, &open_call->payload);
        host::wait_until(ready_);
    }

    void leave(const host::Call& call) override {
        open_call->api_callbacks.call(ROCPROFILER_CALLBACK_PHASE_EXIT, &open_call->payload);
        open_call->stream_callbacks.call(ROCPROFILER_CALLBACK_PHASE_EXIT, &open_call->stream);
        delete std::exchange(open_call, nullptr);
        if (hipStream_t* const* created = argument_of_type<hipStream_t*>(call)) {
            number(**created);
            announce(ROCPROFILER_HIP_STREAM_CREATE, **created);
        } else if (hip_operation(call.name) == ROCPROFILER_HIP_RUNTIME_API_ID_hipStreamDestroy) {
            announce(ROCPROFILER_HIP_STREAM_DESTROY, *argument_of_type<hipStream_t>(call));
        }
    }

    void dispatch(const host::Dispatch& dispatch) override {
        // The runtime does not know a kernel's parameters, so the symbol is that of a function with none.
        run_kernel(dispatch, "_Z" + std::to_string(dispatch.kernel.size()) + dispatch.kernel + "v.kd");
    }

    void copy(const host::Transfer& copy, const void* from, const void* to) override {
        driver().move(copy);
        const Gpu *source = machine().gpu_at(copy.source), *destination = machine().gpu_at(copy.destination);
        if (!source && !destination) return;
        if (machine().copies_by_kernel(source, destination, copy.bytes)) {
            const std::string& kernel = machine().text("copy_kernel");
            host::Size size{512, 1, 1};
            run_kernel({copy.when, kernel, source ? copy.source : copy.destination, size, size}, kernel + ".kd");
            return;
        }
        for (const Gpu* end : {source, destination})
            if (end) driver().run(*end, Load::COPY_ENGINE, copy.when);
        rocprofiler_buffer_tracing_memory_copy_record_t payload{};
        payload.kind = ROCPROFILER_BUFFER_TRACING_MEMORY_COPY;
        payload.operation = ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE;
        if (!source) payload.operation = ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE;
        if (!destination) payload.operation = ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST;
        payload.src_agent_id = agent_id(source);
        payload.dst_agent_id = agent_id(destination);
        payload.bytes = copy.bytes;
        payload.src_address.ptr = from;
        payload.dst_address.ptr = to;
        record(payload, copy.when, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY);
    }

    void traffic(const host::Transfer& traffic) override { driver().move(traffic); }

    void allocate(const host::Allocation& block) override {
        const Gpu* gpu = machine().gpu_at(block.place);
        if (gpu) driver().use_memory(*gpu, block.bytes);
        record_allocation(ROCPROFILER_MEMORY_ALLOCATION_ALLOCATE, block, agent_id(gpu), block.bytes);
    }

    // rocprofiler-sdk knows neither the agent nor the size of what is freed.
    void release(const host::Allocation& block) override {
        if (const Gpu* gpu = machine().gpu_at(block.place)) driver().use_memory(*gpu, -1.0 * block.bytes);
        record_allocation(ROCPROFILER_MEMORY_ALLOCATION_FREE, block, {}, 0);
    }

  private:
    void number(hipStream_t stream) {
        std::lock_guard<std::mutex> lock(mutex_);
        stream_ids_[stream] = ++last_stream_id_;
    }

    rocprofiler_callback_tracing_hip_stream_data_t describe(hipStream_t stream) {
        std::lock_guard<std::mutex> lock(mutex_);
        rocprofiler_callback_tracing_hip_stream_data_t data{};
        data.size = sizeof data;
        data.stream_id = {stream_ids_[stream]};
        data.stream_value.ptr = stream;
        return data;
    }

    void announce(rocprofiler_hip_stream_operation_t operation, hipStream_t stream) {
        rocprofiler_callback_tracing_hip_stream_data_t data = describe(stream);
        Callbacks(ROCPROFILER_CALLBACK_TRACING_HIP_STREAM, operation).call(ROCPROFILER_CALLBACK_PHASE_NONE, &data);
    }

    void run_kernel(const host::Dispatch& dispatch, const std::string& symbol) {
        const Gpu& gpu = *machine().gpu_at(dispatch.gpu);
        driver().run(gpu, Load::KERNEL, dispatch.when);
        rocprofiler_buffer_tracing_kernel_dispatch_record_t payload{};
        payload.kind = ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH;
        payload.operation = ROCPROFILER_KERNEL_DISPATCH_COMPLETE;
        rocprofiler_kernel_dispatch_info_t& info = payload.dispatch_info;
        info.size = sizeof info;
        info.agent_id = agent_id(&gpu);
        info.queue_id = {open_call->stream.stream_id.handle};  // each stream has a queue to itself
        info.kernel_id = kernel_id(gpu, symbol);
        info.dispatch_id = ++last_dispatch_id_;
        info.workgroup_size = {dispatch.workgroup.x, dispatch.workgroup.y, dispatch.workgroup.z};
        info.grid_size = {dispatch.grid.x, dispatch.grid.y, dispatch.grid.z};
        record(payload, dispatch.when, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH);
    }

    static void record_allocation(rocprofiler_memory_allocation_operation_t operation, const host::Allocation& block,
                                  rocprofiler_agent_id_t agent, size_t bytes) {
        rocprofiler_buffer_tracing_memory_allocation_record_t payload{};
        payload.kind = ROCPROFILER_BUFFER_TRACING_MEMORY_ALLOCATION;
        payload.operation = operation;
        payload.agent_id = agent;
        payload.address.ptr = block.address;
        payload.allocation_size = bytes;
        record(payload, block.when, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_ALLOCATION);
    }

    const host::Nanoseconds ready_ = host::now() + TIME_TO_START;
    std::atomic<uint64_t> last_correlation_id_{0}, last_dispatch_id_{0};
    std::mutex mutex_;  // guards the next two members
    std::map<hipStream_t, uint64_t> stream_ids_;
    uint64_t last_stream_id_ = 0;
};

}  // namespace
}  // namespace virtual_gpus

host::Observer* harness_host_observer() {
    virtual_gpus::start_tool();
    return new virtual_gpus::Tracer;
}

rocprofiler_status_t rocprofiler_iterate_callback_tracing_kind_operation_args(
    rocprofiler_callback_tracing_record_t record, rocprofiler_callback_tracing_operation_args_cb_t callback, int32_t,
    void* data) {
    if (record.kind != ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API) return ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED;
    uint32_t position = 0;
    for (const host::Argument& argument : static_cast<virtual_gpus::HipPayload*>(record.payload)->call->arguments) {
        int32_t pointer_depth = std::strspn(argument.type, "P");
        if (callback(record.kind, record.operation, position++, argument.address, pointer_depth, argument.type,
                     argument.name, argument.value().c_str(), 0, data) != 0)
            break;
    }
    return ROCPROFILER_STATUS_SUCCESS;
}

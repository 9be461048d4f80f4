#include "contexts.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace virtual_gpus {
namespace {

// Handles count from 1.
template <class Action>
rocprofiler_status_t with_context(rocprofiler_context_id_t id, Action action) {
    if (id.handle == 0 || id.handle > contexts().size()) return ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND;
    action(contexts()[id.handle - 1]);
    return ROCPROFILER_STATUS_SUCCESS;
}

}  // namespace

std::deque<Context>& contexts() {
    static auto* const all = new std::deque<Context>;
    return *all;
}

rocprofiler_thread_id_t thread_id() { return syscall(SYS_gettid); }

Callbacks::Callbacks(rocprofiler_callback_tracing_kind_t kind, rocprofiler_tracing_operation_t operation,
                     uint64_t correlation_id) {
    record_.thread_id = thread_id();
    record_.correlation_id.internal = correlation_id;
    record_.kind = kind;
    record_.operation = operation;
    for (const Context& context : contexts()) {
        auto found = context.callbacks.find(kind);
        if (context.active && found != context.callbacks.end() && found->second.operations.lets_through(operation))
            listeners_.push_back({context.id, &found->second, {}});
    }
}

void Callbacks::call(rocprofiler_callback_phase_t phase, void* payload) {
    record_.phase = phase;
    record_.payload = payload;
    for (Listener& listener : listeners_) {
        record_.context_id = listener.context;
        listener.service->callback(record_, &listener.kept_between_phases, listener.service->data);
    }
}

}  // namespace virtual_gpus

using namespace virtual_gpus;

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t* id) {
    Context& context = contexts().emplace_back();
    *id = context.id = {contexts().size()};
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t id) {
    return with_context(id, [](Context& context) { context.active = true; });
}

rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t id) {
    return with_context(id, [](Context& context) { context.active = false; });
}

rocprofiler_status_t rocprofiler_context_is_active(rocprofiler_context_id_t id, int* active) {
    *active = 0;
    return with_context(id, [&](Context& context) { *active = context.active; });
}

rocprofiler_status_t rocprofiler_context_is_valid(rocprofiler_context_id_t id, int* valid) {
    *valid = 0;
    return with_context(id, [&](Context&) { *valid = 1; });
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t id,
                                                                    rocprofiler_callback_tracing_kind_t kind,
                                                                    const rocprofiler_tracing_operation_t* operations,
                                                                    size_t count,
                                                                    rocprofiler_callback_tracing_cb_t callback,
                                                                    void* data) {
    Context::CallbackService service{Filter(operations, operations + count), callback, data};
    return with_context(id, [&](Context& context) { context.callbacks[kind] = service; });
}

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t id,
                                                                  rocprofiler_buffer_tracing_kind_t kind,
                                                                  const rocprofiler_tracing_operation_t* operations,
                                                                  size_t count, rocprofiler_buffer_id_t buffer) {
    Context::BufferService service{Filter(operations, operations + count), buffer};
    return with_context(id, [&](Context& context) { context.buffers[kind] = service; });
}

rocprofiler_status_t rocprofiler_configure_external_correlation_id_request_service(
    rocprofiler_context_id_t id, const rocprofiler_external_correlation_id_request_kind_t* kinds, size_t count,
    rocprofiler_external_correlation_id_request_cb_t callback, void* data) {
    Context::ExternalIdService service{Filter(kinds, kinds + count), callback, data};
    return with_context(id, [&](Context& context) { context.external_ids = service; });
}

// Virtual GPUs have no hardware counters, and say so as a GPU of an unsupported architecture does.
#include <rocprofiler-sdk/rocprofiler.h>

rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t,
                                                                  rocprofiler_available_counters_cb_t, void*) {
    return ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED;
}

// With no counter to choose, a tool has no dispatch counted, so its callbacks are not kept.
rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(
    rocprofiler_context_id_t, rocprofiler_dispatch_counting_service_cb_t, void*,
    rocprofiler_dispatch_counting_record_cb_t, void*) {
    return ROCPROFILER_STATUS_SUCCESS;
}

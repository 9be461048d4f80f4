// Virtual GPUs have no hardware counters, so they answer like a GPU of an unsupported architecture.
#include <rocprofiler-sdk/rocprofiler.h>

rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t,
                                                                  rocprofiler_available_counters_cb_t, void*) {
    return ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED;
}

// The tool has no counters to request, so no dispatch is ever counted and its callbacks need not be stored.
rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(
    rocprofiler_context_id_t, rocprofiler_dispatch_counting_service_cb_t, void*,
    rocprofiler_dispatch_counting_record_cb_t, void*) {
    return ROCPROFILER_STATUS_SUCCESS;
}

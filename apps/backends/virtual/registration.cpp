#include "registration.hpp"

#include <dlfcn.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>

#include <cstdlib>

#include "../host/observer.hpp"
#include "contexts.hpp"
#include "driver.hpp"

namespace virtual_gpus {
namespace {

rocprofiler_client_id_t client{sizeof client, nullptr, 1};
std::atomic<rocprofiler_tool_configure_result_t*> tool{nullptr};

void stop_contexts() {
    for (Context& context : contexts()) context.active = false;
}

// The tool may call this before the process exits. A signal skips the exit handlers, so the totals are saved here.
void finalize() {
    stop_contexts();
    rocprofiler_tool_configure_result_t* running = tool.exchange(nullptr);
    if (running && running->finalize) running->finalize(running->tool_data);
    driver().save();
}

}  // namespace

void start_tool() {
    std::atexit(finalize);
    auto configure = reinterpret_cast<rocprofiler_configure_func_t>(dlsym(RTLD_DEFAULT, "rocprofiler_configure"));
    rocprofiler_tool_configure_result_t* result =
        configure ? configure(ROCPROFILER_VERSION, ROCPROFILER_VERSION_STRING, 0, &client) : nullptr;
    tool = result;
    if (!result || !result->initialize) return;
    if (result->initialize([](rocprofiler_client_id_t) { finalize(); }, result->tool_data) != 0) stop_contexts();
}

}  // namespace virtual_gpus

rocprofiler_status_t rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) {
    if (major) *major = ROCPROFILER_VERSION_MAJOR;
    if (minor) *minor = ROCPROFILER_VERSION_MINOR;
    if (patch) *patch = ROCPROFILER_VERSION_PATCH;
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_get_timestamp(rocprofiler_timestamp_t* time) {
    *time = host::now();
    return ROCPROFILER_STATUS_SUCCESS;
}

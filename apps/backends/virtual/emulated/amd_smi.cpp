// Wraps AMD SMI's calls. Each wrapper updates a sysfs file, and then calls the real function, which reads that file.
#include <amd_smi/amdsmi.h>

#include <cstdio>
#include <mutex>

#include "../handles.hpp"
#include "real_library.hpp"
#include "sysfs.hpp"

#define REAL_SMI(function) reinterpret_cast<decltype(&function)>(REAL_FUNCTION("libamd_smi.so", #function))

namespace virtual_gpus {
namespace {

// This mutex keeps AMD SMI from reading a half-written file. It is recursive because AMD SMI calls its own functions.
std::recursive_mutex files_mutex;
const Sysfs* sysfs = nullptr;

template <class Function, class... Arguments>
amdsmi_status_t refresh_and_call(void (Sysfs::*refresh)(const Gpu&) const, Function real,
                                 amdsmi_processor_handle handle, Arguments... arguments) {
    std::lock_guard<std::recursive_mutex> lock(files_mutex);
    if (const Gpu* gpu = gpu_of(handle)) (sysfs->*refresh)(*gpu);
    return real(handle, arguments...);
}

}  // namespace

const Gpu* gpu_of(amdsmi_processor_handle handle) {
    uint64_t id;
    if (REAL_SMI(amdsmi_get_gpu_bdf_id)(handle, &id) != AMDSMI_STATUS_SUCCESS) return nullptr;
    unsigned domain = id >> 32, bus = id >> 8 & 0xff, device = id >> 3 & 0x1f, function = id & 7;
    char address[32];
    std::snprintf(address, sizeof address, "%04x:%02x:%02x.%x", domain, bus, device, function);
    return machine().gpu_at(address);
}

}  // namespace virtual_gpus

using namespace virtual_gpus;

// A forked child calls this again, because it has its own sysfs folder.
amdsmi_status_t amdsmi_init(uint64_t flags) {
    std::lock_guard<std::recursive_mutex> lock(files_mutex);
    delete sysfs;
    sysfs = new Sysfs;
    return REAL_SMI(amdsmi_init)(flags);
}

amdsmi_status_t amdsmi_get_gpu_metrics_info(amdsmi_processor_handle handle, amdsmi_gpu_metrics_t* metrics) {
    return refresh_and_call(&Sysfs::refresh_metrics_table, REAL_SMI(amdsmi_get_gpu_metrics_info), handle, metrics);
}

amdsmi_status_t amdsmi_get_gpu_activity(amdsmi_processor_handle handle, amdsmi_engine_usage_t* usage) {
    return refresh_and_call(&Sysfs::refresh_metrics_table, REAL_SMI(amdsmi_get_gpu_activity), handle, usage);
}

amdsmi_status_t amdsmi_get_power_info(amdsmi_processor_handle handle, amdsmi_power_info_t* power) {
    return refresh_and_call(&Sysfs::refresh_metrics_table, REAL_SMI(amdsmi_get_power_info), handle, power);
}

amdsmi_status_t amdsmi_get_temp_metric(amdsmi_processor_handle handle, amdsmi_temperature_type_t sensor,
                                       amdsmi_temperature_metric_t metric, int64_t* degrees) {
    return refresh_and_call(&Sysfs::refresh_temperature, REAL_SMI(amdsmi_get_temp_metric), handle, sensor, metric,
                            degrees);
}

amdsmi_status_t amdsmi_get_gpu_memory_usage(amdsmi_processor_handle handle, amdsmi_memory_type_t type,
                                            uint64_t* bytes) {
    return refresh_and_call(&Sysfs::refresh_memory, REAL_SMI(amdsmi_get_gpu_memory_usage), handle, type, bytes);
}

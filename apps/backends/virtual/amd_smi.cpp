// AMD SMI's calls. Each GPU has a socket of its own, and both handles point to its description.
#include <amd_smi/amdsmi.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <limits>

#include "driver.hpp"
#include "machine.hpp"

namespace virtual_gpus {
namespace {

const Gpu& gpu_of(amdsmi_processor_handle handle) { return *static_cast<const Gpu*>(handle); }

// The sensors are 16 bits wide, and one that the GPU lacks reads all-ones.
uint16_t read_sensor(amdsmi_processor_handle handle, const char* metric) {
    return driver().read(gpu_of(handle), metric).value_or(UINT16_MAX);
}

template <class Field>
void read_field(amdsmi_processor_handle handle, const std::string& metric, Field& field) {
    field = driver().read(gpu_of(handle), metric).value_or(std::numeric_limits<Field>::max());
}

}  // namespace
}  // namespace virtual_gpus

using namespace virtual_gpus;

amdsmi_status_t amdsmi_init(uint64_t) { return AMDSMI_STATUS_SUCCESS; }

amdsmi_status_t amdsmi_shut_down() { return AMDSMI_STATUS_SUCCESS; }

amdsmi_status_t amdsmi_get_lib_version(amdsmi_version_t* version) {
    *version = {};
    version->major = AMDSMI_LIB_VERSION_MAJOR;
    version->minor = AMDSMI_LIB_VERSION_MINOR;
    version->release = AMDSMI_LIB_VERSION_RELEASE;
    version->build = "virtual GPUs";
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_status_code_to_string(amdsmi_status_t status, const char** text) {
    switch (status) {
        case AMDSMI_STATUS_SUCCESS: *text = "success"; break;
        case AMDSMI_STATUS_NOT_SUPPORTED: *text = "not supported by this virtual GPU"; break;
        default: return AMDSMI_STATUS_UNKNOWN_ERROR;
    }
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_socket_handles(uint32_t* count, amdsmi_socket_handle* sockets) {
    const std::vector<Gpu>& gpus = machine().gpus;
    *count = sockets ? std::min<size_t>(*count, gpus.size()) : gpus.size();
    for (uint32_t index = 0; sockets && index < *count; ++index) sockets[index] = const_cast<Gpu*>(&gpus[index]);
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_processor_handles(amdsmi_socket_handle socket, uint32_t* count,
                                             amdsmi_processor_handle* processors) {
    if (processors && *count == 0) return AMDSMI_STATUS_SUCCESS;
    if (processors) processors[0] = socket;
    *count = 1;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_processor_type(amdsmi_processor_handle, processor_type_t* type) {
    *type = AMDSMI_PROCESSOR_TYPE_AMD_GPU;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_activity(amdsmi_processor_handle handle, amdsmi_engine_usage_t* usage) {
    *usage = {};
    usage->gfx_activity = read_sensor(handle, "gpu.busy");
    usage->umc_activity = read_sensor(handle, "gpu.umc_busy");
    usage->mm_activity = read_sensor(handle, "gpu.mm_busy");
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_temp_metric(amdsmi_processor_handle handle, amdsmi_temperature_type_t,
                                       amdsmi_temperature_metric_t metric, int64_t* degrees) {
    if (metric != AMDSMI_TEMP_CURRENT) return AMDSMI_STATUS_NOT_SUPPORTED;
    *degrees = read_sensor(handle, "gpu.temperature");
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_power_info(amdsmi_processor_handle handle, amdsmi_power_info_t* power) {
    if (!machine().number("supports_power")) return AMDSMI_STATUS_NOT_SUPPORTED;
    std::memset(power, 0xff, sizeof *power);
    power->current_socket_power = read_sensor(handle, "gpu.power");
    power->average_socket_power = UINT16_MAX;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_memory_usage(amdsmi_processor_handle handle, amdsmi_memory_type_t type,
                                            uint64_t* bytes) {
    std::optional<uint64_t> megabytes = driver().read(gpu_of(handle), "gpu.memory");
    if (type != AMDSMI_MEM_TYPE_VRAM || !megabytes) return AMDSMI_STATUS_NOT_SUPPORTED;
    *bytes = *megabytes * 1'000'000;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_metrics_info(amdsmi_processor_handle handle, amdsmi_gpu_metrics_t* metrics) {
    std::memset(metrics, 0xff, sizeof *metrics);
    read_field(handle, "xgmi.width", metrics->xgmi_link_width);
    read_field(handle, "xgmi.speed", metrics->xgmi_link_speed);
    for (size_t link = 0; link < std::size(metrics->xgmi_read_data_acc); ++link) {
        read_field(handle, "xgmi.read." + std::to_string(link), metrics->xgmi_read_data_acc[link]);
        read_field(handle, "xgmi.write." + std::to_string(link), metrics->xgmi_write_data_acc[link]);
    }
    read_field(handle, "pcie.width", metrics->pcie_link_width);
    read_field(handle, "pcie.speed", metrics->pcie_link_speed);
    read_field(handle, "pcie.total", metrics->pcie_bandwidth_acc);
    read_field(handle, "pcie.bandwidth", metrics->pcie_bandwidth_inst);
    return AMDSMI_STATUS_SUCCESS;
}

// Implements AMD SMI's calls. Each GPU has its own socket, and its socket and processor handles both point to its Gpu.
#include <amd_smi/amdsmi.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <limits>

#include "driver.hpp"
#include "handles.hpp"
#include "machine.hpp"

namespace virtual_gpus {

const Gpu* gpu_of(amdsmi_processor_handle handle) { return static_cast<const Gpu*>(handle); }

namespace {

// The sensors are 16 bits wide. A sensor that the GPU lacks reads as all ones.
uint16_t read_sensor(amdsmi_processor_handle handle, const char* metric) {
    return driver().read(*gpu_of(handle), metric).value_or(UINT16_MAX);
}

template <class Field>
void read_field(amdsmi_processor_handle handle, const std::string& metric, Field& field) {
    field = driver().read(*gpu_of(handle), metric).value_or(std::numeric_limits<Field>::max());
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

// Older headers declare this function only if AMD SMI's CPU support is enabled.
extern "C" amdsmi_status_t amdsmi_get_processor_handles_by_type(amdsmi_socket_handle socket, processor_type_t type,
                                                                amdsmi_processor_handle* processors, uint32_t* count) {
    if (type == AMDSMI_PROCESSOR_TYPE_AMD_GPU) return amdsmi_get_processor_handles(socket, count, processors);
    *count = 0;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_processor_type(amdsmi_processor_handle, processor_type_t* type) {
    *type = AMDSMI_PROCESSOR_TYPE_AMD_GPU;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_device_bdf(amdsmi_processor_handle handle, amdsmi_bdf_t* address) {
    Properties topology = machine().topology_of(gpu_of(handle)->number("node"));
    address->as_uint = topology.number("domain") << 16 | (topology.number("location_id") & 0xffff);
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_asic_info(amdsmi_processor_handle handle, amdsmi_asic_info_t* asic) {
    Properties topology = machine().topology_of(gpu_of(handle)->number("node"));
    std::memset(asic, 0xff, sizeof *asic);
    std::snprintf(asic->market_name, sizeof asic->market_name, "%s", machine().text("product").c_str());
    std::snprintf(asic->vendor_name, sizeof asic->vendor_name, "AMD");
    asic->asic_serial[0] = '\0';
    asic->vendor_id = topology.number("vendor_id");
    asic->device_id = topology.number("device_id");
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_activity(amdsmi_processor_handle handle, amdsmi_engine_usage_t* usage) {
    *usage = {};
    usage->gfx_activity = read_sensor(handle, "gpu.busy");
    usage->umc_activity = read_sensor(handle, "gpu.umc_busy");
    usage->mm_activity = read_sensor(handle, "gpu.mm_busy");
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_temp_metric(amdsmi_processor_handle handle, amdsmi_temperature_type_t sensor,
                                       amdsmi_temperature_metric_t metric, int64_t* degrees) {
    if (sensor != AMDSMI_TEMPERATURE_TYPE_HOTSPOT || metric != AMDSMI_TEMP_CURRENT) return AMDSMI_STATUS_NOT_SUPPORTED;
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
    std::optional<uint64_t> megabytes = driver().read(*gpu_of(handle), "gpu.memory");
    if (type != AMDSMI_MEM_TYPE_VRAM || !megabytes) return AMDSMI_STATUS_NOT_SUPPORTED;
    *bytes = *megabytes * 1'000'000;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_metrics_info(amdsmi_processor_handle handle, amdsmi_gpu_metrics_t* metrics) {
    std::memset(metrics, 0xff, sizeof *metrics);
    read_field(handle, "gpu.busy", metrics->average_gfx_activity);
    read_field(handle, "gpu.umc_busy", metrics->average_umc_activity);
    read_field(handle, "gpu.mm_busy", metrics->average_mm_activity);
    read_field(handle, "gpu.power", metrics->current_socket_power);
    read_field(handle, "gpu.temperature", metrics->temperature_hotspot);
    read_field(handle, "gpu.gfx_clock", metrics->current_gfxclk);
    read_field(handle, "gpu.memory_clock", metrics->current_uclk);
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

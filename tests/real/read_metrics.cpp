// Copies 3 MiB from HIP's device 0 to its device 1, and prints what AMD SMI reads before, during and after, as JSON.
#include <amd_smi/amdsmi.h>
#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#define CHECK(call) check(call, #call)

void check(int status, const char* call) {
    if (status == 0) return;
    std::fprintf(stderr, "%s returned %d\n", call, status);
    std::exit(1);
}

std::vector<amdsmi_processor_handle> gpus;

void print(const char* stage) {
    usleep(20'000);
    for (size_t index = 0; index < gpus.size(); ++index) {
        amdsmi_engine_usage_t usage;
        amdsmi_power_info_t power;
        amdsmi_gpu_metrics_t table;
        int64_t degrees;
        uint64_t bytes;
        CHECK(amdsmi_get_gpu_activity(gpus[index], &usage));
        CHECK(amdsmi_get_power_info(gpus[index], &power));
        CHECK(amdsmi_get_gpu_metrics_info(gpus[index], &table));
        CHECK(amdsmi_get_temp_metric(gpus[index], AMDSMI_TEMPERATURE_TYPE_HOTSPOT, AMDSMI_TEMP_CURRENT, &degrees));
        CHECK(amdsmi_get_gpu_memory_usage(gpus[index], AMDSMI_MEM_TYPE_VRAM, &bytes));
        auto sum = [](const auto& links) { return std::accumulate(std::begin(links), std::end(links), 0UL); };
        std::printf(R"({"stage": "%s", "gpu": %zu, "busy": %u, "watts": %u, "degrees": %ld, "bytes": %lu, )", stage,
                    index, usage.gfx_activity, power.current_socket_power, degrees, bytes);
        std::printf(R"("read": %lu, "written": %lu, "clocks": [%u, %u], "links": [%u, %u, %u, %u]})"
                    "\n",
                    sum(table.xgmi_read_data_acc), sum(table.xgmi_write_data_acc), table.current_gfxclk,
                    table.current_uclk, table.xgmi_link_width, table.xgmi_link_speed, table.pcie_link_width,
                    table.pcie_link_speed);
    }
    std::fflush(stdout);
}

int main() {
    CHECK(amdsmi_init(AMDSMI_INIT_AMD_GPUS));
    uint32_t count = 8, one = 1;
    amdsmi_socket_handle sockets[8];
    CHECK(amdsmi_get_socket_handles(&count, sockets));
    gpus.resize(count);
    for (uint32_t index = 0; index < count; ++index)
        CHECK(amdsmi_get_processor_handles(sockets[index], &one, &gpus[index]));
    print("before");

    constexpr size_t BYTES = 3 << 20;
    char *source, *destination;
    hipStream_t stream;
    CHECK(hipSetDevice(1));
    CHECK(hipMalloc(&destination, BYTES));
    CHECK(hipSetDevice(0));
    CHECK(hipMalloc(&source, BYTES));
    CHECK(hipDeviceEnablePeerAccess(1, 0));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMemcpyPeerAsync(destination, 1, source, 0, BYTES, stream));
    CHECK(hipStreamSynchronize(stream));

    // A copy within a GPU is a kernel. The first poll after it covers some idle time too.
    CHECK(hipMemcpyAsync(source + 64, source, 64, hipMemcpyDeviceToDevice, stream));
    print("starting");
    print("during");
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipFree(source));
    print("ending");
    print("after");
}

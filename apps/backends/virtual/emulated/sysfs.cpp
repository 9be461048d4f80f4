#include "sysfs.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "../driver.hpp"

namespace virtual_gpus {
namespace {

constexpr size_t FIRST_RENDER_NODE = 128, XGMI_LINKS = 8, GFX_CLOCKS = 8;

// The emulator redirects /sys/class/drm to a temporary folder. This returns the real path of that folder.
std::filesystem::path emulated_drm_folder() {
    int folder = open("/sys/class/drm", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs filesystem;
    if (folder < 0 || fstatfs(folder, &filesystem) != 0 || filesystem.f_type == SYSFS_MAGIC)
        fail("expected the emulator's /sys/class/drm, found the host's or none; is librocjitsu.so preloaded?");
    std::filesystem::path path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(folder));
    close(folder);
    return path;
}

// Builds the driver's gpu_metrics file in version 1.5, as on an MI300X. A field that the GPU lacks is all ones.
std::string metrics_table(const Gpu& gpu) {
    constexpr uint16_t SIZE = 360;
    std::string table(SIZE, '\xff');
    auto put = [&](size_t offset, size_t bytes, uint64_t value) { std::memcpy(&table[offset], &value, bytes); };
    auto field = [&](size_t offset, size_t bytes, const std::string& metric) {
        if (std::optional<uint64_t> value = driver().read(gpu, metric)) put(offset, bytes, *value);
    };
    put(0, 2, SIZE);
    put(2, 1, 1);  // the major version
    put(3, 1, 5);  // the minor version
    field(4, 2, "gpu.temperature");
    field(10, 2, "gpu.power");
    field(12, 2, "gpu.busy");
    field(14, 2, "gpu.umc_busy");
    put(96, 8, host::now());
    field(112, 2, "pcie.width");
    field(114, 2, "pcie.speed");
    field(116, 2, "xgmi.width");
    field(118, 2, "xgmi.speed");
    field(128, 8, "pcie.total");
    field(136, 8, "pcie.bandwidth");
    for (size_t link = 0; link < XGMI_LINKS; ++link) {
        field(176 + 8 * link, 8, "xgmi.read." + std::to_string(link));
        field(240 + 8 * link, 8, "xgmi.write." + std::to_string(link));
    }
    for (size_t clock = 0; clock < GFX_CLOCKS; ++clock) field(312 + 2 * clock, 2, "gpu.gfx_clock");
    field(352, 2, "gpu.memory_clock");
    return table;
}

}  // namespace

Sysfs::Sysfs() : drm_folder_(emulated_drm_folder()) {
    for (const Gpu& gpu : machine().gpus) {
        std::error_code error;
        std::filesystem::path sensors = device_folder(gpu) / "hwmon/hwmon0";
        if (!std::filesystem::exists(device_folder(gpu), error))
            fail("expected " + machine().text("gpus") + " GPUs on the emulator, found " + std::to_string(gpu.index));
        std::filesystem::create_directories(sensors, error);
        if (error) fail("cannot create " + sensors.string() + ": " + error.message());
        write(gpu, "hwmon/hwmon0/name", "amdgpu\n");
        write(gpu, "hwmon/hwmon0/temp2_label", "junction\n");
        refresh_metrics_table(gpu);
        refresh_temperature(gpu);
        refresh_memory(gpu);
    }
}

void Sysfs::refresh_metrics_table(const Gpu& gpu) const { write(gpu, "gpu_metrics", metrics_table(gpu)); }

void Sysfs::refresh_temperature(const Gpu& gpu) const {
    if (std::optional<uint64_t> degrees = driver().read(gpu, "gpu.temperature"))
        write(gpu, "hwmon/hwmon0/temp2_input", std::to_string(*degrees * 1000) + "\n");
}

void Sysfs::refresh_memory(const Gpu& gpu) const {
    if (std::optional<uint64_t> megabytes = driver().read(gpu, "gpu.memory"))
        write(gpu, "mem_info_vram_used", std::to_string(*megabytes * 1'000'000) + "\n");
}

std::filesystem::path Sysfs::device_folder(const Gpu& gpu) const {
    return drm_folder_ / ("renderD" + std::to_string(FIRST_RENDER_NODE + gpu.index)) / "device";
}

// The file is overwritten in place, since ext4 flushes a truncated or replaced file to the disk at once.
void Sysfs::write(const Gpu& gpu, const std::string& name, const std::string& content) const {
    std::filesystem::path path = device_folder(gpu) / name;
    int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0 && errno == ENOENT) return;  // the emulator removes its folder at exit; AMD SMI reports that
    auto size = static_cast<ssize_t>(content.size());
    if (file < 0 || pwrite(file, content.data(), size, 0) != size || ftruncate(file, size) != 0)
        fail("cannot write " + path.string() + ": " + std::strerror(errno));
    close(file);
}

}  // namespace virtual_gpus

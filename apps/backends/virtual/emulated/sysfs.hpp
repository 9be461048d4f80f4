// Writes the sysfs files in which the amdgpu driver reports its readings, into the emulator's copy of /sys/class/drm.
#pragma once

#include <filesystem>
#include <string>

#include "../machine.hpp"

namespace virtual_gpus {

class Sysfs {
  public:
    // Creates every GPU's files. Each process has its own emulator, and so its own folder.
    Sysfs();

    void refresh_metrics_table(const Gpu& gpu) const;
    void refresh_temperature(const Gpu& gpu) const;
    void refresh_memory(const Gpu& gpu) const;

  private:
    std::filesystem::path device_folder(const Gpu& gpu) const;
    void write(const Gpu& gpu, const std::string& name, const std::string& content) const;

    const std::filesystem::path drm_folder_;
};

}  // namespace virtual_gpus

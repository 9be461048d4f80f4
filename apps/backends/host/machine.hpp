// The virtual GPUs that this process can see.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace host {

struct Device {
    std::string pci, architecture;
    int hive;  // GPUs in the same hive are joined by XGMI; 0 means no hive

    bool is_rdna() const { return architecture.rfind("gfx1", 0) == 0; }

    bool is_consumer_apu() const {
        for (const char* apu : {"gfx90c", "gfx1035", "gfx1036", "gfx1103", "gfx115"})
            if (architecture.rfind(apu, 0) == 0) return true;
        return false;
    }
};

inline std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts;
    for (size_t start = 0, end; start < text.size(); start = end + 1) {
        end = std::min(text.find(separator, start), text.size());
        parts.push_back(text.substr(start, end - start));
    }
    return parts;
}

inline std::vector<Device> installed_devices() {
    const char* text = std::getenv("HARNESS_HOST_DEVICES");
    if (!text) text = "0000:05:00.0,gfx942,1;0000:26:00.0,gfx942,1;0000:46:00.0,gfx942,1;0000:65:00.0,gfx942,1";
    std::vector<Device> devices;
    for (const std::string& entry : split(text, ';')) {
        char pci[32], architecture[32];
        int hive, length = 0;
        std::sscanf(entry.c_str(), "%31[0-9a-fA-F:.-],%31[0-9a-z],%d%n", pci, architecture, &hive, &length);
        if (length == 0 || entry[length]) {
            std::fprintf(stderr, "Error: HARNESS_HOST_DEVICES needs PCI,ARCH,HIVE, not '%s'\n", entry.c_str());
            std::exit(2);
        }
        // Dashes may replace colons, because rocprof-sys-run splits every variable at its colons and drops repeated
        // parts.
        std::replace(pci, pci + std::strlen(pci), '-', ':');
        devices.push_back({pci, architecture, hive});
    }
    return devices;
}

// Returns whether a list of PCI addresses includes this GPU. The list may have dashes instead of colons.
inline bool names(std::string list, const Device& device) {
    std::replace(list.begin(), list.end(), '-', ':');
    return list.find(device.pci) != std::string::npos;
}

enum class Mask { ROCR, HIP };

// Applies a *_VISIBLE_DEVICES mask, which filters and reorders the devices. The mask ends at an entry that is out of
// range. ROCr's mask also ends at a repeated entry, and HIP's at a space.
inline std::vector<Device> masked(const std::vector<Device>& devices, const char* mask, Mask kind) {
    if (!mask) return devices;
    std::vector<Device> visible;
    std::vector<bool> taken(devices.size());
    for (const std::string& entry : split(mask, ',')) {
        char* end;
        size_t index = std::strtoul(entry.c_str(), &end, 10);
        if (entry.empty() || *end || index >= devices.size()) break;
        if (kind == Mask::HIP ? entry.front() == ' ' : taken[index]) break;
        if (taken[index]) continue;
        taken[index] = true;
        visible.push_back(devices[index]);
    }
    return visible;
}

inline std::vector<Device> visible_devices() {
    const char* hip_mask = nullptr;
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"})
        if (const char* mask = std::getenv(name); mask && *mask) hip_mask = mask;
    return masked(masked(installed_devices(), std::getenv("ROCR_VISIBLE_DEVICES"), Mask::ROCR), hip_mask, Mask::HIP);
}

}  // namespace host

// Pairs GPUs with NICs by their positions in the PCI tree.
#pragma once

#include <climits>

#include "verbs.hpp"

namespace transfer_bench {

// Resolves a sysfs link. Returns an empty string if sysfs does not list the device.
inline std::string resolved(const std::string& link) {
    char path[PATH_MAX];
    return realpath(link.c_str(), path) ? std::string(path) + "/" : "";
}

inline int numa_node(const std::string& device) {
    int node = -1;
    if (FILE* file = device.empty() ? nullptr : std::fopen((device + "numa_node").c_str(), "r")) {
        if (std::fscanf(file, "%d", &node) != 1) node = -1;
        std::fclose(file);
    }
    return node;
}

// Ranks how near a GPU is to a NIC: first by the number of PCI bridges that they share, and then by NUMA node.
inline std::pair<int, bool> nearness(const Gpu& gpu, const Nic& nic) {
    std::string sysfs = nic.sysfs_path.substr(0, nic.sysfs_path.rfind("/class/"));
    std::string one = resolved(sysfs + "/bus/pci/devices/" + gpu.pci), other = resolved(nic.sysfs_path + "/device");
    auto parting = std::mismatch(one.begin(), one.end(), other.begin(), other.end()).first;
    return {static_cast<int>(std::count(one.begin(), parting, '/')), numa_node(one) == numa_node(other)};
}

// Pairs each GPU with its nearest NIC, and then each unused NIC with its nearest GPU, if there is one. A tie goes to
// the least used device, so that GPUs behind one switch get a NIC each.
inline std::vector<std::pair<const Gpu*, const Nic*>> match(const std::vector<const Gpu*>& gpus,
                                                            const std::vector<Nic>& nics) {
    std::vector<std::pair<const Gpu*, const Nic*>> matches;
    std::map<const void*, int> uses;
    auto is_better = [&](const Gpu* gpu, const Nic* nic, const Gpu* best_gpu, const Nic* best_nic) {
        return std::pair(nearness(*gpu, *nic), -uses[gpu] - uses[nic]) >
               std::pair(nearness(*best_gpu, *best_nic), -uses[best_gpu] - uses[best_nic]);
    };
    auto add = [&](const Gpu* gpu, const Nic* nic) {
        matches.emplace_back(gpu, nic);
        ++uses[gpu], ++uses[nic];
    };
    for (const Gpu* gpu : gpus) {
        const Nic* best = &nics.front();
        for (const Nic& nic : nics)
            if (is_better(gpu, &nic, gpu, best)) best = &nic;
        add(gpu, best);
    }
    for (const Nic& nic : nics) {
        if (uses[&nic]) continue;
        const Gpu* best = nullptr;
        for (const Gpu* gpu : gpus)
            if (!best || is_better(gpu, &nic, best, &nic)) best = gpu;
        add(best, &nic);
    }
    return matches;
}

}  // namespace transfer_bench

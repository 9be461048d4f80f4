// Finds how much RAM this process may still use. A job that pins more than its limit is killed without an error.
#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "../common/arguments.hpp"

namespace workload {

// Reads a number from a file. Returns `fallback` if the file is missing or holds the word "max".
inline size_t number_in(const std::string& path, size_t fallback) {
    size_t number = 0;
    return std::ifstream(path) >> number ? number : fallback;
}

inline size_t available_ram(const std::string& root) {
    std::ifstream file(root + "/proc/meminfo");
    size_t kibibytes = 0;
    for (std::string line; std::getline(file, line);) std::sscanf(line.c_str(), "MemAvailable: %zu", &kibibytes);
    return kibibytes * KiB;
}

// The limits of a control group's ancestors apply to it too.
inline size_t left_in_group(const std::string& mount, std::string group, const char* limit, const char* usage) {
    for (size_t left = SIZE_MAX;; group.erase(group.rfind('/'))) {
        size_t most = number_in(mount + group + "/" + limit, SIZE_MAX);
        left = std::min(left, most - std::min(most, number_in(mount + group + "/" + usage, 0)));
        if (group.find('/') == std::string::npos) return left;
    }
}

inline size_t left_in_control_groups(const std::string& root) {
    const std::string mount = root + "/sys/fs/cgroup", version_1 = ":memory:", version_2 = "0::";
    std::ifstream file(root + "/proc/self/cgroup");
    size_t left = SIZE_MAX;
    for (std::string line; std::getline(file, line);) {
        if (size_t at = line.find(version_1); at != std::string::npos) {
            left = std::min(left, left_in_group(mount + "/memory", line.substr(at + version_1.size()),
                                                "memory.limit_in_bytes", "memory.usage_in_bytes"));
        } else if (line.rfind(version_2, 0) == 0) {
            for (const char* limit : {"memory.max", "memory.high"})
                left = std::min(left, left_in_group(mount, line.substr(version_2.size()), limit, "memory.current"));
        }
    }
    return left;
}

inline size_t leading_number(const char* variable) {
    Value value = environment(variable);
    return value ? std::strtoull(value.text, nullptr, 10) : 0;
}

// Returns this rank's equal share of the RAM that is left on the node. `root` is the folder that holds proc and sys.
inline size_t host_memory_left(const std::string& root = "") {
    size_t left = std::min(available_ram(root), left_in_control_groups(root)), ranks = 1;
    // Slurm can enforce its limit without control groups.
    for (size_t mebibytes : {leading_number("SLURM_MEM_PER_NODE"),
                             leading_number("SLURM_MEM_PER_CPU") * leading_number("SLURM_CPUS_ON_NODE")})
        if (mebibytes) left = std::min(left, mebibytes * MiB);
    for (const char* variable :
         {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE"})
        ranks = std::max(ranks, leading_number(variable));
    return left / ranks;
}

}  // namespace workload

// The simulated machine, as harness/simulate/virtual_gpus.py describes it in the folder HARNESS_VIRTUAL_GPUS.
//
// Nothing in these libraries is ever destroyed, because the profiler calls them from its own destructors and keeps
// pointers to their strings.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace virtual_gpus {

[[noreturn]] void fail(const std::string& message);

// A file of "name value" lines, like those of KFD's topology.
class Properties {
  public:
    explicit Properties(const std::string& path);

    bool has(const std::string& name) const { return values_.count(name) != 0; }
    const std::string& text(const std::string& name) const;
    uint64_t number(const std::string& name) const { return std::stoull(text(name)); }

  private:
    std::string path_;
    std::map<std::string, std::string> values_;
};

// A card, or one partition of it.
struct Gpu : Properties {
    Gpu(const std::string& path, size_t index) : Properties(path), index(index), card(number("card")) {}

    size_t index;  // in AMD SMI's order
    size_t card;
};

struct Machine : Properties {
    explicit Machine(const std::string& folder);

    // Returns the GPU with this PCI address, or null for the host.
    const Gpu* gpu_at(const std::string& place) const;

    // The properties of one of KFD's nodes.
    Properties topology_of(uint64_t node) const;

    // HIP performs small copies and copies within one GPU with an internal kernel, and the others with a copy engine.
    bool copies_by_kernel(const Gpu* source, const Gpu* destination, size_t bytes) const {
        return source == destination || bytes <= number("largest_kernel_copy");
    }

    std::vector<Gpu> gpus;
};

const Machine& machine();

}  // namespace virtual_gpus

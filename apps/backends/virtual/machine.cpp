#include "machine.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "../host/observer.hpp"

namespace virtual_gpus {

void fail(const std::string& message) {
    std::fprintf(stderr, "Error: virtual GPUs: %s\n", message.c_str());
    std::_Exit(2);
}

Properties::Properties(const std::string& path) : path_(path) {
    std::ifstream file(path);
    if (!file) fail("cannot read " + path);
    for (std::string name, value; file >> name >> std::ws && std::getline(file, value);) values_[name] = value;
}

const std::string& Properties::text(const std::string& name) const {
    auto found = values_.find(name);
    if (found == values_.end()) fail(path_ + " has no " + name);
    return found->second;
}

Machine::Machine(const std::string& folder) : Properties(folder + "/machine") {
    for (size_t index = 0; index < number("gpus"); ++index)
        gpus.emplace_back(folder + "/gpu" + std::to_string(index), index);
}

const Gpu* Machine::gpu_at(const std::string& place) const {
    if (place == host::HOST_PLACE) return nullptr;
    for (const Gpu& gpu : gpus)
        if (gpu.text("pci") == place) return &gpu;
    fail("the machine that HARNESS_VIRTUAL_GPUS describes has no GPU " + place);
}

Properties Machine::topology_of(uint64_t node) const {
    return Properties(text("topology") + "/" + std::to_string(node) + "/properties");
}

const Machine& machine() {
    static const Machine* const described = [] {
        const char* folder = std::getenv("HARNESS_VIRTUAL_GPUS");
        if (!folder) fail("HARNESS_VIRTUAL_GPUS is not set");
        return new Machine(folder);
    }();
    return *described;
}

}  // namespace virtual_gpus

#include "agents.hpp"

#include <algorithm>

namespace virtual_gpus {
namespace {

// A handle of 0 means no agent.
rocprofiler_agent_id_t id_of_node(uint64_t node) { return {node + 1}; }

rocprofiler_agent_v0_t new_agent(rocprofiler_agent_type_t type, uint64_t node) {
    Properties topology = machine().topology_of(node);
    rocprofiler_agent_v0_t agent{};
    agent.size = sizeof agent;
    agent.id = id_of_node(node);
    agent.type = type;
    agent.node_id = node;
    agent.cpu_cores_count = topology.number("cpu_cores_count");
    agent.simd_count = topology.number("simd_count");
    agent.runtime_visibility = {1, 1, 1, 1, 0};
    agent.model_name = "";
    return agent;
}

rocprofiler_agent_v0_t cpu_agent() {
    rocprofiler_agent_v0_t agent = new_agent(ROCPROFILER_AGENT_TYPE_CPU, 0);
    agent.name = agent.product_name = "Simulated CPU";
    agent.vendor_name = "CPU";
    return agent;
}

rocprofiler_agent_v0_t gpu_agent(const Gpu& gpu) {
    rocprofiler_agent_v0_t agent = new_agent(ROCPROFILER_AGENT_TYPE_GPU, gpu.number("node"));
    Properties topology = machine().topology_of(agent.node_id);
    agent.wave_front_size = topology.number("wave_front_size");
    agent.gfx_target_version = topology.number("gfx_target_version");
    agent.vendor_id = topology.number("vendor_id");
    agent.device_id = topology.number("device_id");
    agent.location_id = topology.number("location_id");
    agent.domain = topology.number("domain");
    agent.drm_render_minor = topology.number("drm_render_minor");
    agent.hive_id = topology.number("hive_id");
    agent.name = machine().text("arch").c_str();
    agent.product_name = machine().text("product").c_str();
    agent.vendor_name = "AMD";
    return agent;
}

std::vector<rocprofiler_agent_v0_t> all_agents() {
    std::vector<rocprofiler_agent_v0_t> agents{cpu_agent()};
    for (const Gpu& gpu : machine().gpus) agents.push_back(gpu_agent(gpu));
    std::sort(agents.begin(), agents.end(), [](const auto& a, const auto& b) { return a.node_id < b.node_id; });
    for (size_t index = 1; index < agents.size(); ++index) {
        agents[index].logical_node_id = index;
        agents[index].logical_node_type_id = index - 1;
    }
    return agents;
}

}  // namespace

rocprofiler_agent_id_t agent_id(const Gpu* gpu) { return id_of_node(gpu ? gpu->number("node") : 0); }

}  // namespace virtual_gpus

rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
                                                        rocprofiler_query_available_agents_cb_t callback,
                                                        size_t agent_size, void* data) {
    if (version != ROCPROFILER_AGENT_INFO_VERSION_0) return ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT;
    if (agent_size > sizeof(rocprofiler_agent_v0_t)) return ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI;
    static const auto* const agents = new auto(virtual_gpus::all_agents());
    std::vector<const void*> pointers;
    for (const rocprofiler_agent_v0_t& agent : *agents) pointers.push_back(&agent);
    return callback(version, pointers.data(), pointers.size(), data);
}

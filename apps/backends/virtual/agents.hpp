// rocprofiler-sdk's agents: the CPU, then the GPUs in KFD's order, which need not be AMD SMI's.
#pragma once

#include <rocprofiler-sdk/agent.h>

#include "machine.hpp"

namespace virtual_gpus {

// Returns a GPU's agent id, or the CPU's if `gpu` is null.
rocprofiler_agent_id_t agent_id(const Gpu* gpu);

}  // namespace virtual_gpus

// rocprofiler-sdk's agents: the CPU, then the GPUs in KFD's order, which need not be AMD SMI's.
#pragma once

#include <rocprofiler-sdk/agent.h>

#include "machine.hpp"

namespace virtual_gpus {

// Null stands for the CPU.
rocprofiler_agent_id_t agent_id(const Gpu* gpu);

}  // namespace virtual_gpus

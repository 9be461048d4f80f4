// Code objects and kernel symbols. As in HIP, a GPU's code is loaded when it is first needed.
#pragma once

#include <rocprofiler-sdk/fwd.h>

#include <string>

#include "machine.hpp"

namespace virtual_gpus {

// Returns a kernel's id, which differs between GPUs. A new kernel is first announced to the tool.
rocprofiler_kernel_id_t kernel_id(const Gpu& gpu, const std::string& symbol);

}  // namespace virtual_gpus

// Code objects and kernel symbols. As in HIP, a GPU's code is loaded when it is first needed.
#pragma once

#include <rocprofiler-sdk/fwd.h>

#include <string>

#include "machine.hpp"

namespace virtual_gpus {

// Each GPU has an id of its own for a kernel. The tool is told of it before it is first returned.
rocprofiler_kernel_id_t kernel_id(const Gpu& gpu, const std::string& symbol);

}  // namespace virtual_gpus

// The names of rocprofiler-sdk's tracing kinds and operations.
#pragma once

#include <rocprofiler-sdk/fwd.h>

#include <string>

namespace virtual_gpus {

rocprofiler_tracing_operation_t hip_operation(const std::string& function);

}  // namespace virtual_gpus

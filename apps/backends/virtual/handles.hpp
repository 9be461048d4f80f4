// Each library has its own kind of AMD SMI handle, and so its own definition of this function.
#pragma once

#include <amd_smi/amdsmi.h>

#include "machine.hpp"

namespace virtual_gpus {

// Returns null if the handle does not refer to a GPU.
const Gpu* gpu_of(amdsmi_processor_handle handle);

}  // namespace virtual_gpus

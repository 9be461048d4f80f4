// Each library has its own kind of AMD SMI handle, and so its own definition of this function.
#pragma once

#include <amd_smi/amdsmi.h>

#include "machine.hpp"

namespace virtual_gpus {

// Null if the handle is not that of a GPU.
const Gpu* gpu_of(amdsmi_processor_handle handle);

}  // namespace virtual_gpus

// The tool's life: rocprofiler-sdk starts it when the program starts HIP, and not before.
#pragma once

namespace virtual_gpus {

// Configures and initializes the tool that the process has loaded, if any, and has it finalized at exit.
void start_tool();

}  // namespace virtual_gpus

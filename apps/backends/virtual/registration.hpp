// Starts and stops the tool. Like rocprofiler-sdk, it starts the tool only when the program makes its first HIP call.
#pragma once

namespace virtual_gpus {

// Configures and initializes the tool that the process has loaded, if any, and arranges to finalize it at exit.
void start_tool();

}  // namespace virtual_gpus

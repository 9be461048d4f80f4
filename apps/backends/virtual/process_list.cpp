// Implements AMD SMI's process list, from which profilers read SDMA usage. The list holds only this process.
//
// This is also used on the emulator, because the real function reads /sys/class/kfd/kfd/proc, which is not emulated.
#include <amd_smi/amdsmi.h>
#include <unistd.h>

#include "driver.hpp"
#include "handles.hpp"

// Older versions do not report SDMA time, so profilers do not ask them for the list.
#if AMDSMI_LIB_VERSION_MAJOR * 100 + AMDSMI_LIB_VERSION_MINOR >= 2603

amdsmi_status_t amdsmi_get_gpu_process_list(amdsmi_processor_handle handle, uint32_t* count, amdsmi_proc_info_t* list) {
    const virtual_gpus::Gpu* gpu = virtual_gpus::gpu_of(handle);
    if (!gpu || !gpu->has("idle.gpu.sdma")) return AMDSMI_STATUS_NOT_SUPPORTED;
    if (list && *count > 0) {
        list[0] = {};
        list[0].pid = getpid();
        list[0].sdma_usage = virtual_gpus::driver().copy_engine_microseconds(*gpu);
    }
    *count = 1;
    return AMDSMI_STATUS_SUCCESS;
}

#endif

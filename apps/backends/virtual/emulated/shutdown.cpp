// HIP shuts the HSA runtime down at exit, which unmaps the doorbells while a thread of rocjitsu 0.2.0 still polls them.
// That crash can come before the profiler has written its files. So the runtime stays up until the process ends.
#include <hsa/hsa.h>

hsa_status_t hsa_shut_down() { return HSA_STATUS_SUCCESS; }

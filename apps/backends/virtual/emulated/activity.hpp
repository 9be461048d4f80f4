// Tracks the kernels and copies that the program's HIP calls have queued, and passes them to the driver as load.
//
// The HIP calls do not show when queued work ends, so a GPU counts as busy until a wait for that work returns.
#pragma once

#include <hip/hip_runtime_api.h>

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "../driver.hpp"

namespace virtual_gpus {

// In this class, a null Gpu pointer means the host.
class Activity {
  public:
    Activity();

    void set_device(int device);

    void allocate(const void* address, size_t bytes);
    void release(const void* address);
    const Gpu* owner(const void* address);

    void create(hipStream_t stream);
    void record(hipEvent_t event, hipStream_t stream);

    void start_kernel(hipStream_t stream);
    void start_copy(hipStream_t stream, const Gpu* source, const Gpu* destination, size_t bytes);
    void count_copy(host::Interval when, const Gpu* source, const Gpu* destination, size_t bytes);

    void finish(hipStream_t stream);
    void finish(hipEvent_t event);
    void finish_device();

  private:
    // Each GPU has a null stream of its own.
    using Queue = std::pair<const Gpu*, hipStream_t>;

    struct Block {
        const Gpu* gpu;
        size_t bytes;
    };

    // Returns null if there is no such device.
    const Gpu* gpu(int device) const;

    // The caller of these three methods must hold the mutex.
    Queue queue_of(hipStream_t stream) const;
    void start(Queue queue, const Gpu* gpu, Load load);
    void finish(Queue queue);

    std::vector<const Gpu*> gpus_;  // by HIP's device number
    std::once_flag saves_at_exit_;
    std::mutex mutex_;  // guards the members below
    std::map<uintptr_t, Block> blocks_;
    std::map<hipStream_t, const Gpu*> streams_;
    std::map<hipEvent_t, Queue> events_;
    std::map<Queue, std::set<std::pair<const Gpu*, Load>>> unfinished_;
};

Activity& activity();

}  // namespace virtual_gpus

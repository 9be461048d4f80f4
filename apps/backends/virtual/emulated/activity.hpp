// What the program has given the GPUs to do, as far as its HIP calls show. It is passed on to the driver as load.
//
// Nothing tells when queued work ends, so a GPU counts as busy until a wait for that work returns.
#pragma once

#include <hip/hip_runtime_api.h>

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "../driver.hpp"

namespace virtual_gpus {

// Throughout, a null Gpu stands for the host.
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

    // Null if there is no such device.
    const Gpu* gpu(int device) const;

    // These three expect the mutex to be held.
    Queue queue_of(hipStream_t stream) const;
    void start(Queue queue, const Gpu* gpu, Load load);
    void finish(Queue queue);

    std::vector<const Gpu*> gpus_;  // by HIP's device number
    std::once_flag saves_at_exit_;
    std::mutex mutex_;  // guards the rest
    std::map<uintptr_t, Block> blocks_;
    std::map<hipStream_t, const Gpu*> streams_;
    std::map<hipEvent_t, Queue> events_;
    std::map<Queue, std::set<std::pair<const Gpu*, Load>>> unfinished_;
};

Activity& activity();

}  // namespace virtual_gpus

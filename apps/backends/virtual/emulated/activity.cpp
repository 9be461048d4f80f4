#include "activity.hpp"

#include <cstdlib>
#include <iterator>
#include <utility>

#include "../../host/machine.hpp"

namespace virtual_gpus {
namespace {

thread_local int current_device = 0;

const char* place_of(const Gpu* gpu) { return gpu ? gpu->text("pci").c_str() : host::HOST_PLACE; }

}  // namespace

Activity::Activity() {
    for (const host::Device& device : host::visible_devices()) gpus_.push_back(machine().gpu_at(device.pci));
}

const Gpu* Activity::gpu(int device) const {
    return static_cast<size_t>(device) < gpus_.size() ? gpus_[device] : nullptr;
}

void Activity::set_device(int device) {
    if (!gpu(device))
        fail("HIP has a device " + std::to_string(device) + ", but HARNESS_HOST_DEVICES and the masks give only " +
             std::to_string(gpus_.size()));
    current_device = device;
}

void Activity::allocate(const void* address, size_t bytes) {
    const Gpu* current = gpu(current_device);
    if (!address || !current) return;
    std::lock_guard<std::mutex> lock(mutex_);
    blocks_[reinterpret_cast<uintptr_t>(address)] = {current, bytes};
    driver().use_memory(*current, bytes);
}

void Activity::release(const void* address) {
    std::lock_guard<std::mutex> lock(mutex_);
    if (auto block = blocks_.extract(reinterpret_cast<uintptr_t>(address)))
        driver().use_memory(*block.mapped().gpu, -1.0 * block.mapped().bytes);
}

const Gpu* Activity::owner(const void* address) {
    auto wanted = reinterpret_cast<uintptr_t>(address);
    std::lock_guard<std::mutex> lock(mutex_);
    auto next = blocks_.upper_bound(wanted);
    if (next == blocks_.begin()) return nullptr;
    const auto& [start, block] = *std::prev(next);
    return wanted - start < block.bytes ? block.gpu : nullptr;
}

void Activity::create(hipStream_t stream) {
    std::lock_guard<std::mutex> lock(mutex_);
    streams_[stream] = gpu(current_device);
}

void Activity::record(hipEvent_t event, hipStream_t stream) {
    std::lock_guard<std::mutex> lock(mutex_);
    events_[event] = queue_of(stream);
}

void Activity::start_kernel(hipStream_t stream) {
    std::lock_guard<std::mutex> lock(mutex_);
    Queue queue = queue_of(stream);
    start(queue, queue.first, Load::KERNEL);
}

void Activity::start_copy(hipStream_t stream, const Gpu* source, const Gpu* destination, size_t bytes) {
    if (!source && !destination) return;
    bool by_kernel = machine().copies_by_kernel(source, destination, bytes);
    std::lock_guard<std::mutex> lock(mutex_);
    Queue queue = queue_of(stream);
    if (by_kernel) start(queue, queue.first, Load::KERNEL);
    for (const Gpu* end : {source, destination}) {
        start(queue, end, Load::TRAFFIC);
        if (!by_kernel) start(queue, end, Load::COPY_ENGINE);
    }
}

void Activity::count_copy(host::Interval when, const Gpu* source, const Gpu* destination, size_t bytes) {
    // Exit handlers run in reverse order, so this one runs before HIP's and the emulator's, which can crash.
    std::call_once(saves_at_exit_, [] { std::atexit([] { driver().save(); }); });
    driver().move({when, place_of(source), place_of(destination), bytes});
}

void Activity::finish(hipStream_t stream) {
    std::lock_guard<std::mutex> lock(mutex_);
    finish(queue_of(stream));
}

void Activity::finish(hipEvent_t event) {
    std::lock_guard<std::mutex> lock(mutex_);
    if (auto recorded = events_.extract(event)) finish(recorded.mapped());
}

void Activity::finish_device() {
    std::lock_guard<std::mutex> lock(mutex_);
    for (const auto& entry : unfinished_)
        if (entry.first.first == gpu(current_device)) finish(entry.first);
}

Activity::Queue Activity::queue_of(hipStream_t stream) const {
    auto created = streams_.find(stream);
    return {created == streams_.end() ? gpu(current_device) : created->second, stream};
}

void Activity::start(Queue queue, const Gpu* gpu, Load load) {
    if (gpu && unfinished_[queue].insert({gpu, load}).second) driver().start(*gpu, load);
}

void Activity::finish(Queue queue) {
    for (const auto& [gpu, load] : std::exchange(unfinished_[queue], {})) driver().stop(*gpu, load);
}

Activity& activity() {
    static Activity* const only = new Activity;
    return *only;
}

}  // namespace virtual_gpus

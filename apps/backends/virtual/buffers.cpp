#include "buffers.hpp"

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "../host/observer.hpp"
#include "machine.hpp"

namespace virtual_gpus {
namespace {

// These hooks run around the start of each callback thread, so that the tool does not mistake it for a program thread.
struct {
    rocprofiler_internal_thread_library_cb_t before, after;
    void* data;
} thread_hooks;

class CallbackThread {
  public:
    CallbackThread() {
        if (thread_hooks.before) thread_hooks.before(ROCPROFILER_LIBRARY, thread_hooks.data);
        std::thread([this] { work(); }).detach();
        if (thread_hooks.after) thread_hooks.after(ROCPROFILER_LIBRARY, thread_hooks.data);
    }

    void submit(std::function<void()> task) {
        std::lock_guard<std::mutex> lock(mutex_);
        tasks_.push_back(std::move(task));
        changed_.notify_all();
    }

    void wait() {
        if (getpid() != process_) return;  // a forked child has no such thread
        std::unique_lock<std::mutex> lock(mutex_);
        changed_.wait(lock, [&] { return tasks_.empty(); });
    }

  private:
    void work() {
        std::unique_lock<std::mutex> lock(mutex_);
        while (true) {
            changed_.wait(lock, [&] { return !tasks_.empty(); });
            std::function<void()> task = std::move(tasks_.front());
            lock.unlock();
            task();
            lock.lock();
            tasks_.pop_front();
            changed_.notify_all();
        }
    }

    const pid_t process_ = getpid();
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::function<void()>> tasks_;  // the first task is the one that is running
};

// A buffer grows as needed, so no record is ever dropped.
class Buffer {
  public:
    using Deliver = std::function<void(rocprofiler_record_header_t**, size_t)>;

    Buffer(size_t watermark, Deliver deliver) : watermark_(watermark), deliver_(std::move(deliver)) {}

    void assign(CallbackThread& thread) { thread_ = &thread; }

    void add(Record record) {
        std::lock_guard<std::mutex> lock(mutex_);
        bytes_ += record.bytes;
        records_.push_back(std::move(record));
        if (bytes_ >= watermark_) hand_over();
    }

    void flush() {
        std::unique_lock<std::mutex> lock(mutex_);
        if (!records_.empty()) hand_over();
        CallbackThread* thread = thread_;
        lock.unlock();
        if (thread) thread->wait();
    }

  private:
    void hand_over() {
        if (!thread_) thread_ = new CallbackThread;
        thread_->submit([this, batch = std::exchange(records_, {})] { deliver(batch); });
        bytes_ = 0;
    }

    void deliver(const std::vector<Record>& batch) const {
        std::vector<rocprofiler_record_header_t> headers(batch.size());
        std::vector<rocprofiler_record_header_t*> pointers;
        for (size_t index = 0; index < batch.size(); ++index) {
            host::wait_until(batch[index].end);
            headers[index].category = ROCPROFILER_BUFFER_CATEGORY_TRACING;
            headers[index].kind = batch[index].kind;
            headers[index].payload = batch[index].payload.get();
            pointers.push_back(&headers[index]);
        }
        deliver_(pointers.data(), pointers.size());
    }

    const size_t watermark_;
    const Deliver deliver_;
    CallbackThread* thread_ = nullptr;
    std::mutex mutex_;
    std::vector<Record> records_;
    size_t bytes_ = 0;
};

// A handle is a position in one of these lists, counted from 1. The lists grow only while the tool starts.
template <class Item>
std::deque<Item>& all() {
    static auto* const items = new std::deque<Item>;
    return *items;
}

template <class Item>
Item* by_handle(uint64_t handle) {
    return handle != 0 && handle <= all<Item>().size() ? &all<Item>()[handle - 1] : nullptr;
}

}  // namespace

void add_to_buffer(rocprofiler_buffer_id_t id, Record record) {
    Buffer* buffer = by_handle<Buffer>(id.handle);
    if (!buffer) fail("the profiler traces into a buffer that it did not create");
    buffer->add(std::move(record));
}

}  // namespace virtual_gpus

using namespace virtual_gpus;

rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t context, size_t, size_t watermark,
                                               rocprofiler_buffer_policy_t, rocprofiler_buffer_tracing_cb_t callback,
                                               void* data, rocprofiler_buffer_id_t* id) {
    rocprofiler_buffer_id_t buffer{all<Buffer>().size() + 1};
    all<Buffer>().emplace_back(watermark, [=](rocprofiler_record_header_t** headers, size_t count) {
        callback(context, buffer, headers, count, data, 0);
    });
    *id = buffer;
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t id) {
    Buffer* buffer = by_handle<Buffer>(id.handle);
    if (!buffer) return ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND;
    buffer->flush();
    return ROCPROFILER_STATUS_SUCCESS;
}

// The tool has already stopped its contexts, so it is enough to deliver the pending records.
rocprofiler_status_t rocprofiler_destroy_buffer(rocprofiler_buffer_id_t id) { return rocprofiler_flush_buffer(id); }

rocprofiler_status_t rocprofiler_at_internal_thread_create(rocprofiler_internal_thread_library_cb_t before,
                                                           rocprofiler_internal_thread_library_cb_t after,
                                                           int libraries, void* data) {
    if (libraries & ROCPROFILER_LIBRARY) thread_hooks = {before, after, data};
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_create_callback_thread(rocprofiler_callback_thread_t* id) {
    all<CallbackThread>().emplace_back();
    id->handle = all<CallbackThread>().size();
    return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_assign_callback_thread(rocprofiler_buffer_id_t buffer_id,
                                                        rocprofiler_callback_thread_t thread_id) {
    Buffer* buffer = by_handle<Buffer>(buffer_id.handle);
    CallbackThread* thread = by_handle<CallbackThread>(thread_id.handle);
    if (!buffer) return ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND;
    if (!thread) return ROCPROFILER_STATUS_ERROR_THREAD_NOT_FOUND;
    buffer->assign(*thread);
    return ROCPROFILER_STATUS_SUCCESS;
}

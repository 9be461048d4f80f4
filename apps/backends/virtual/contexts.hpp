// Implements rocprofiler-sdk's contexts, which hold the events that the tool has subscribed to. The tool subscribes
// only while it starts, so no lock is needed.
#pragma once

#include <rocprofiler-sdk/rocprofiler.h>

#include <atomic>
#include <deque>
#include <map>
#include <set>
#include <vector>

namespace virtual_gpus {

// An empty filter lets everything through.
struct Filter : std::set<int> {
    using set::set;
    bool lets_through(int value) const { return empty() || count(value) != 0; }
};

struct Context {
    struct CallbackService {
        Filter operations;
        rocprofiler_callback_tracing_cb_t callback;
        void* data;
    };
    struct BufferService {
        Filter operations;
        rocprofiler_buffer_id_t buffer;
    };
    struct ExternalIdService {
        Filter kinds;
        rocprofiler_external_correlation_id_request_cb_t callback;
        void* data;
    };

    rocprofiler_context_id_t id{};
    std::atomic<bool> active{false};
    std::map<rocprofiler_callback_tracing_kind_t, CallbackService> callbacks;
    std::map<rocprofiler_buffer_tracing_kind_t, BufferService> buffers;
    ExternalIdService external_ids{};
};

std::deque<Context>& contexts();

rocprofiler_thread_id_t thread_id();

// The callbacks for one operation. A context that got the start callback also gets the end one, even if it has stopped.
class Callbacks {
  public:
    Callbacks() = default;
    Callbacks(rocprofiler_callback_tracing_kind_t kind, rocprofiler_tracing_operation_t operation,
              uint64_t correlation_id = 0);

    void call(rocprofiler_callback_phase_t phase, void* payload);

  private:
    struct Listener {
        rocprofiler_context_id_t context;
        const Context::CallbackService* service;
        rocprofiler_user_data_t kept_between_phases;
    };

    rocprofiler_callback_tracing_record_t record_{};
    std::vector<Listener> listeners_;
};

}  // namespace virtual_gpus

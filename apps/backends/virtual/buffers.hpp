// rocprofiler-sdk's buffers, which hand records to the tool in batches, on threads of their own.
#pragma once

#include <rocprofiler-sdk/rocprofiler.h>

#include <memory>

namespace virtual_gpus {

struct Record {
    rocprofiler_buffer_tracing_kind_t kind;
    std::shared_ptr<void> payload;
    size_t bytes;
    rocprofiler_timestamp_t end;  // it is not handed over before the work has ended
};

void add_to_buffer(rocprofiler_buffer_id_t buffer, Record record);

}  // namespace virtual_gpus

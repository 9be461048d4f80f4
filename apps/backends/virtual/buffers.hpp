// Implements rocprofiler-sdk's buffers, which deliver records to the tool in batches, on separate threads.
#pragma once

#include <rocprofiler-sdk/rocprofiler.h>

#include <memory>

namespace virtual_gpus {

struct Record {
    rocprofiler_buffer_tracing_kind_t kind;
    std::shared_ptr<void> payload;
    size_t bytes;
    rocprofiler_timestamp_t end;  // the record is not delivered before this time
};

void add_to_buffer(rocprofiler_buffer_id_t buffer, Record record);

}  // namespace virtual_gpus

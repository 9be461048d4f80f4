// Lists each kernel and copy that CUPTI records, in the file that WITNESS_LOG names. CUDA loads it into any program
// through CUDA_INJECTION64_PATH, so it shares no code with the ledger.
#include <cupti.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                \
    if (int status = (call)) {                                     \
        std::fprintf(stderr, "%s gave error %d\n", #call, status); \
        std::_Exit(1);                                             \
    }

namespace {

FILE* log_file;

const char* direction(uint8_t kind) {
    switch (kind) {
        case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: return "H2D";
        case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: return "D2D";
        case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: return "D2H";
        default: return "other";
    }
}

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
    *bytes = 8 << 20;
    *buffer = static_cast<uint8_t*>(std::calloc(*bytes, 1));
    *most_records = 0;
}

void CUPTIAPI read_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
    CUpti_Activity* record = nullptr;
    while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
            std::fprintf(log_file, "kernel %s\n", reinterpret_cast<CUpti_ActivityKernel10*>(record)->name);
        } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
            auto* copy = reinterpret_cast<CUpti_ActivityMemcpy6*>(record);
            std::fprintf(log_file, "copy %s %lu\n", direction(copy->copyKind), copy->bytes);
        }
    }
    std::free(buffer);
}

void finish() {
    CHECK(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    size_t dropped_records = 0;
    CHECK(cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped_records));
    CHECK(dropped_records);
}

}  // namespace

extern "C" int InitializeInjection() {
    const char* path = std::getenv("WITNESS_LOG");
    log_file = path ? std::fopen(path, "w") : nullptr;
    CHECK(!log_file);
    CHECK(cuptiActivityRegisterCallbacks(give_buffer, read_buffer));
    CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY));
    std::atexit(finish);
    return 1;
}

// The names come from the labels of the enums in ROCm's headers, so they are those of the ROCm in use.
#include "names.hpp"

#include <rocprofiler-sdk/rocprofiler.h>

#include <map>
#include <rocprofiler-sdk/cxx/enum_string.hpp>

#include "machine.hpp"

namespace virtual_gpus {
namespace {

using Names = std::map<int, std::string>;

template <class Enum, size_t Value>
void add_name(Names& names, const std::string& prefix_end) {
    using Label = rocprofiler::sdk::details::rocprofiler_enum_label<Enum, Value>;
    if constexpr (Label::supported) {
        std::string label = Label::name;
        names[Value] = label.substr(label.find(prefix_end) + prefix_end.size());
    }
}

template <class Enum, size_t... Values>
Names names_after(const std::string& prefix_end, std::index_sequence<Values...>) {
    Names names;
    (add_name<Enum, Values>(names, prefix_end), ...);
    return names;
}

// Returns each label's text after `prefix_end`. The header's own get_enum_label() takes far longer to compile.
template <class Enum>
Names names_after(const std::string& prefix_end) {
    using Info = rocprofiler::sdk::details::rocprofiler_enum_info<Enum>;
    return names_after<Enum>(prefix_end, std::make_index_sequence<Info::end>{});
}

const Names& callback_kinds() {
    static const Names* const names = new Names(names_after<rocprofiler_callback_tracing_kind_t>("_TRACING_"));
    return *names;
}

const Names& buffer_kinds() {
    static const Names* const names = new Names(names_after<rocprofiler_buffer_tracing_kind_t>("_TRACING_"));
    return *names;
}

// Kinds that never occur on a virtual GPU are here too, because the profiler aborts on a domain with no operations.
const Names& operations_of(const Names& kinds, int kind) {
    static const auto* const by_kind = new std::map<std::string, Names>{
        {"HSA_CORE_API", names_after<rocprofiler_hsa_core_api_id_t>("_ID_")},
        {"HSA_AMD_EXT_API", names_after<rocprofiler_hsa_amd_ext_api_id_t>("_ID_")},
        {"HSA_IMAGE_EXT_API", names_after<rocprofiler_hsa_image_ext_api_id_t>("_ID_")},
        {"HSA_FINALIZE_EXT_API", names_after<rocprofiler_hsa_finalize_ext_api_id_t>("_ID_")},
        {"HIP_RUNTIME_API", names_after<rocprofiler_hip_runtime_api_id_t>("_ID_")},
        {"HIP_COMPILER_API", names_after<rocprofiler_hip_compiler_api_id_t>("_ID_")},
        {"MARKER_CORE_API", names_after<rocprofiler_marker_core_api_id_t>("_ID_")},
        {"MARKER_CONTROL_API", names_after<rocprofiler_marker_control_api_id_t>("_ID_")},
        {"MARKER_NAME_API", names_after<rocprofiler_marker_name_api_id_t>("_ID_")},
        {"RCCL_API", names_after<rocprofiler_rccl_api_id_t>("_ID_")},
        {"OMPT", names_after<rocprofiler_ompt_operation_t>("_ID_")},
        {"ROCDECODE_API", names_after<rocprofiler_rocdecode_api_id_t>("_ID_")},
        {"ROCJPEG_API", names_after<rocprofiler_rocjpeg_api_id_t>("_ID_")},
        {"CODE_OBJECT", names_after<rocprofiler_code_object_operation_t>("ROCPROFILER_")},
        {"KERNEL_DISPATCH", names_after<rocprofiler_kernel_dispatch_operation_t>("ROCPROFILER_")},
        {"MEMORY_COPY", names_after<rocprofiler_memory_copy_operation_t>("ROCPROFILER_")},
        {"MEMORY_ALLOCATION", names_after<rocprofiler_memory_allocation_operation_t>("ROCPROFILER_")},
        {"SCRATCH_MEMORY", names_after<rocprofiler_scratch_memory_operation_t>("ROCPROFILER_")},
        {"NONE", {}},
    };
    auto name = kinds.find(kind);
    return by_kind->at(name != kinds.end() && by_kind->count(name->second) ? name->second : "NONE");
}

rocprofiler_status_t query_name(const Names& names, int value, const char** name, uint64_t* length,
                                rocprofiler_status_t not_found) {
    auto found = names.find(value);
    if (found == names.end()) return not_found;
    if (name) *name = found->second.c_str();
    if (length) *length = found->second.size();
    return ROCPROFILER_STATUS_SUCCESS;
}

// Calls `visit` for each value, until it returns something other than 0.
template <class Visit>
rocprofiler_status_t iterate(const Names& names, Visit visit) {
    for (const auto& entry : names)
        if (visit(entry.first) != 0) break;
    return ROCPROFILER_STATUS_SUCCESS;
}

}  // namespace

rocprofiler_tracing_operation_t hip_operation(const std::string& function) {
    static const auto* const operations = [] {
        auto* by_name = new std::map<std::string, int>;
        for (const auto& [value, name] : operations_of(callback_kinds(), ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API))
            by_name->emplace(name, value);
        return by_name;
    }();
    auto found = operations->find(function);
    if (found == operations->end()) fail("rocprofiler-sdk's headers do not list the HIP function " + function);
    return found->second;
}

}  // namespace virtual_gpus

using namespace virtual_gpus;

const char* rocprofiler_get_status_string(rocprofiler_status_t status) {
    static const Names* const names = new Names(names_after<rocprofiler_status_t>("_STATUS_"));
    return names->count(status) ? names->at(status).c_str() : "unknown status";
}

rocprofiler_status_t rocprofiler_query_callback_tracing_kind_name(rocprofiler_callback_tracing_kind_t kind,
                                                                  const char** name, uint64_t* length) {
    return query_name(callback_kinds(), kind, name, length, ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND);
}

rocprofiler_status_t rocprofiler_query_buffer_tracing_kind_name(rocprofiler_buffer_tracing_kind_t kind,
                                                                const char** name, uint64_t* length) {
    return query_name(buffer_kinds(), kind, name, length, ROCPROFILER_STATUS_ERROR_KIND_NOT_FOUND);
}

rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t kind,
                                                                            rocprofiler_tracing_operation_t operation,
                                                                            const char** name, uint64_t* length) {
    const Names& operations = operations_of(callback_kinds(), kind);
    return query_name(operations, operation, name, length, ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND);
}

rocprofiler_status_t rocprofiler_query_buffer_tracing_kind_operation_name(rocprofiler_buffer_tracing_kind_t kind,
                                                                          rocprofiler_tracing_operation_t operation,
                                                                          const char** name, uint64_t* length) {
    const Names& operations = operations_of(buffer_kinds(), kind);
    return query_name(operations, operation, name, length, ROCPROFILER_STATUS_ERROR_OPERATION_NOT_FOUND);
}

rocprofiler_status_t rocprofiler_iterate_callback_tracing_kinds(rocprofiler_callback_tracing_kind_cb_t callback,
                                                                void* data) {
    return iterate(callback_kinds(),
                   [&](int kind) { return callback(static_cast<rocprofiler_callback_tracing_kind_t>(kind), data); });
}

rocprofiler_status_t rocprofiler_iterate_buffer_tracing_kinds(rocprofiler_buffer_tracing_kind_cb_t callback,
                                                              void* data) {
    return iterate(buffer_kinds(),
                   [&](int kind) { return callback(static_cast<rocprofiler_buffer_tracing_kind_t>(kind), data); });
}

rocprofiler_status_t rocprofiler_iterate_callback_tracing_kind_operations(
    rocprofiler_callback_tracing_kind_t kind, rocprofiler_callback_tracing_kind_operation_cb_t callback, void* data) {
    return iterate(operations_of(callback_kinds(), kind),
                   [&](int operation) { return callback(kind, operation, data); });
}

rocprofiler_status_t rocprofiler_iterate_buffer_tracing_kind_operations(
    rocprofiler_buffer_tracing_kind_t kind, rocprofiler_buffer_tracing_kind_operation_cb_t callback, void* data) {
    return iterate(operations_of(buffer_kinds(), kind), [&](int operation) { return callback(kind, operation, data); });
}

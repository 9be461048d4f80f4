#include "code_objects.hpp"

#include <filesystem>
#include <map>
#include <mutex>

#include "agents.hpp"
#include "contexts.hpp"

namespace virtual_gpus {
namespace {

class CodeObjects {
  public:
    rocprofiler_kernel_id_t kernel_id(const Gpu& gpu, const std::string& symbol) {
        std::lock_guard<std::mutex> lock(mutex_);
        auto [kernel, is_new] = kernels_.try_emplace({gpu.index, symbol}, kernels_.size() + 1);
        if (is_new) {
            rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t data{};
            data.size = sizeof data;
            data.kernel_id = kernel->second;
            data.code_object_id = code_object_id(gpu);
            data.kernel_name = kernel->first.second.c_str();
            announce(ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, &data);
        }
        return kernel->second;
    }

  private:
    static void announce(rocprofiler_code_object_operation_t operation, void* data) {
        Callbacks(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, operation).call(ROCPROFILER_CALLBACK_PHASE_LOAD, data);
    }

    uint64_t code_object_id(const Gpu& gpu) {
        auto [code_object, is_new] = code_objects_.try_emplace(gpu.index, code_objects_.size() + 1);
        if (is_new) {
            rocprofiler_callback_tracing_code_object_load_data_t data{};
            data.size = sizeof data;
            data.code_object_id = code_object->second;
            data.agent_id = agent_id(&gpu);
            data.uri = uri_.c_str();
            data.storage_type = ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY;
            announce(ROCPROFILER_CODE_OBJECT_LOAD, &data);
        }
        return code_object->second;
    }

    const std::string uri_ = "file://" + std::filesystem::read_symlink("/proc/self/exe").string();
    std::mutex mutex_;
    std::map<size_t, uint64_t> code_objects_;  // by GPU
    std::map<std::pair<size_t, std::string>, rocprofiler_kernel_id_t> kernels_;
};

}  // namespace

rocprofiler_kernel_id_t kernel_id(const Gpu& gpu, const std::string& symbol) {
    static CodeObjects* const code_objects = new CodeObjects;
    return code_objects->kernel_id(gpu, symbol);
}

}  // namespace virtual_gpus

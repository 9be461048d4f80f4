// Reports each HIP call and its arguments to the observers.
#pragma once

#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <typeinfo>

#include "call_log.hpp"
#include "observer.hpp"

namespace host {

// The list is never destroyed, because the program's own destructors may still call HIP.
inline const std::vector<Observer*>& observers() {
    static const auto* const all = [] {
        auto* found = new std::vector<Observer*>;
        if (const char* path = std::getenv("HARNESS_HOST_CALLS"); path && *path) found->push_back(new CallLog(path));
        if (void* preloaded = dlsym(RTLD_DEFAULT, "harness_host_observer"))
            found->push_back(reinterpret_cast<decltype(&harness_host_observer)>(preloaded)());
        return found;
    }();
    return *all;
}

// Values are formatted as rocprofiler-sdk formats them. A pointer to a number or a handle shows the value it points to.
inline std::string spell(const void* pointer) {
    char text[32];
    std::snprintf(text, sizeof text, "%p", pointer);
    return text;
}

inline std::string spell(dim3 size) {
    return "{z=" + std::to_string(size.z) + ", y=" + std::to_string(size.y) + ", x=" + std::to_string(size.x) + "}";
}

inline std::string spell(hipMemcpyKind kind) {
    if (kind == hipMemcpyHostToDevice) return "HostToDevice";
    return kind == hipMemcpyDeviceToHost ? "DeviceToHost" : "DeviceToDevice";
}

inline std::string spell(int number) { return std::to_string(number); }
inline std::string spell(unsigned number) { return std::to_string(number); }
inline std::string spell(size_t number) { return std::to_string(number); }
inline std::string spell(int* result) { return spell(*result); }
inline std::string spell(unsigned* result) { return spell(*result); }
inline std::string spell(size_t* result) { return spell(*result); }
inline std::string spell(float* result) { return std::to_string(*result); }
inline std::string spell(hipStream_t* result) { return spell(*result); }
inline std::string spell(hipEvent_t* result) { return spell(*result); }
inline std::string spell(hipGraph_t* result) { return spell(*result); }
inline std::string spell(hipGraphExec_t* result) { return spell(*result); }

// `value` must outlive the call.
template <class Type>
Argument argument(const char* name, Type& value) {
    auto format = [](const void* address) { return spell(*static_cast<const Type*>(address)); };
    return {name, typeid(Type).name(), &value, format};
}

// Traces a HIP call from this object's construction to its destruction.
class TracedCall {
  public:
    TracedCall(const char* name, std::initializer_list<Argument> arguments) : call_{name, arguments, 0} {
        for (Observer* observer : observers()) observer->enter(call_);
        call_.start = now();
    }

    ~TracedCall() {
        for (Observer* observer : observers()) observer->leave(call_);
    }

    Interval so_far() const { return {call_.start, std::max(now(), call_.start + 1)}; }

  private:
    Call call_;
};

}  // namespace host

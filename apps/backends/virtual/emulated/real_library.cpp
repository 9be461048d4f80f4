#include "real_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string>

#include "../machine.hpp"

namespace virtual_gpus {
namespace {

// Returns a library's path, or an empty string if the process has not loaded it.
std::string loaded_path(const std::string& library) {
    struct Search {
        std::string wanted, found;
    } search{"/" + library, ""};
    auto visit = [](dl_phdr_info* object, size_t, void* data) -> int {
        auto& search = *static_cast<Search*>(data);
        if (std::string path = object->dlpi_name; path.find(search.wanted) != std::string::npos) search.found = path;
        return !search.found.empty();
    };
    dl_iterate_phdr(visit, &search);
    return search.found;
}

}  // namespace

// RTLD_NEXT would miss a library that was opened with RTLD_LOCAL, as Python opens its extensions.
void* find_function(const char* library, const char* name) {
    std::string path = loaded_path(library);
    void* handle = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    void* function = handle ? dlsym(handle, name) : nullptr;
    if (!function) fail(std::string("the program called ") + name + ", but has loaded no " + library + " that has it");
    return function;
}

}  // namespace virtual_gpus

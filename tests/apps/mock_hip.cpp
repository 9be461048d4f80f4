// The C functions that hip-python.py reaches, with no GPU: they show what hip-python really passes down.
#include <cstdio>
#include <cstdlib>
#include <cstring>

static const char CODE[] = "code object";
static int handle;

static int called(const char* name) {
    std::printf("mock: %s\n", name);
    return std::fflush(stdout);
}

// clang-format off
extern "C" {
int hipGetDeviceCount(int* count) { *count = 2; return called(__func__); }
int hipSetDevice(int) { return called(__func__); }
int hipDeviceGetPCIBusId(char* text, int room, int device) { std::snprintf(text, room, "0000:C%d:00.0", device); return called(__func__); }
int hipMalloc(void** memory, size_t bytes) { *memory = std::malloc(bytes); return called(__func__); }
int hipFree(void* memory) { std::free(memory); return called(__func__); }
int hipMemcpy(void* to, const void* from, size_t bytes, int) { std::memcpy(to, from, bytes); return called(__func__); }
int hipModuleLoadData(void** module, const char* code) { *module = &handle; return std::strcmp(code, CODE) ? 1 : called(__func__); }
int hipModuleGetFunction(void** function, void*, const char*) { *function = &handle; return called(__func__); }
int hipModuleUnload(void*) { return called(__func__); }

int hiprtcCreateProgram(void** program, const char*, const char*, int, char**, char**) { *program = &handle; return 0; }
int hiprtcCompileProgram(void*, int, char**) { return std::getenv("MOCK_COMPILE_ERROR") ? 6 : 0; }
int hiprtcGetProgramLogSize(void*, size_t* bytes) { *bytes = 9; return 0; }
int hiprtcGetProgramLog(void*, char* log) { std::strcpy(log, "the log."); return 0; }
int hiprtcGetCodeSize(void*, size_t* bytes) { *bytes = sizeof CODE; return 0; }
int hiprtcGetCode(void*, char* code) { std::strcpy(code, CODE); return 0; }
int hiprtcDestroyProgram(void** program) { return *program != &handle; }
// clang-format on

int hipModuleLaunchKernel(void*, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned,
                          void*, void**, void** extra) {
    struct Arguments {
        unsigned *words, count, addend;
    } given = *static_cast<Arguments*>(extra[1]);
    for (unsigned index = std::getenv("MOCK_WRONG_RESULT") ? 1 : 0; index < blocks * threads && index < given.count;
         ++index)
        given.words[index] = given.words[index] * 3 + given.addend;
    return called(__func__);
}
}

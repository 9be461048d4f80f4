// Prints each range that is pushed or popped.
#include <cstdio>

extern "C" int roctxRangePushA(const char* name) { return std::printf("push %s\n", name); }
extern "C" int roctxRangePop() { return std::puts("pop"); }

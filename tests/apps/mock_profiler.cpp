// Claims SIGINT before main(), as rocprof-sys does.
#include <unistd.h>

#include <csignal>

__attribute__((constructor)) static void claim() {
    std::signal(SIGINT, [](int) { _exit(42); });
}

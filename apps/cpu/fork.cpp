// Starts one child that continues after fork, and one that calls exec. Each process keeps its own ledger.
#include <sys/wait.h>

#include "ledger_writer.hpp"

using namespace cpu;

void work(const char* name, int count) {
    for (int number = 0; number < count; ++number) region(name, [] { spin(MILLISECOND); });
}

int as_child(const char* name, int count) {
    forget_threads();
    LedgerWriter ledger("fork", true);
    work(name, count);
    return ledger.close();
}

bool succeeded(pid_t child) {
    int status = 1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return status == 0;
}

int main(int count, char** arguments) {
    if (count > 1) return as_child("after_exec", 7);
    LedgerWriter ledger("fork");
    work("before_fork", 10);

    std::fflush(nullptr);
    pid_t plain = fork();
    if (plain == 0) std::exit(as_child("after_fork", 5));
    bool verified = succeeded(plain);

    pid_t replaced = fork();
    if (replaced == 0) {
        execl("/proc/self/exe", arguments[0], "child", nullptr);
        std::_Exit(1);
    }
    verified &= succeeded(replaced);

    work("after_children", 10);
    return ledger.close(verified);
}

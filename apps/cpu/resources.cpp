// Idles, then touches 256 MiB page by page and uses half a second of CPU time, and then idles again.
#include <sys/mman.h>
#include <sys/resource.h>

#include <fstream>

#include "ledger_writer.hpp"

using namespace cpu;

constexpr size_t BYTES = 256 << 20;

// Returns this process's resource usage as Linux reports it, in JSON.
std::string reading() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    long long pages, resident;
    std::ifstream("/proc/self/statm") >> pages >> resident;
    long long user = usage.ru_utime.tv_sec * SECOND + usage.ru_utime.tv_usec * MICROSECOND;
    return format(R"({"time": %lld, "memory": %lld, "page_faults": %ld, "user_time": %lld})", now(),
                  resident * getpagesize(), usage.ru_minflt + usage.ru_majflt, user);
}

std::string rest() {
    std::string before = reading();
    sleep_until(now() + 700 * MILLISECOND);
    return "[" + before + ", " + reading() + "]";
}

int main() {
    LedgerWriter ledger("resources");
    std::string first = rest();

    void* block = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return ledger.close(false);
    madvise(block, BYTES, MADV_NOHUGEPAGE);  // one fault for each page
    region("touch", [&] { std::memset(block, 1, BYTES); });
    region("compute", [] { spin(500 * MILLISECOND); });

    ledger.add("rests", "[" + first + ",\n    " + rest() + "]");
    return ledger.close();
}

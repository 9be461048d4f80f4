// One thread alternates between two functions. Making a function x% faster saves x% of its share of the time.
#include "ledger_writer.hpp"

using namespace cpu;

constexpr Nanoseconds LENGTH = 8 * SECOND;

Nanoseconds larger, smaller;

extern "C" [[gnu::noinline]] void larger_part() { larger += spin(8 * MILLISECOND); }
extern "C" [[gnu::noinline]] void smaller_part() { smaller += spin(2 * MILLISECOND); }

int main() {
    LedgerWriter ledger("causal");
    if (!markers().progress) return std::puts("Skipped: this profiler has no progress points in its user API") < 0;
    while (now() < ledger.started() + LENGTH) {
        larger_part();
        smaller_part();
        markers().progress("round");
    }
    ledger.add("cpu_ns", format(R"({"larger_part": %lld, "smaller_part": %lld})", larger, smaller));
    return ledger.close();
}

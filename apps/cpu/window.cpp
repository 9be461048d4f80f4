// Runs a differently named region every tenth of a second. The profiler should record only those in its time window.
// The regions leave no gap, so one is running at the start and one at the end of the window.
#include "ledger_writer.hpp"

using namespace cpu;

constexpr int TICKS = 35;

int main() {
    LedgerWriter ledger("window");
    for (int tick = 0; tick < TICKS; ++tick) {
        Nanoseconds end = ledger.started() + (tick + 1) * 100 * MILLISECOND;
        region(format("tick_%02d", tick).c_str(), [end] { sleep_until(end); });
    }
    return ledger.close();
}

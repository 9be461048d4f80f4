// A region of its own name every tenth of a second, for the profiler to keep only those of a time window.
// They leave no gap, so one is running at each edge of the window.
#include "account.hpp"

using namespace cpu;

constexpr int TICKS = 35;

int main() {
    Account account("window");
    for (int tick = 0; tick < TICKS; ++tick) {
        Nanoseconds end = account.started() + (tick + 1) * 100 * MILLISECOND;
        region(format("tick_%02d", tick).c_str(), [end] { sleep_until(end); });
    }
    return account.close();
}

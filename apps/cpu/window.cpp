// A short region of its own name every tenth of a second, for the profiler to keep only those of a time window.
#include "account.hpp"

using namespace cpu;

constexpr int TICKS = 35;

int main() {
    Account account("window");
    for (int tick = 0; tick < TICKS; ++tick) {
        sleep_until(account.started() + tick * 100 * MILLISECOND);
        region(format("tick_%02d", tick).c_str(), [] { spin(MILLISECOND); });
    }
    return account.close();
}

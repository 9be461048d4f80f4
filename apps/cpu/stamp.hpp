// A reading of the clock that one rank sends to another.
#pragma once

#include <cstring>
#include <fstream>

#include "truth.hpp"

namespace cpu {

struct Stamp {
    char boot[40] = {};
    Nanoseconds time = 0;

    Stamp() { std::ifstream("/proc/sys/kernel/random/boot_id").getline(boot, sizeof boot); }

    // Returns the time in another rank's stamp if both ranks use the same clock, and otherwise 0.
    Nanoseconds time_of(const Stamp& other) const { return *boot && !std::strcmp(boot, other.boot) ? other.time : 0; }
};

}  // namespace cpu

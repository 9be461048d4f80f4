// CPU time split 60, 30 and 10 between three functions.
#include <random>

#include "account.hpp"

using namespace cpu;

constexpr int ROUNDS = 20;

Nanoseconds spent[3];

extern "C" [[gnu::noinline]] void sixty_percent(Nanoseconds round) { spent[0] += spin(round * 6 / 10); }
extern "C" [[gnu::noinline]] void thirty_percent(Nanoseconds round) { spent[1] += spin(round * 3 / 10); }
extern "C" [[gnu::noinline]] void ten_percent(Nanoseconds round) { spent[2] += spin(round / 10); }

int main() {
    Account account("sampling");
    // Rounds of one length could fall into step with the sampler.
    std::minstd_rand random;
    std::uniform_int_distribution<Nanoseconds> lengths(70 * MILLISECOND, 130 * MILLISECOND);
    for (int round = 0; round < ROUNDS; ++round) {
        region("round", [length = lengths(random)] {
            sixty_percent(length);
            thirty_percent(length);
            ten_percent(length);
        });
    }
    account.add("cpu_ns", format(R"({"sixty_percent": %lld, "thirty_percent": %lld, "ten_percent": %lld})", spent[0],
                                 spent[1], spent[2]));
    return account.close();
}

// Splits CPU time 60:30:10 between three functions, which three threads reach through different call chains.
#include <random>
#include <thread>

#include "ledger_writer.hpp"

using namespace cpu;

constexpr int ROUNDS = 4;

std::atomic<Nanoseconds> spent[3];

// The ledger's own copy of the call stack. Each function in the call chains constructs a Frame first.
struct Frame {
    static inline thread_local std::string stack;
    const size_t outer = stack.size();

    explicit Frame(const char* function) { stack += (outer ? ";" : "") + std::string(function); }
    ~Frame() { stack.resize(outer); }

    // Between the two readings, every sample of this thread must have this stack.
    [[gnu::always_inline]] Nanoseconds work(Nanoseconds length) const {
        Nanoseconds start = now(), cpu_time = spin(length), end = now();
        workload::record({"stack", stack, {start, end}, {}, {{"cpu_ns", cpu_time}}});
        return cpu_time;
    }
};

#define FUNCTION extern "C" [[gnu::noinline]] void

FUNCTION sixty_percent(Nanoseconds round) { spent[0] += Frame(__func__).work(round * 6 / 10); }
FUNCTION thirty_percent(Nanoseconds round) { spent[1] += Frame(__func__).work(round * 3 / 10); }
FUNCTION ten_percent(Nanoseconds round) { spent[2] += Frame(__func__).work(round / 10); }

FUNCTION all_three(Nanoseconds round) {
    Frame frame(__func__);
    sixty_percent(round);
    thirty_percent(round);
    ten_percent(round);
}

FUNCTION recurse(Nanoseconds round, int levels) {
    Frame frame(__func__);
    if (levels > 1) recurse(round, levels - 1);
    else all_three(round);
}

FUNCTION on_main_thread(Nanoseconds round) {
    Frame frame(__func__);
    all_three(round);
}

FUNCTION on_first_worker(Nanoseconds round) {
    Frame frame(__func__);
    recurse(round, 3);
}

FUNCTION on_second_worker(Nanoseconds round) {
    Frame frame(__func__);
    recurse(round / 2, 1);
    all_three(round / 2);
}

// The rounds have random lengths, because equal ones could fall into step with the sampler.
void rounds(void (*chain)(Nanoseconds), unsigned seed) {
    std::minstd_rand random(seed);
    std::uniform_int_distribution<Nanoseconds> lengths(70 * MILLISECOND, 130 * MILLISECOND);
    random.discard(1);
    for (int round = 0; round < ROUNDS; ++round) region("round", [&, length = lengths(random)] { chain(length); });
}

int main() {
    LedgerWriter ledger("sampling");
    std::thread first(rounds, on_first_worker, 1), second(rounds, on_second_worker, 2);
    rounds(on_main_thread, 3);
    first.join();
    second.join();
    ledger.add("cpu_ns", format(R"({"sixty_percent": %lld, "thirty_percent": %lld, "ten_percent": %lld})",
                                 spent[0].load(), spent[1].load(), spent[2].load()));
    return ledger.close();
}

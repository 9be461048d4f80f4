// Runs nested and recursive regions on several threads that share a lock, and then many short threads.
#include <pthread.h>

#include <thread>
#include <vector>

#include "ledger_writer.hpp"

using namespace cpu;

constexpr int WORKERS = 3, SHORT_THREADS = 200;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int rounds_done = 0;
Nanoseconds last_held = 0;

void descend(int levels) {
    region("recursive", [&] {
        spin(100 * MICROSECOND);
        if (levels > 1) descend(levels - 1);
    });
}

// Each worker does a different number of rounds, so a region on the wrong thread is detected.
void work(int rounds) {
    for (int round = 0; round < rounds; ++round) {
        region("outer", [] {
            for (int step = 0; step < 2; ++step) region("inner", [] { spin(500 * MICROSECOND); });
        });
        timed("pthread_mutex_lock", [] {
            pthread_mutex_lock(&lock);
            waited_until(last_held);
        });
        ++rounds_done;
        sleep_until(now() + 2 * MILLISECOND);  // so that the others have to wait
        last_held = now();
        timed("pthread_mutex_unlock", [] { pthread_mutex_unlock(&lock); });
    }
    descend(4);
}

int main() {
    LedgerWriter ledger("threads");
    std::vector<std::thread> workers;
    int rounds = 0;
    for (int worker = 1; worker <= WORKERS; ++worker) {
        workers.emplace_back(work, 10 * worker);
        rounds += 10 * worker;
    }
    for (std::thread& worker : workers) worker.join();
    for (int number = 0; number < SHORT_THREADS; ++number)
        std::thread([] { region("short", [] { spin(100 * MICROSECOND); }); }).join();
    return ledger.close(rounds_done == rounds);
}

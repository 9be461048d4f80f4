// Runs Kokkos kernels of each pattern, fences and deep copies, inside nested regions and a profiling section.
#include "ledger_writer.hpp"

#ifdef HAS_KOKKOS
#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>

#include "timeline.hpp"

using namespace cpu;

using Space = Kokkos::DefaultHostExecutionSpace;
using Numbers = Kokkos::View<long*, Kokkos::HostSpace>;

constexpr int ROUNDS = 4, SIZE = 1'000;

Timeline timeline("kokkos");

// One index of each kernel spins for a while, on whichever thread runs it. These clock readings lie inside the kernel.
Nanoseconds entered, left;

void linger(int index) {
    if (index) return;
    entered = now();
    spin(2 * MILLISECOND);
    left = now();
}

template <class Launch>
void kernel(const char* name, Launch launch) {
    timeline.call(name, [&] {
        launch(Kokkos::RangePolicy<Space>(0, SIZE));
        timeline.read(entered);
        timeline.read(left);
    });
}

template <class Open, class Work, class Close>
void marked(const char* name, Open open, Work work, Close close) {
    timeline.read();
    timeline.begin(name);
    open(name);
    timeline.read();
    work();
    timeline.read();
    close();
    timeline.end();
    timeline.read();
}

template <class Work>
void kokkos_region(const char* name, Work work) {
    marked(name, Kokkos::Profiling::pushRegion, work, Kokkos::Profiling::popRegion);
}

void copy(const Numbers& target, const Numbers& source, int count) {
    std::string name = target.label() + " <- " + source.label() + " [deep_copy]";
    auto part = [&](const Numbers& whole) { return Kokkos::subview(whole, std::pair(0, count)); };
    timeline.call(name.c_str(), [&] { Kokkos::deep_copy(part(target), part(source)); }, count * sizeof(long));
}

struct Arrays {
    Numbers values{"values", SIZE}, sums{"sums", SIZE}, saved{"saved", SIZE}, total{"total", 1};
};

void compute(const Arrays& arrays, int round) {
    kernel("fill [for]", [&](auto range) {
        Kokkos::parallel_for("fill", range, [&](int index) { linger(index), arrays.values(index) = round; });
    });
    kernel("add [reduce]", [&](auto range) {
        auto add = [&](int index, long& sum) { linger(index), sum += arrays.values(index); };
        Kokkos::parallel_reduce("add", range, add, Kokkos::subview(arrays.total, 0));
    });
    kernel("accumulate [scan]", [&](auto range) {
        Kokkos::parallel_scan("accumulate", range, [&](int index, long& sum, bool is_final) {
            linger(index), sum += arrays.values(index);
            if (is_final) arrays.sums(index) = sum;
        });
    });
    timeline.call("computed [fence]", [] { Space().fence("computed"); });
}

bool work(const Arrays& arrays) {
    // The profiler's region stack grows here. A fault in that growth then shows in this pair of regions, and in no
    // other.
    kokkos_region("outer", [] { kokkos_region("inner", [] { spin(2 * MILLISECOND); }); });
    Kokkos::Profiling::ProfilingSection section("copies");
    for (int round = 1; round <= ROUNDS; ++round) {
        kokkos_region("round", [&] {
            kokkos_region("compute", [&] { compute(arrays, round); });
            auto copies = [&] {
                copy(arrays.saved, arrays.sums, SIZE);
                copy(arrays.values, arrays.saved, 10 * round);
            };
            marked("copies", [&](const char*) { section.start(); }, copies, [&] { section.stop(); });
        });
    }
    return arrays.total(0) == ROUNDS * SIZE && arrays.saved(SIZE - 1) == ROUNDS * SIZE &&
           arrays.values(1) == 2 * ROUNDS;
}

int main() {
    LedgerWriter ledger("kokkos");
    std::unique_ptr<Arrays> arrays;
    opaque_region("set_up", [&] { Kokkos::initialize(), arrays = std::make_unique<Arrays>(); });
    bool verified = work(*arrays);
    opaque_region("shut_down", [&] { arrays.reset(), Kokkos::finalize(); });
    return ledger.close(verified);
}
#else
int main() {
    std::puts(
        "Skipped: built without Kokkos; install libkokkos-dev 4 or later, or put a CPU-only build of it in "
        "CMAKE_PREFIX_PATH");
}
#endif

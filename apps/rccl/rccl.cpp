// RCCL's collectives, each of another size, with one thread and one rank for each GPU.
#include "../common/workload.hpp"

#ifdef HARNESS_RCCL
#include "collectives.hpp"
#endif

using namespace workload;

constexpr const char* HELP = R"(Usage: rccl [options]

Runs an all-reduce, an all-gather, a reduce-scatter, a broadcast, a reduce and a ring of sends on all GPUs.

  -s, --size SIZE      bytes of each rank in the smallest collective. The n-th has n times as many (1M; simulated: 1K)
  -n, --iterations N   rounds of all six (2)
  -g, --gpus N         the first so many GPUs (all)

Example: rccl --size 64M
Exit: 0 verified, 1 failed, 2 bad argument, 77 built without RCCL
)";

int main(int argc, char** argv) {
    return run_workload("rccl", [&] {
        Arguments arguments(argc, argv, HELP, {{'s', "size"}, {'n', "iterations"}, {'g', "gpus"}});
        [[maybe_unused]] size_t bytes = arguments["--size"].bytes(SIMULATED ? KiB : MiB);
        [[maybe_unused]] int iterations = arguments["--iterations"].number(2, 1, 1'000'000);
        if (bytes % sizeof(uint32_t)) arguments["--size"].reject("a multiple of 4");
#if defined(HARNESS_RCCL)
        int count = Gpu::count();
        run_collectives(first_gpus(arguments["--gpus"].number(count, 1, count)), bytes / sizeof(uint32_t), iterations);
#elif defined(HARNESS_BACKEND_HOST) || defined(HARNESS_BACKEND_NVIDIA)
        throw Skip("Skipped: RCCL runs only on AMD GPUs and on the emulator");
#else
        throw Skip(
            "Skipped: this program was built without RCCL. Install rccl-dev, rccl-devel or librccl-dev, and delete "
            "the earlier build, which validate keeps in ~/.cache/rocprof-harness/builds");
#endif
    });
}

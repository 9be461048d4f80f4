// Loads all GPUs at once, and checks that they still compute and copy correctly.
#include <deque>
#include <thread>

#include "../common/peers.hpp"
#include "product.hpp"

// hipblasComputeType_t came with ROCm 6.0, and both kinds of FP8 with 6.3.
#if defined(HARNESS_BACKEND_HOST) || (defined(HARNESS_BACKEND_NVIDIA) && defined(HARNESS_HIPBLAS)) || \
    (HIP_VERSION >= 60000000 && __has_include(<hipblas/hipblas.h>))
#define WITH_GEMM
#include "gemm.hpp"
#if defined(HARNESS_HIPBLASLT) && (defined(HARNESS_BACKEND_NVIDIA) || HIP_VERSION >= 60300000)
#define WITH_FP8
#include "gemm_fp8.hpp"
#endif
#endif

using namespace stress;

namespace {

constexpr const char* HELP = R"(Usage: rcc_rocm_stress_test [options] [SECONDS] [GPUS]

Loads all GPUs at once, with one thread each. It tests the largest allocation, copies in every direction, and GEMM in
FP64, FP32, FP16, BF16 and FP8, and checks all results. It idles for 0.5 s first, so a profiler sees the load begin.

  SECONDS               the time for GEMM, shared among the precisions (10)
  GPUS                  how many GPUs to use; -1 means all (-1)
  -s, --size SIZE       the matrix size: a multiple of 16, up to 16384 (8192; 2048 on a consumer APU, 32 if simulated)
  -m, --memory SIZE     the most that a memory test fills on each GPU, in MB or with K, M or G (all that is free)
  -c, --copy-size SIZE  the size of each copy, in MB or with K, M or G (256; 256K on simulated GPUs)
  -g, --gemms 0|1       0 loads the GPUs with memory sweeps instead of GEMMs (1)

Example: rcc_rocm_stress_test 60 8
Exit: 0 verified, 1 failed, 2 bad argument
)";

constexpr double IDLE_SECONDS = 0.5;
constexpr int LARGEST_MATRIX = 16384;  // so that a sum of products of numbers up to 31 is exact in FP32

// Runs a phase on every GPU at once. Every GPU finishes and prints its errors before a failure ends the run.
template <class Phase>
void on_all(std::deque<Station>& stations, const char* title, Phase phase) {
    if (interrupted()) return;
    std::printf("--- %s ---\n", title);
    std::atomic<int> failures{0};
    std::vector<std::thread> threads;
    for (Station& station : stations) {
        threads.emplace_back([&, own = &station] {
            try {
                phase(*own);
            } catch (const std::exception& error) {
                std::fprintf(stderr, "Error in thread for Device %d: %s\n", own->gpu.index, error.what());
                ++failures;
            }
        });
    }
    for (std::thread& thread : threads) thread.join();
    if (failures) throw Failure(format("%s failed on %d of %zu GPUs", title, failures.load(), stations.size()));
}

void sweep_memory(Station& station, double seconds, const char* why) {
    station.report("GEMM", format("left out: %s; memory sweeps make the load", why));
    size_t bytes = std::min({station.gpu.properties.totalGlobalMem / 8, 2 * GiB, station.sizes.memory});
    Buffer memory = Buffer::on(station.gpu, bytes);
    for (double end = now() + seconds; now() < end && !interrupted();) station.exercise(memory);
}

#ifdef WITH_GEMM
void test_compute(Station& station, int size, double seconds) {
    if (!is_hipblas_linked()) return sweep_memory(station, seconds, "linked without -lhipblas");
    if (!size) size = SIMULATED ? 32 : station.gpu.is_consumer_apu() ? 2048 : 8192;
#ifdef WITH_FP8
    double each = seconds / (fp8_of(station.gpu) ? 5 : 4);
    for (const Precision& precision : PRECISIONS) test_gemm(station, precision, size, each);
    test_fp8_gemm(station, size, each);
#else
    for (const Precision& precision : PRECISIONS) test_gemm(station, precision, size, seconds / 4);
    station.report("FP8", "left out: built without hipBLASLt of ROCm 6.3 or later");
#endif
}
#else
void test_compute(Station& station, int, double seconds) {
    sweep_memory(station, seconds, "built without hipBLAS of ROCm 6.0 or later");
}
#endif

void run(const Arguments& arguments) {
    int seconds = arguments["SECONDS"].number(10, 1, 1'000'000);
    int size = arguments["--size"].multiple_of(16, 0, LARGEST_MATRIX);
    Sizes sizes{arguments["--memory"].bytes(SIZE_MAX, MiB),
                arguments["--copy-size"].bytes(SIMULATED ? 256 * KiB : 256 * MiB, MiB)};
    bool gemms = arguments["--gemms"].flag(true);
    Value wanted = arguments["GPUS"];
    bool all = wanted.number(-1, -1, 1024) == -1;
    int visible = Gpu::count();
    std::vector<Gpu> gpus = first_gpus(all ? visible : wanted.number(visible, 1, visible));

    std::deque<Station> stations;
    std::vector<const Gpu*> chosen;
    for (const Gpu& gpu : gpus) chosen.push_back(&stations.emplace_back(gpu, sizes).gpu);
    for (Pair pair : both_ways_enabled(peers_across_cards(chosen)))
        stations[pair.source->index].peers.push_back(pair.destination);

    sleep_until(now() + IDLE_SECONDS);
    on_all(stations, "Memory", [](Station& station) { station.test_memory(); });
    on_all(stations, "Bandwidth", [](Station& station) { station.test_bandwidth(); });
    on_all(stations, "Compute", [&](Station& station) {
        if (gemms) test_compute(station, size, seconds);
        else sweep_memory(station, seconds, "--gemms is 0");
    });

    for (const Station& station : stations)
        std::printf("\nSummary of device %d (%s):\n%s", station.gpu.index, station.gpu.pci.c_str(),
                    station.summary.c_str());
    if (!interrupted()) std::puts("\n--- Concurrent Stress Test Finished ---");
}

}  // namespace

int main(int argc, char** argv) {
    return run_workload("rcc_rocm_stress_test", [&] {
        run(Arguments(argc, argv, HELP, {{'s', "size"}, {'m', "memory"}, {'c', "copy-size"}, {'g', "gemms"}},
                      {"SECONDS", "GPUS"}));
    });
}

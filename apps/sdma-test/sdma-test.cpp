// Keeps a GPU's copy engines busy: host to device, within the device, and device to host.
#include "large_copy.hpp"

using namespace workload;

namespace {

constexpr const char* HELP = R"(Usage: sdma-test [options]

Copies pinned memory to a GPU, within it and back with hipMemcpyAsync, prints the bandwidth and checks the data.
Then it makes one copy of over 4 GiB, if that takes at most half of the memory that is free and that the job may use.

  -s, --size SIZE      the size of each copy, in MB or with K, M or G (512; 1 on simulated GPUs)
  -n, --iterations N   the number of iterations; 0 runs until Ctrl-C, and then reports (10)
  -c, --copies N       the number of copies in each direction, in each iteration (10)
  -l, --large SIZE     the size of the last copy; 0 leaves it out (4100; 0 with --size, and on simulated GPUs)
  -d, --device N       the GPU to use (0)

Example: sdma-test -s 64 -n 2
Exit: 0 verified, 1 failed, 2 bad argument
)";

struct Leg {
    const char* name;
    const Buffer &to, &from;
    Rate rate;
};

void measure_round_trips(const Stream& stream, size_t bytes, int iterations, int copies) {
    const Gpu& gpu = stream.gpu();
    Buffer first = Buffer::on(gpu, bytes), second = Buffer::on(gpu, bytes);
    Buffer sent = Buffer::pinned(bytes), received = Buffer::pinned(bytes);
    fill_pattern(sent, 1);
    std::memset(received.data(), 0, bytes);
    Leg legs[] = {{"H2D", first, sent, {}}, {"D2D", second, first, {}}, {"D2H", received, second, {}}};
    Timer timer(stream);

    std::string size = bytes % MiB ? format("%zu KB", bytes / KiB) : format("%zu MB", bytes / MiB);
    long long done = 0;
    do {
        std::printf("=== Iteration %lld%s ===\n", ++done, iterations ? format("/%d", iterations).c_str() : "");
        for (Leg& leg : legs) {
            Rate rate{static_cast<double>(bytes) * copies, timer.measure([&] {
                          for (int copy = 0; copy < copies; ++copy) stream.copy(leg.to, leg.from);
                      })};
            leg.rate.add(rate.amount, rate.seconds);
            std::printf("  %s: %d x %s in %.3f s (%.2f GB/s)\n", leg.name, copies, size.c_str(), rate.seconds,
                        rate.giga_per_second());
        }
    } while (done != iterations && !interrupted());

    std::puts("=== Summary ===");
    for (const Leg& leg : legs) {
        std::printf("  Average %s: %.2f GB/s\n", leg.name, leg.rate.giga_per_second());
        measure_copies(leg.from.gpu(), leg.to.gpu(), leg.rate.giga_per_second(), bytes, {{"executor", "DMA"}});
    }
    bool intact = std::memcmp(sent.data(), received.data(), bytes) == 0;
    std::printf("Data verification: %s\n", intact ? "PASSED" : "FAILED");
    if (!intact) verify_pattern("the data that came back", received, 1);  // throws, with the first wrong word
}

size_t large_copy_bytes(const Arguments& arguments) {
    Value large = arguments["--large"];
    if (large && std::strcmp(large.text, "0") == 0) return 0;
    return large.bytes(SIMULATED || arguments["--size"] ? 0 : LARGE_COPY_BYTES, MiB);
}

void run(const Arguments& arguments) {
    size_t bytes = arguments["--size"].bytes(SIMULATED ? MiB : 512 * MiB, MiB), large = large_copy_bytes(arguments);
    int iterations = arguments["--iterations"].number(10, 0, 1'000'000'000);
    int copies = arguments["--copies"].number(10, 1, 1'000'000);
    Gpu gpu = chosen_gpu(arguments["--device"]);
    if (iterations == 0) run_until_interrupted();

    Stream stream(gpu);
    measure_round_trips(stream, bytes, iterations, copies);
    if (large && !interrupted()) make_large_copy(stream, large);
}

}  // namespace

int main(int argc, char** argv) {
    return run_workload("sdma-test", [&] {
        run(Arguments(argc, argv, HELP,
                      {{'s', "size"}, {'n', "iterations"}, {'c', "copies"}, {'l', "large"}, {'d', "device"}}));
    });
}

// An all-to-all bandwidth benchmark that checks every byte, and records every transfer in the ledger.
#include <functional>

#include "cpu_executor.hpp"
#include "gpu_executor.hpp"
#include "nic_executor.hpp"
#include "report.hpp"

using namespace transfer_bench;

namespace {

// One executor's part of the run. The executor is set up only when its turn comes, to save memory.
struct Pass {
    const char* name;
    std::function<Executor*()> set_up;
};

size_t default_bytes(size_t pairs) {
    size_t bytes = SIMULATED ? 256 * KiB : 64 * MiB, all_together = 64 * bytes;
    while (bytes * pairs > all_together) bytes /= 2;
    return bytes;
}

std::vector<Pass> plan(const Settings& settings, Streams& streams, const std::vector<Pair>& pairs,
                       const std::vector<const Gpu*>& cards) {
    auto on_gpus = [&](Engine engine, bool pull) {
        return [&, engine, pull] { return new GpuExecutor(settings, streams, pairs, engine, pull); };
    };
    std::vector<Pass> passes;
    if (settings.gfx && settings.push) passes.push_back({"GFX", on_gpus(Engine::GFX, false)});
    if (settings.gfx && settings.pull) passes.push_back({"GFX (remote read)", on_gpus(Engine::GFX, true)});
    if (settings.dma) passes.push_back({"DMA", on_gpus(Engine::DMA, !settings.push)});
    if (settings.cpu) passes.push_back({"CPU", [&] { return new CpuExecutor(settings, streams, cards); }});
    if (settings.nic) {
        if (const char* reason = why_no_rdma()) std::printf("NIC executor left out: %s\n", reason);
        else passes.push_back({"NIC", [&] { return new_nic_executor(settings, streams, cards); }});
    }
    return passes;
}

// A timed run has few rounds, with pauses between them: the profiler needs time to take samples, and it loses data
// when a trace grows huge.
Measurement measure(const Pass& pass, const Settings& settings, double seconds) {
    constexpr int TRANSFERS_IN_A_TIMED_RUN = 600;
    std::unique_ptr<Executor> executor(pass.set_up());
    int transfers = static_cast<int>(executor->routes.size());
    double bytes_in_round = 0;
    for (const Route& route : executor->routes) bytes_in_round += route.bytes_in_round();
    int rounds = seconds > 0 ? std::clamp(TRANSFERS_IN_A_TIMED_RUN / transfers, 2, 20) : settings.iterations;

    for (int round = 0; round < settings.warmups && !interrupted(); ++round) executor->run_round();
    for (Route& route : executor->routes) route.rounds.clear();

    Rate together;
    double start = now();
    for (int round = 0; round < rounds; ++round) {
        sleep_until(start + seconds * (round + 0.5) / rounds);
        double began = now();
        executor->run_round();
        double took = now() - began;
        together.add(bytes_in_round, took);
        if (settings.show_iterations) std::printf("%s round %d: %.3f ms\n", pass.name, round + 1, took * 1e3);
        if (interrupted()) break;
    }
    sleep_until(start + seconds);
    executor->verify_data();
    return {pass.name, executor->routes, together, executor->is_driven_by_host()};
}

void run(const Arguments& arguments) {
    Settings settings(arguments);
    int visible = Gpu::count();
    std::vector<Gpu> all = first_gpus(environment("NUM_GPU_DEVICES").number(visible, 1, visible));
    std::vector<const Gpu*> gpus = taking_part(all), cards = one_of_each_card(gpus);

    std::vector<Pair> pairs;
    if (settings.gfx || settings.dma) {
        pairs = connect(gpus, settings);
        if (pairs.empty())
            throw Skip(
                "Error: No valid transfers created. No two of these GPUs are linked cards; "
                "A2A_LOCAL=1 copies within each GPU.");
    }
    if (!settings.bytes) settings.bytes = default_bytes(pairs.size());
    Streams streams;
    std::vector<Pass> passes = plan(settings, streams, pairs, cards);
    if (passes.empty()) throw Skip("Error: No valid transfers created. No executor can run here.");

    std::printf("Running AllToAll benchmark with %zu bytes per transfer (%zu pairs)\n", settings.bytes, pairs.size());
    if (!settings.hide_settings) settings.print();
    double seconds_each = std::max(0.0, -1.0 * settings.iterations / passes.size());
    if (seconds_each > 0) std::puts("The GPUs rest between rounds. For peak figures set NUM_ITERATIONS to a count.");
    std::vector<Measurement> measurements;
    for (const Pass& pass : passes) {
        measurements.push_back(measure(pass, settings, seconds_each));
        print_matrix(measurements.back(), settings.csv);
        enter_in_ledger(measurements.back(), settings);
        if (interrupted()) break;
    }
    print_summary(measurements);
}

}  // namespace

int main(int argc, char** argv) {
    return run_workload("transferBench", [&] { run(Arguments(argc, argv, HELP, {{'e', "executors"}}, {"BYTES"})); });
}

// The one header that a workload includes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gpu.hpp"
#include "interrupt.hpp"

namespace workload {

// It loops because a profiler's sampling signals interrupt the sleep.
inline void sleep_until(double deadline) {
    for (double left; (left = deadline - now()) > 0 && !interrupted();)
        usleep(static_cast<useconds_t>(std::min(left, 0.5) * 1e6));
}

// Bytes or operations, and the time that they took.
struct Rate {
    double amount = 0, seconds = 0;

    void add(double more, double taking) {
        amount += more;
        seconds += taking;
    }
    double giga_per_second() const { return seconds > 0 ? amount / seconds / 1e9 : 0; }
};

// Records a bandwidth in the ledger, named after the copy's source and destination. Null means the host.
inline void measure_copies(const Gpu* from, const Gpu* to, double gigabytes_per_second, size_t bytes, Labels labels) {
    const Gpu* gpu = from ? from : to;
    const char* name;
    labels["bytes"] = format("%zu", bytes);
    labels["model"] = gpu->model();
    if (from && to && from != to) {
        name = "link_bandwidth";
        labels.insert({{"source", from->pci}, {"destination", to->pci}});
        if (to->model() != from->model()) labels["model"] += " to " + to->model();
    } else {
        name = !from ? "host_to_device_bandwidth" : to ? "memory_bandwidth" : "device_to_host_bandwidth";
        labels["gpu"] = gpu->pci;
    }
    ledger.measure(name, gigabytes_per_second, "GB/s", labels);
}

// Generates test data in which a stale, shifted or misrouted word can be detected.
__host__ __device__ constexpr uint32_t pattern(uint32_t seed, size_t index) {
    uint32_t mixed = static_cast<uint32_t>(index + 1 + (index >> 32)) * 0x9E3779B1u + seed * 0x85EBCA77u;
    return mixed ^ (mixed >> 15);
}

// Returns a new seed for each buffer, so that data left in memory by an earlier step is not mistaken for a result.
inline uint32_t next_seed() {
    static std::atomic<uint32_t> seed{0};
    return ++seed;
}

inline void fill_pattern(const Buffer& pinned, uint32_t seed) {
    uint32_t* words = pinned.data<uint32_t>();
    for (size_t index = 0, count = pinned.bytes() / 4; index < count; ++index) words[index] = pattern(seed, index);
}

// Throws Failure at the first value that is not exactly the expected one.
template <class T, class Make>
void verify(const std::string& what, const T* values, size_t count, Make expected_at) {
    for (size_t index = 0; index < count; ++index)
        if (T expected = expected_at(index); values[index] != expected)
            throw Failure(format("wrong result in %s at index %zu: expected %.10g, got %.10g", what.c_str(), index,
                                 static_cast<double>(expected), static_cast<double>(values[index])));
}

inline void verify_pattern(const std::string& what, const Buffer& pinned, uint32_t seed) {
    verify(what, pinned.data<uint32_t>(), pinned.bytes() / 4, [seed](size_t index) { return pattern(seed, index); });
}

enum ExitCode { PASSED = 0, FAILED = 1, BAD_ARGUMENT = 2, SKIPPED = 77, INTERRUPTED = 130 };

template <class Body>
ExitCode run_and_report(Body body) {
    try {
        body();
        return release_failed ? FAILED : PASSED;
    } catch (const BadArgument& error) {
        std::fprintf(stderr, "Error: %s (see --help)\n", error.what());
        return BAD_ARGUMENT;
    } catch (const Skip& reason) {
        std::puts(reason.what());
        return SKIPPED;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "Error: %s\n", error.what());
        return FAILED;
    }
}

// Runs a workload as the body of main(). The ledger is written after `body` has freed everything, so that it includes
// every HIP call.
template <class Body>
int run_workload(const char* name, Body body) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);  // write whole lines, since the profiler shares this stream
    catch_unclaimed_interrupts();
    ExitCode code = run_and_report([&] {
        ledger.open();
        body();
    });
    if (code == BAD_ARGUMENT) return code;
    if (code == PASSED && cut_short()) code = INTERRUPTED;
    if (run_and_report([&] { ledger.write(name, code == PASSED); }) != PASSED) code = FAILED;
    const char* result = code == PASSED ? "PASSED" : code == INTERRUPTED ? "INTERRUPTED" : "FAILED";
    if (code != SKIPPED) std::printf("Result: %s%s\n", result, SIMULATED ? " (simulated GPUs)" : "");
    if (code == INTERRUPTED) die_of_interrupt();
    return code;
}

}  // namespace workload

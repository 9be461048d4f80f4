#pragma once

#include "executor.hpp"

namespace transfer_bench {

struct Measurement {
    std::string executor;
    std::vector<Route> routes;
    Rate by_cpu_clock;  // all routes together
    bool is_driven_by_host;
};

inline void print_row(const std::vector<std::string>& cells, bool csv) {
    std::string line;
    for (const std::string& cell : cells) {
        if (csv) line += (&cell == &cells[0] ? "" : ",") + cell;
        else line += format(&cell == &cells[0] ? "  %-9s" : " %9s", cell.c_str());
    }
    std::puts(line.c_str());
}

// Prints the bandwidths with one row for each source and one column for each destination.
inline void print_matrix(const Measurement& measurement, bool csv) {
    std::vector<std::string> places{"from\\to"};
    auto column_of = [&](const std::string& place) -> size_t {
        return std::find(places.begin(), places.end(), place) - places.begin();
    };
    for (const Route& route : measurement.routes)
        if (column_of(route.source) == places.size()) places.push_back(route.source);

    std::printf("\n%s, GB/s:\n", measurement.executor.c_str());
    print_row(places, csv);
    for (size_t source = 1; source < places.size(); ++source) {
        std::vector<std::string> row(places.size(), "N/A");
        row[0] = places[source];
        for (const Route& route : measurement.routes)
            if (route.source == row[0]) row[column_of(route.destination)] = format("%.2f", route.bandwidth());
        print_row(row, csv);
    }
}

inline void enter_in_ledger(const Measurement& measurement, const Settings& settings) {
    const char* load = settings.iterations < 0 ? "resting" : settings.serial || !settings.events ? "alone" : "together";
    for (const Route& route : measurement.routes) {
        Labels labels{{"executor", measurement.executor}, {"load", load}};
        if (measurement.is_driven_by_host) {
            labels.insert(
                {{"source", route.source}, {"destination", route.destination}, {"bytes", format("%zu", route.bytes)}});
            ledger.measure("host_bandwidth", route.bandwidth(), "GB/s", labels);
        } else {
            if (!settings.is_plain_copy()) labels["arrays"] = format("%d:%d", settings.reads, settings.writes);
            measure_copies(route.from, route.to, route.bandwidth(), route.bytes, labels);
        }
    }
}

inline double sum_of_routes(const Measurement& measurement) {
    double sum = 0;
    for (const Route& route : measurement.routes) sum += route.bandwidth();
    return sum;
}

// The last lines have the format of AMD's TransferBench, and describe the first executor.
inline void print_summary(const std::vector<Measurement>& measurements) {
    std::printf("\nSummary, GB/s:\n  %-18s %9s %9s %9s\n", "Executor", "Transfers", "Average", "Together");
    for (const Measurement& each : measurements)
        std::printf("  %-18s %9zu %9.2f %9.2f\n", each.executor.c_str(), each.routes.size(),
                    sum_of_routes(each) / each.routes.size(), each.by_cpu_clock.giga_per_second());

    const Measurement& first = measurements.front();
    std::printf("\n%s:\n", first.executor.c_str());
    std::printf("Average   bandwidth (GPU Timed): %9.3f GB/s\n", sum_of_routes(first) / first.routes.size());
    std::printf("Aggregate bandwidth (GPU Timed): %9.3f GB/s\n", sum_of_routes(first));
    std::printf("Aggregate bandwidth (CPU Timed): %9.3f GB/s\n", first.by_cpu_clock.giga_per_second());
}

}  // namespace transfer_bench

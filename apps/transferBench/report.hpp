#pragma once

#include "executor.hpp"

namespace transfer_bench {

struct Measurement {
    std::string executor;
    std::vector<Route> routes;
    Rate by_cpu_clock;  // all routes together
};

inline void print_row(const std::vector<std::string>& cells, bool csv) {
    std::string line;
    for (const std::string& cell : cells) {
        if (csv) line += (&cell == &cells[0] ? "" : ",") + cell;
        else line += format(&cell == &cells[0] ? "  %-9s" : " %9s", cell.c_str());
    }
    std::puts(line.c_str());
}

// Sources down, destinations across.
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
            if (route.source == row[0]) row[column_of(route.destination)] = format("%.2f", route.rate.giga_per_second());
        print_row(row, csv);
    }
}

// The closing lines are upstream TransferBench's. They are about the fastest executor.
inline void print_summary(const std::vector<Measurement>& measurements) {
    const Measurement* fastest = nullptr;
    double fastest_sum = 0;
    std::puts("\nSummary:");
    for (const Measurement& each : measurements) {
        double sum = 0;
        for (const Route& route : each.routes) sum += route.rate.giga_per_second();
        std::printf("  %-18s %4zu transfers, %9.3f GB/s on average, %9.3f GB/s together\n", each.executor.c_str(),
                    each.routes.size(), sum / each.routes.size(), each.by_cpu_clock.giga_per_second());
        if (!fastest || sum > fastest_sum) fastest = &each, fastest_sum = sum;
    }
    std::printf("\nFastest executor: %s\n", fastest->executor.c_str());
    std::printf("Average   bandwidth (GPU Timed): %9.3f GB/s\n", fastest_sum / fastest->routes.size());
    std::printf("Aggregate bandwidth (GPU Timed): %9.3f GB/s\n", fastest_sum);
    std::printf("Aggregate bandwidth (CPU Timed): %9.3f GB/s\n", fastest->by_cpu_clock.giga_per_second());
}

}  // namespace transfer_bench

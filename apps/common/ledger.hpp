// What the workload really did, for comparison with what a profiler says that it did.
#pragma once

#include <unistd.h>

#include <cstring>
#include <mutex>
#include <set>

#include "arguments.hpp"

namespace workload {

// A place is a GPU's PCI address, or this.
constexpr const char* HOST = "host";

using Labels = std::map<std::string, std::string>;

class Ledger {
  public:
    // `expression` is the call's source text after macro expansion, so a renamed function counts as its true symbol.
    void count_call(const char* expression) {
        std::lock_guard<std::mutex> lock(mutex_);
        ++calls_[leading_name(expression)];
    }

    void count_kernel(const char* expression, const std::string& gpu) {
        std::lock_guard<std::mutex> lock(mutex_);
        ++kernels_[leading_name(expression)];
        ++kernels_by_gpu_[gpu];
        gpus_.insert(gpu);
    }

    // `by` is runtime, kernel, cpu or nic.
    void count_copy(const std::string& source, const std::string& destination, const char* by, size_t bytes) {
        std::lock_guard<std::mutex> lock(mutex_);
        Total& total = copies_[format(R"("source": "%s", "destination": "%s", "by": "%s")", source.c_str(),
                                      destination.c_str(), by)];
        total.count += 1;
        total.bytes += bytes;
        for (const std::string& place : {source, destination})
            if (place != HOST) gpus_.insert(place);
    }

    // A library makes HIP calls of its own, so the counts become lower bounds.
    void note_library(const char* name) {
        std::lock_guard<std::mutex> lock(mutex_);
        libraries_.insert(name);
    }

    // A figure that the workload also prints. Figures whose labels differ only in their place are peers.
    void measure(const char* name, double value, const char* unit, const Labels& labels) {
        std::string text;
        for (const auto& [key, label] : labels) text += (text.empty() ? "" : ", ") + quoted(key) + ": " + quoted(label);
        std::lock_guard<std::mutex> lock(mutex_);
        measurements_.push_back(format(R"({"name": "%s", "value": %.9g, "unit": "%s", "labels": {)", name, value, unit) +
                                text + "}}");
    }

    // A further key, from the main thread. `value` is JSON.
    void add(const char* key, const std::string& value) { further_[key] = value; }

    // Writes ledger-HOST-PID.json into `folder`, whole or not at all.
    void write(const std::string& folder, const char* workload, bool verified) const {
        std::string name = format("ledger-%s-%d.json", host_name().c_str(), getpid());
        std::string path = folder + "/" + name, draft = folder + "/." + name + ".part";
        FILE* file = std::fopen(draft.c_str(), "w");
        bool written = file && std::fputs(json(workload, verified).c_str(), file) >= 0;
        if (file && std::fclose(file) != 0) written = false;
        if (written && std::rename(draft.c_str(), path.c_str()) == 0) return;
        std::string cause = std::strerror(errno);
        std::remove(draft.c_str());
        throw Failure("cannot write " + path + ": " + cause);
    }

  private:
    struct Total {
        size_t count = 0, bytes = 0;
    };

    static std::string leading_name(const char* expression) { return {expression, std::strcspn(expression, "(< ")}; }

    static std::string quoted(std::string text) {
        for (char& letter : text)
            if (letter == '"' || letter == '\\' || !std::isprint(static_cast<unsigned char>(letter))) letter = '_';
        return '"' + text + '"';
    }

    // Safe in a file name and in JSON.
    static std::string host_name() {
        char name[256] = {};
        gethostname(name, sizeof name - 1);
        for (char* letter = name; *letter; ++letter)
            if (!std::isalnum(static_cast<unsigned char>(*letter)) && !std::strchr(".-", *letter)) *letter = '_';
        return name;
    }

    // Slurm comes last: mpirun inside a job inherits one SLURM_PROCID for all its ranks.
    static std::string rank() {
        for (const char* name :
             {"OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"})
            if (Value value = environment(name); value && std::isdigit(*value.text))
                return format("%ld", std::atol(value.text));
        return "null";
    }

    template <class Items, class Show>
    static std::string listed(const Items& items, Show show) {
        std::string text;
        for (const auto& item : items) text += (text.empty() ? "\n    " : ",\n    ") + show(item);
        return text.empty() ? text : text + "\n  ";
    }

    std::string json(const char* workload, bool verified) const {
        auto count = [](const auto& item) { return format(R"("%s": %zu)", item.first.c_str(), item.second); };
        auto copies = [](const auto& item) {
            return format(R"({%s, "count": %zu, "bytes": %zu})", item.first.c_str(), item.second.count,
                          item.second.bytes);
        };
        std::string text = "{\n  \"format\": 1";
        auto add = [&](const char* key, const std::string& value) { text += ",\n  " + quoted(key) + ": " + value; };
        add("workload", quoted(workload));
        add("host", quoted(host_name()));
        add("pid", format("%d", getpid()));
        add("rank", rank());
        add("verified", verified ? "true" : "false");
        add("gpus", "[" + listed(gpus_, quoted) + "]");
        add("calls", "{" + listed(calls_, count) + "}");
        add("kernels", "{" + listed(kernels_, count) + "}");
        add("kernels_by_gpu", "{" + listed(kernels_by_gpu_, count) + "}");
        add("copies", "[" + listed(copies_, copies) + "]");
        add("libraries", "[" + listed(libraries_, quoted) + "]");
        add("measurements", "[" + listed(measurements_, [](const std::string& one) { return one; }) + "]");
        for (const auto& [key, value] : further_) add(key.c_str(), value);
        return text + "\n}\n";
    }

    std::mutex mutex_;
    std::map<std::string, size_t> calls_, kernels_, kernels_by_gpu_;
    std::map<std::string, Total> copies_;
    std::map<std::string, std::string> further_;
    std::vector<std::string> measurements_;
    std::set<std::string> gpus_, libraries_;
};

inline Ledger ledger;

}  // namespace workload

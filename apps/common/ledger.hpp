// The ledger: the workload's own record of what it did, with which the profiler's output is compared.
#pragma once

#include <unistd.h>

#include <cstring>
#include <mutex>
#include <set>

#include "arguments.hpp"
#include "events.hpp"

namespace workload {

// A place is either a GPU's PCI address or this name for the host.
constexpr const char* HOST = "host";

using Labels = std::map<std::string, std::string>;

inline std::string json_string(std::string_view text) {
    std::string result = "\"";
    for (unsigned char letter : text) {
        if (letter == '"' || letter == '\\' || letter < ' ') result += format("\\u%04x", letter);
        else result += static_cast<char>(letter);
    }
    return result + '"';
}

// Records a copy. `by` is runtime, kernel, cpu or nic. `gpu` is the stream's GPU, or HOST for a CPU or NIC copy.
inline void record_copy(Readings when, const char* by, std::string_view source, std::string_view destination,
                        const void* from, const void* to, size_t bytes, const void* stream = nullptr,
                        std::string_view gpu = HOST) {
    record({"copy",
            by,
            when,
            {{"source", source}, {"destination", destination}, {"gpu", gpu}},
            {{"bytes", bytes}, {"source_address", from}, {"destination_address", to}, {"stream", stream}}});
}

class Ledger {
  public:
    // Call this before the first event. If no ledger is wanted, events take no memory.
    void open() {
        int megabytes = environment("HARNESS_LEDGER_MB").number(128, 0, 1 << 20);
        folder_ = environment("HARNESS_LEDGER_DIR").text;
        room_for_events = folder_ ? megabytes * MiB : 0;
    }

    // Records that a library is in use. It makes its own HIP calls, so the ledger's counts become lower bounds.
    void note_library(const char* name) {
        std::lock_guard<std::mutex> lock(mutex_);
        libraries_.insert(name);
    }

    // Records a measurement that the workload also prints. Those whose labels differ only in their place are peers.
    void measure(const char* name, double value, const char* unit, const Labels& labels) {
        std::string text;
        for (const auto& [key, label] : labels)
            text += (text.empty() ? "" : ", ") + json_string(key) + ": " + json_string(label);
        std::lock_guard<std::mutex> lock(mutex_);
        measurements_.push_back(format(R"({"name": "%s", "value": %.9g, "unit": "%s", "labels": {)", name, value, unit) +
                                text + "}}");
    }

    // Adds a top-level key to the ledger. `value` is JSON. Call it only from the main thread.
    void add(const char* key, const std::string& value) { further_[key] = value; }

    // Writes ledger-HOST-PID.bin, and then the .json that describes it. No other thread may be recording.
    void write(const char* workload, bool verified) const {
        if (!folder_) return;
        Tables tables;
        for (const EventTable* table : event_tables()) tables[description(*table)].push_back(table);
        write_whole("bin", [&](FILE* file) {
            for (const auto& alike : tables)
                for (const EventTable* table : alike.second)
                    for (const EventTable::Block& block : table->blocks)
                        std::fwrite(block.words.get(), sizeof(int64_t), block.used, file);
        });
        write_whole("json", [&](FILE* file) { std::fputs(json(workload, verified, tables).c_str(), file); });
    }

  private:
    // The threads' tables, grouped by description. Tables with the same description are written as one table.
    using Tables = std::map<std::string, std::vector<const EventTable*>>;

    struct Totals {
        struct Copies {
            size_t count = 0, bytes = 0;
        };
        std::map<std::string, size_t> calls, kernels, kernels_by_gpu;
        std::map<std::string, Copies> copies;
        std::set<std::string> gpus;

        void add(const EventTable& table) {
            std::string kind = table.kind, source = table.label("source"), destination = table.label("destination");
            if (kind == "call") {
                calls[table.name] += table.count;
            } else if (kind == "kernel") {
                kernels[table.name] += table.count;
                kernels_by_gpu[table.label("gpu")] += table.count;
                gpus.insert(table.label("gpu"));
            } else if (kind == "copy") {
                Copies& total = copies[format(R"("source": "%s", "destination": "%s", "by": "%s")", source.c_str(),
                                              destination.c_str(), table.name.c_str())];
                total.count += table.count;
                total.bytes += table.bytes;
                for (const std::string& place : {source, destination})
                    if (place != HOST) gpus.insert(place);
            }
        }
    };

    // Writes a file atomically, so that it appears complete or not at all.
    template <class Fill>
    void write_whole(const char* suffix, Fill fill) const {
        std::string name = format("ledger-%s-%d.%s", host_name().c_str(), getpid(), suffix), folder = folder_;
        std::string path = folder + "/" + name, draft = folder + "/." + name + ".part";
        FILE* file = std::fopen(draft.c_str(), "w");
        if (file) fill(file);
        bool written = file && !std::ferror(file);
        if (file && std::fclose(file) != 0) written = false;
        if (written && std::rename(draft.c_str(), path.c_str()) == 0) return;
        std::string cause = std::strerror(errno);
        std::remove(draft.c_str());
        throw Failure("cannot write " + path + ": " + cause);
    }

    static std::string description(const EventTable& table) {
        std::string labels, fields;
        for (const auto& [key, text] : table.labels)
            labels += (labels.empty() ? "" : ", ") + json_string(key) + ": " + json_string(text);
        for (const char* field : table.fields) fields += (fields.empty() ? "" : ", ") + json_string(field);
        return R"("kind": )" + json_string(table.kind) + R"(, "name": )" + json_string(table.name) +
               R"(, "labels": {)" + labels + R"(}, "fields": [)" + fields + "]";
    }

    // Returns the host name, with any character that is unsafe in a file name or in JSON replaced.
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

    std::string json(const char* workload, bool verified, const Tables& tables) const {
        Totals totals;
        for (const EventTable* table : event_tables()) totals.add(*table);
        auto events = [](const auto& alike) {
            size_t rows = 0, count = 0;
            for (const EventTable* table : alike.second) rows += table->rows, count += table->count;
            return "{" + alike.first + format(R"(, "rows": %zu, "left_out": %zu})", rows, count - rows);
        };
        auto count = [](const auto& item) { return format(R"("%s": %zu)", item.first.c_str(), item.second); };
        auto copies = [](const auto& item) {
            return format(R"({%s, "count": %zu, "bytes": %zu})", item.first.c_str(), item.second.count,
                          item.second.bytes);
        };
        std::string text = "{\n  \"format\": 1";
        auto add = [&](const char* key, const std::string& own) { text += ",\n  " + json_string(key) + ": " + own; };
        add("workload", json_string(workload));
        add("host", json_string(host_name()));
        add("pid", format("%d", getpid()));
        add("rank", rank());
        add("verified", verified ? "true" : "false");
        add("gpus", "[" + listed(totals.gpus, json_string) + "]");
        add("calls", "{" + listed(totals.calls, count) + "}");
        add("kernels", "{" + listed(totals.kernels, count) + "}");
        add("kernels_by_gpu", "{" + listed(totals.kernels_by_gpu, count) + "}");
        add("copies", "[" + listed(totals.copies, copies) + "]");
        add("libraries", "[" + listed(libraries_, json_string) + "]");
        add("measurements", "[" + listed(measurements_, [](const std::string& one) { return one; }) + "]");
        add("events", "[" + listed(tables, events) + "]");
        for (const auto& [key, value] : further_) add(key.c_str(), value);
        return text + "\n}\n";
    }

    const char* folder_ = nullptr;
    std::mutex mutex_;
    std::map<std::string, std::string> further_;
    std::vector<std::string> measurements_;
    std::set<std::string> libraries_;
};

inline Ledger ledger;

}  // namespace workload

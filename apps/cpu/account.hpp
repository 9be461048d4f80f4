// Writes the ledger of a CPU workload.
#pragma once

#include "../common/ledger.hpp"
#include "truth.hpp"

namespace cpu {

using workload::format;

// Made first in `main`, and in the child of a fork.
class Account {
  public:
    explicit Account(const char* name, bool is_child = false) : name_(std::string("cpu/") + name) {
        markers();
        started_ = now();
        if (is_child) add("parent", format("%d", getppid()));
    }

    Nanoseconds started() const { return started_; }

    // `value` is JSON.
    void add(const char* key, const std::string& value) { ledger_.add(key, value); }

    // The exit status. All other threads must have ended.
    int close(bool verified = true) {
        add("started", format("%lld", started_));
        add("ended", format("%lld", now()));
        add("threads", threads());
        std::printf("Result: %s\n", verified ? "PASSED" : "FAILED");
        try {
            if (const char* folder = std::getenv("HARNESS_LEDGER_DIR")) ledger_.write(folder, name_.c_str(), verified);
        } catch (const workload::Failure& failure) {
            std::fprintf(stderr, "Error: %s\n", failure.what());
            return 1;
        }
        return verified ? 0 : 1;
    }

  private:
    // In the order in which they began.
    static std::string threads() {
        std::string text;
        for (const Thread* thread = latest_thread; thread; thread = thread->earlier) {
            std::string regions;
            for (const Calls& calls : thread->calls) regions += (regions.empty() ? "" : ",\n      ") + json(calls);
            std::string own = format(R"({"tid": %ld, "regions": [)", thread->id) + regions + "]}";
            text = "\n    " + own + (text.empty() ? "" : ",") + text;
        }
        return "[" + text + "]";
    }

    static std::string json(const Calls& calls) {
        std::string within;
        int depth = 0;
        for (const Calls* outer = calls.within; outer; outer = outer->within)
            within = '"' + outer->name + (depth++ ? "\", " : "\"") + within;
        return format(R"({"name": "%s", "within": [%s], "depth": %d, )", calls.name.c_str(), within.c_str(), depth) +
               format(R"("count": %lld, "bytes": %lld, )", calls.count, calls.bytes) +
               format(R"("inner_ns": %lld, "outer_ns": %lld, "shortest_ns": %lld, "longest_ns": %lld, )", calls.inner,
                      calls.outer, calls.shortest_inner, calls.longest_outer) +
               format(R"("first_start": %lld, "last_end": %lld})", calls.first_start, calls.last_end);
    }

    const std::string name_;
    Nanoseconds started_;
    workload::Ledger ledger_;
};

}  // namespace cpu

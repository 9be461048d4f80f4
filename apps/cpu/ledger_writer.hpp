// Writes the ledger of a CPU workload.
#pragma once

#include "../common/ledger.hpp"
#include "truth.hpp"

namespace cpu {

using workload::format;
using workload::json_string;

// The ledger of one CPU process. Construct it first in `main`, and first in the child of a fork.
class LedgerWriter {
  public:
    explicit LedgerWriter(const char* name, bool is_child = false, const char* folder = "cpu/")
        : name_(std::string(folder) + name) {
        try {
            ledger_.open();
        } catch (const workload::BadArgument& error) {
            std::fprintf(stderr, "Error: %s\n", error.what());
            std::exit(2);
        }
        markers();
        started_ = now();
        if (is_child) add("parent", format("%d", getppid()));
    }

    Nanoseconds started() const { return started_; }

    // Adds a top-level key to the ledger. `value` is JSON.
    void add(const char* key, const std::string& value) { ledger_.add(key, value); }

    // Writes the ledger, and returns the exit status. All other threads must have ended.
    int close(bool verified = true) {
        add("started", format("%lld", started_));
        add("ended", format("%lld", now()));
        add("threads", threads());
        std::printf("Result: %s\n", verified ? "PASSED" : "FAILED");
        try {
            ledger_.write(name_.c_str(), verified);
        } catch (const workload::Failure& failure) {
            std::fprintf(stderr, "Error: %s\n", failure.what());
            return 1;
        }
        return verified ? 0 : 1;
    }

  private:
    // Returns the threads as JSON, in the order in which they began.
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
            within = json_string(outer->name) + (depth++ ? ", " : "") + within;
        return R"({"name": )" + json_string(calls.name) + R"(, "within": [)" + within + "], " +
               format(R"("domain": "%s", "opaque": %s, )", calls.domain, calls.opaque ? "true" : "false") +
               format(R"("depth": %d, "count": %lld, "bytes": %lld, )", depth, calls.count, calls.bytes) +
               format(R"("inner_ns": %lld, "outer_ns": %lld, "shortest_ns": %lld, "longest_ns": %lld, )", calls.inner,
                      calls.outer, calls.shortest_inner, calls.longest_outer) +
               format(R"("first_start": %lld, "last_end": %lld})", calls.first_start, calls.last_end);
    }

    const std::string name_;
    Nanoseconds started_;
    workload::Ledger ledger_;
};

}  // namespace cpu

// Logs every call that the host runtime receives. The mock profiler writes its files from this log. The log shares no
// code with the ledger, because the two are compared with each other.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "observer.hpp"

namespace host {

class CallLog final : public Observer {
  public:
    explicit CallLog(const char* path) : file_(open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
        std::string name = program_invocation_short_name;
        auto needs_escape = [](char letter) { return letter < ' ' || letter == '"' || letter == '\\'; };
        std::replace_if(name.begin(), name.end(), needs_escape, '_');
        log("process", {now(), now()}, R"("name":"%s")", name.c_str());
    }

    void enter(const Call&) override { current_call_ = ++calls_; }

    void leave(const Call& call) override {
        Interval when{call.start, std::max(now(), call.start + 1)};
        std::string arguments;
        for (const Argument& argument : call.arguments) {
            if (!arguments.empty()) arguments += ',';
            arguments.append("\"").append(argument.name).append("\":\"").append(argument.value()).append("\"");
        }
        log("call", when, R"("name":"%s","tid":%ld,"args":{%s})", call.name, thread_id(), arguments.c_str());
    }

    void dispatch(const Dispatch& dispatch) override {
        Size grid = dispatch.grid, workgroup = dispatch.workgroup;
        log("kernel", dispatch.when, R"("name":"%s","tid":%ld,"gpu":"%s","grid":[%u,%u,%u],"workgroup":[%u,%u,%u])",
            dispatch.kernel.c_str(), thread_id(), dispatch.gpu, grid.x, grid.y, grid.z, workgroup.x, workgroup.y,
            workgroup.z);
    }

    void copy(const Transfer& copy, const void*, const void*) override {
        log("copy", copy.when, R"("tid":%ld,"source":"%s","destination":"%s","bytes":%zu)", thread_id(), copy.source,
            copy.destination, copy.bytes);
    }

    void traffic(const Transfer& traffic) override {
        log("traffic", traffic.when, R"("source":"%s","destination":"%s","bytes":%zu)", traffic.source,
            traffic.destination, traffic.bytes);
    }

    void allocate(const Allocation& block) override { log_allocation(block, ""); }
    void release(const Allocation& block) override { log_allocation(block, "-"); }

  private:
    static long thread_id() { return syscall(SYS_gettid); }

    void log_allocation(const Allocation& block, const char* sign) {
        log("allocate", block.when, R"("tid":%ld,"gpu":"%s","bytes":%s%zu,"address":%zu)", thread_id(), block.place,
            sign, block.bytes, reinterpret_cast<size_t>(block.address));
    }

    // Each line takes a single write, so that threads and processes can share the file and a crash loses nothing.
    template <class... Values>
    void log(const char* type, Interval when, const char* fields, Values... values) {
        char own[1024], line[1250];
        std::snprintf(own, sizeof own, fields, values...);
        int length = std::snprintf(line, sizeof line,
                                   R"({"type":"%s","pid":%d,"call":%ld,%s,"start":%lld,"end":%lld})" "\n", type,
                                   getpid(), current_call_, own, when.start, when.end);
        if (file_ >= 0 && write(file_, line, length) == length) return;
        std::perror("Error: cannot write to HARNESS_HOST_CALLS");
        std::_Exit(1);
    }

    const int file_;
    std::atomic<long> calls_{0};
    static inline thread_local long current_call_ = 0;
};

}  // namespace host

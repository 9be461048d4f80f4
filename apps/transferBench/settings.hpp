#pragma once

#include "../common/workload.hpp"

namespace transfer_bench {
using namespace workload;

constexpr const char* HELP = R"(Usage: transferBench [-e LIST] [BYTES]

Copies between every linked pair of GPUs at once, checks the data and prints the bandwidth.

  BYTES                 the size of each transfer: a multiple of 4, with K, M or G (64M, or less with many GPUs)
  -e, --executors LIST  what moves the data: any of gfx, dma, cpu and nic, or all (gfx,dma)
                          gfx  a copy kernel          cpu  memcpy, also to and from GPU memory
                          dma  hipMemcpyPeerAsync     nic  RDMA writes between GPUs, each through its nearest NIC

Environment:
  NUM_ITERATIONS      timed rounds; -N spreads a bounded number of rounds over N seconds (-3)
  NUM_SUBITERATIONS   copies of each transfer in a round (1)
  NUM_WARMUPS         untimed rounds (1)
  NUM_GPU_DEVICES     use the first N GPUs (all)
  A2A_DIRECT          1: only pairs one hop apart; 0: all with peer access (1, or 0 if no pair is that close)
  A2A_LOCAL           1: also from each GPU to itself (0)
  A2A_SERIAL          1: one transfer at a time, so that the links do not affect each other's bandwidth (0)
  A2A_MODE            for gfx: 0 copy, 1 read only, 2 write only, or READS:WRITES (0)
  USE_REMOTE_READ     1: the destination does the work; 0: the source (gfx runs both ways, dma from the source)
  USE_DMA_EXEC        without -e, 1: dma alone; 0: gfx alone
  NUM_QUEUE_PAIRS     concurrent writes between two NICs; a value above 0 enables nic (0, or 1 with -e nic)
  IB_GID_INDEX        the address to use on RoCE ports (0)
  USE_FINE_GRAIN      1: fine-grained GPU memory (1 where pairs are one hop apart)
  NUM_SUB_EXEC        thread blocks for each transfer (as many as the data fills)
  BLOCK_BYTES         each block's share is a multiple of this (256)
  GFX_BLOCK_SIZE      threads in a block (256)
  GFX_UNROLL          16-byte loads that each thread has in flight: 1, 2, 4 or 8 (2)
  GPU_MAX_HW_QUEUES   streams for gfx on each GPU; dma has one for each peer (4)
  USE_HIP_EVENTS      0: time with the CPU's clock, one transfer after another (1)
  HIDE_ENV, SHOW_ITERATIONS, OUTPUT_TO_CSV   1: hide the settings; show each round's time; print CSV (0)

Example: NUM_ITERATIONS=20 transferBench -e gfx 256M
Exit: 0 verified, 1 failed, 2 bad argument, 77 no linked pair of GPUs
)";

struct Settings {
    size_t bytes;  // 0 until the number of pairs is known
    bool gfx = false, dma = false, cpu = false, nic = false;
    int reads = 1, writes = 1;

    int iterations = environment("NUM_ITERATIONS").number(-3, -86'400, 1'000'000'000);
    int subiterations = environment("NUM_SUBITERATIONS").number(1, 1, 1'000'000);
    int warmups = environment("NUM_WARMUPS").number(1, 0, 1'000'000);
    int queue_pairs = environment("NUM_QUEUE_PAIRS").number(0, 0, 64);
    int gid_index = environment("IB_GID_INDEX").number(0, 0, 255);
    int blocks = environment("NUM_SUB_EXEC").number(0, 1, 1 << 20);
    int block_bytes = environment("BLOCK_BYTES").multiple_of(4, 256, 1 << 30);
    int block_size = environment("GFX_BLOCK_SIZE").multiple_of(64, 256, 1024);
    int unroll = environment("GFX_UNROLL").number(2, 1, 8);
    int streams = environment("GPU_MAX_HW_QUEUES").number(4, 1, 128);
    bool local = environment("A2A_LOCAL").flag(false);
    bool serial = environment("A2A_SERIAL").flag(false);
    bool direct = environment("A2A_DIRECT").flag(true);
    bool must_be_direct = environment("A2A_DIRECT").flag(false);
    bool pull = environment("USE_REMOTE_READ").flag(true);
    bool push = !environment("USE_REMOTE_READ").flag(false);
    bool fine_grained = environment("USE_FINE_GRAIN").flag(true);
    bool events = environment("USE_HIP_EVENTS").flag(true);
    bool hide_settings = environment("HIDE_ENV").flag(false);
    bool show_iterations = environment("SHOW_ITERATIONS").flag(false);
    bool csv = environment("OUTPUT_TO_CSV").flag(false);

    explicit Settings(const Arguments& arguments) : bytes(arguments["BYTES"].bytes(0)) {
        if (bytes % 4) arguments["BYTES"].reject("a multiple of 4");
        if (iterations == 0) environment("NUM_ITERATIONS").reject("a count, or minus a number of seconds");
        if (unroll & (unroll - 1)) environment("GFX_UNROLL").reject("1, 2, 4 or 8");
        read_executors(arguments["--executors"]);
        read_mode(environment("A2A_MODE"));
    }

    bool is_plain_copy() const { return reads == 1 && writes == 1; }

    void print() const {
        std::printf("NUM_ITERATIONS=%d NUM_SUBITERATIONS=%d NUM_WARMUPS=%d USE_HIP_EVENTS=%d GPU_MAX_HW_QUEUES=%d\n",
                    iterations, subiterations, warmups, events, streams);
        std::printf("A2A_DIRECT=%d A2A_LOCAL=%d A2A_SERIAL=%d A2A_MODE=%d:%d USE_FINE_GRAIN=%d\n", direct, local,
                    serial, reads, writes, fine_grained);
        std::printf("BLOCK_BYTES=%d GFX_BLOCK_SIZE=%d GFX_UNROLL=%d\n", block_bytes, block_size, unroll);
    }

  private:
    void read_executors(const Value& list) {
        if (!list) {
            gfx = !environment("USE_DMA_EXEC").flag(false);
            dma = environment("USE_DMA_EXEC").flag(true);
        }
        for (const char* rest = list.text; rest;) {
            size_t length = std::strcspn(rest, ",");
            auto is = [&](const char* name) { return length == 3 && strncasecmp(rest, name, 3) == 0; };
            if (!is("all") && !is("gfx") && !is("dma") && !is("cpu") && !is("nic"))
                list.reject("any of gfx, dma, cpu and nic with commas between, or all");
            gfx |= is("gfx") || is("all");
            dma |= is("dma") || is("all");
            cpu |= is("cpu") || is("all");
            nic |= is("nic") || is("all");
            rest = rest[length] ? rest + length + 1 : nullptr;
        }
        nic |= queue_pairs > 0;
    }

    void read_mode(const Value& mode) {
        if (!mode) return;
        const char* colon = std::strchr(mode.text, ':');
        if (colon) {
            reads = Value{"A2A_MODE's READS", std::string(mode.text, colon).c_str()}.number(1, 0, 8);
            writes = Value{"A2A_MODE's WRITES", colon + 1}.number(1, 0, 8);
            if (reads + writes == 0) mode.reject("at least one read or write");
        } else {
            int number = mode.number(0, 0, 2);
            reads = number != 2;
            writes = number != 1;
        }
        if (!is_plain_copy() && !gfx) mode.reject("0 without the gfx executor");
    }
};

}  // namespace transfer_bench

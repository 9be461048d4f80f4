// Pass 1: reads packets in file order, and handles sequences, clocks, descriptors and counter values.
#pragma once

#include <functional>

#include "clocks.h"
#include "queue.h"

namespace scanner {

// A function that decompresses a zlib stream, or throws Damage.
using Inflate = std::function<std::string(Bytes)>;

class PacketReader {
 public:
  PacketReader(Trace& trace, Queue& queue, Inflate inflate)
      : trace_(trace), queue_(queue), inflate_(std::move(inflate)) {}

  // Reads one packet. Throws Damage if the trace processor would reject the whole file because of it. `record` points
  // at the packet's tag, which is at `offset` in the stream.
  void read(Bytes packet, const char* record, uint64_t offset);
  void finish() { trace_.count("clock_sync_failure", clocks_.failures()); }

 private:
  struct Packet;
  enum : uint64_t {  // the TracePacket fields that the scanner reads
    kSnapshot = 6, kEvent = 11, kConfig = 33, kStats = 35, kSyncMarker = 36,
    kSystemInfo = 45, kCompressed = 50, kDescriptor = 60, kServiceEvent = 69,
  };

  struct Defaults {
    uint32_t clock = 0;
    std::optional<uint64_t> track_uuid;
    std::vector<uint64_t> extra_uuids[2];
  };

  struct Sequence {
    bool valid = false;
    uint32_t generation = kNone;
    Defaults defaults;
    std::unordered_map<uint64_t, uint32_t> origins;  // by track uuid
    uint32_t default_origin = kNone;
    std::unordered_map<uint32_t, double> sums;  // by descriptor
    size_t session = 0;                         // the session of its last packet, counted from 1
    int64_t gaps = 0, needing_state = 0, skipped = 0;
  };

  // packets.cpp
  void read_compressed(Bytes deflated);
  void dispatch(const Packet& packet);
  void enqueue(const OtherPacket& packet);
  Sequence& sequence_of(uint32_t id);
  void note_gap(const Packet& packet, Sequence& sequence);
  void update_state(const Packet& packet, Sequence& sequence);
  void start_generation(Sequence& sequence, uint32_t interned);
  void read_defaults(Bytes message, Sequence& sequence);
  void read_interned(Bytes message, Sequence& sequence);

  // events.cpp
  void read_event(Bytes message, int64_t ts, Sequence& sequence);
  bool read_extras(Sequence& sequence);
  bool make_absolute(double& value, uint32_t origin, Sequence& sequence);
  void check_pairing(Origin& origin, Type type, int64_t ts, Text name);
  void drop_event(Bytes why);
  void read_descriptor(Bytes message, int64_t ts, Sequence& sequence);
  void read_counter_descriptor(Bytes message, Descriptor& descriptor);
  void declare(uint32_t index, const Descriptor& descriptor);
  uint32_t descriptor_of(uint64_t uuid);
  uint32_t origin_of(std::optional<uint64_t> uuid, Sequence& sequence);

  // service.cpp
  void read_service_packet(uint64_t kind, Bytes data, int64_t ts);
  void read_stats(Bytes message);
  void report_loss(Bytes stat, int64_t buffer, int64_t value);

  Trace& trace_;
  Queue& queue_;
  Inflate inflate_;
  Clocks clocks_;
  std::unordered_map<uint32_t, Sequence> sequences_;
  std::pair<uint32_t, Sequence*> last_sequence_{};
  std::unordered_map<uint64_t, uint32_t> descriptors_{{0, 0}};
  std::map<std::pair<Bytes, int64_t>, int64_t> session_losses_;
  TrackEvent event_{};
  std::vector<std::pair<uint32_t, double>> extras_;  // origins and values
  int64_t latest_ts_ = 0, offset_ = 0;
  const char* record_ = nullptr;
  std::optional<uint64_t> last_marker_;  // the packet count just after the last sync marker
  bool inflating_ = false;
};

}  // namespace scanner

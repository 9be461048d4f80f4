#include "packets.h"

namespace scanner {
namespace {

constexpr uint64_t kStateCleared = 1, kNeedsState = 2;

}  // namespace

struct PacketReader::Packet {
  // Small enough to be cleared with a few stores, which matters at millions of packets a second.
  int64_t ts = 0;
  uint32_t clock = 0, sequence = 0;
  bool has_ts = false, has_clock = false, cleared = false, needs_state = false, after_gap = false, first = false;
  Bytes interned, defaults;  // their data pointers are null if the packet lacks them
  uint64_t kind = 0;         // the field that holds the packet's data, if any
  Bytes data;
};

void PacketReader::read(Bytes bytes, const char* record, uint64_t offset) {
  record_ = record;
  offset_ = static_cast<int64_t>(offset);
  Packet packet;
  uint64_t unknown = 0;
  Fields field(bytes);
  while (field.next()) {
    switch (field.id) {
      case 8: packet.ts = field.i64(), packet.has_ts = true; break;
      case 58: packet.clock = field.u32(), packet.has_clock = true; break;
      case 10: packet.sequence = field.u32(); break;
      case 13: packet.cleared |= field.value & kStateCleared, packet.needs_state = field.value & kNeedsState; break;
      case 41: packet.cleared |= field.value != 0; break;
      case 42: packet.after_gap = field.value; break;
      case 87: packet.first = field.value; break;
      case 12: packet.interned = field.bytes(); break;
      case 59: packet.defaults = field.bytes(); break;
      case 3: case 79: case 89: case 98: break;  // ids of the user, process, trace and machine
      case kEvent: case kDescriptor: case kSnapshot: case kCompressed:
      case kConfig: case kStats: case kSyncMarker: case kSystemInfo: case kServiceEvent:
        packet.kind = field.id, packet.data = field.bytes();
        break;
      default: unknown = field.id;
    }
  }
  if (field.left()) throw Damage("has a field that overruns it or is malformed");
  if (packet.kind == kCompressed) return read_compressed(packet.data);
  if (!packet.kind && unknown) ++trace_.unread[unknown];
  dispatch(packet);
  ++trace_.packets;
}

void PacketReader::read_compressed(Bytes deflated) {
  if (inflating_) throw Damage("is compressed twice");
  const std::string packets = inflate_(deflated);
  inflating_ = true;
  Fields field(packets);
  bool only_packets = true;
  while (field.next() && (only_packets = field.id == 1 && field.wire == Wire::Sized))
    read(field.bytes(), record_, offset_);
  if (field.left() || !only_packets) throw Damage("inflates to something other than whole packets");
  inflating_ = false;
}

[[gnu::always_inline]] inline void PacketReader::dispatch(const Packet& packet) {
  Sequence& sequence = sequence_of(packet.sequence);
  note_gap(packet, sequence);
  if (packet.cleared || packet.after_gap || packet.defaults.data() || packet.interned.data())
    update_state(packet, sequence);

  if (packet.kind != kEvent) {
    trace_.preamble_packets += packet.kind == kSnapshot || packet.kind == kSyncMarker;
    if (packet.kind == kSnapshot) {
      if (!clocks_.add_snapshot(packet.data, packet.sequence)) trace_.count("invalid_clock_snapshots");
      return;
    }
    read_service_packet(packet.kind, packet.data, packet.ts);
    if (packet.kind == kServiceEvent) return;
  }

  if (packet.needs_state) {
    if (!packet.sequence) throw Damage("needs its sequence's state but has no sequence id");
    ++sequence.needing_state;
    if (!sequence.valid) {
      ++sequence.skipped;
      trace_.count("tokenizer_skipped_packets");
      trace_.note("packet_without_state", offset_);
      return;
    }
  }

  int64_t ts = packet.has_ts ? packet.ts : latest_ts_;
  const uint32_t clock = packet.has_clock ? packet.clock : sequence.defaults.clock;
  if (packet.has_ts && clock && !clocks_.to_trace_time(clock, packet.sequence, ts)) {
    if (packet.kind == kEvent) trace_.note("event_with_unknown_clock", offset_);
    return;
  }
  latest_ts_ = std::max(latest_ts_, ts);

  if (packet.kind == kDescriptor) read_descriptor(packet.data, ts, sequence);
  else if (packet.kind != kEvent) enqueue({ts});
  else if (packet.sequence && packet.has_ts) read_event(packet.data, ts, sequence);
  else drop_event("incomplete_event");
}

void PacketReader::enqueue(const OtherPacket& packet) {
  if (packet.ts < 0) return trace_.count("trace_sorter_negative_timestamp_dropped");
  const bool same_time = !queue_.others.empty() && queue_.others.back().ts == packet.ts;
  if (packet.descriptor != kNone || !same_time) queue_.others.push_back(packet);
}

[[gnu::always_inline]] inline PacketReader::Sequence& PacketReader::sequence_of(uint32_t id) {
  if (last_sequence_.second && last_sequence_.first == id) return *last_sequence_.second;
  Sequence& sequence = sequences_[id];
  if (sequence.generation == kNone) start_generation(sequence, 0);
  last_sequence_ = {id, &sequence};
  return sequence;
}

[[gnu::always_inline]] inline void PacketReader::note_gap(const Packet& packet, Sequence& sequence) {
  if (packet.after_gap && packet.sequence && sequence.session) {
    ++sequence.gaps;
    // Joined traces reuse sequence ids, and the first packet of every sequence has the `after_gap` flag.
    const bool starts_anew = packet.first || (packet.cleared && sequence.session != trace_.sessions.size());
    if (!starts_anew) trace_.note("gap_in_sequence", offset_);
  }
  sequence.session = trace_.sessions.size();
}

void PacketReader::update_state(const Packet& packet, Sequence& sequence) {
  if (!packet.sequence) {
    const int ignored = (packet.cleared || packet.after_gap) + !!packet.defaults.data() + !!packet.interned.data();
    return trace_.count("interned_data_tokenizer_errors", ignored);
  }
  if (packet.cleared) {
    sequence.valid = true;
    sequence.defaults = {};
    start_generation(sequence, 0);
  } else if (packet.after_gap) {
    sequence.valid = false;
  }
  if (packet.defaults.data()) read_defaults(packet.defaults, sequence);
  if (!packet.interned.data()) return;
  if (sequence.valid) read_interned(packet.interned, sequence);
  else trace_.count("tokenizer_skipped_packets");
}

void PacketReader::start_generation(Sequence& sequence, uint32_t interned) {
  const Identity thread = sequence.generation == kNone ? Identity{} : trace_.generations[sequence.generation].thread;
  sequence.generation = trace_.generations.size();
  trace_.generations.push_back({interned, thread});
  sequence.origins = decltype(sequence.origins)();  // clear() would wipe every bucket, each time
  sequence.sums = decltype(sequence.sums)();
  sequence.default_origin = kNone;
}

void PacketReader::read_defaults(Bytes message, Sequence& sequence) {
  Defaults defaults;
  defaults.clock = find(message, 58).u32();
  for (Fields field(find(message, 11).bytes()); field.next();) {
    if (field.id == 11) defaults.track_uuid = field.value;
    if (field.id == 31 || field.id == 45) defaults.extra_uuids[field.id == 45].push_back(field.value);
  }
  sequence.defaults = std::move(defaults);
  start_generation(sequence, trace_.generations[sequence.generation].interned);
}

void PacketReader::read_interned(Bytes message, Sequence& sequence) {
  uint32_t& index = trace_.generations[sequence.generation].interned;
  if (!index) {
    index = trace_.interned.size();
    trace_.interned.emplace_back();
  }
  Interned& interned = trace_.interned[index];
  for (Fields field(message); field.next();) {
    const auto define = [&](Iids& iids, Strings& strings) {
      if (const Field iid = find(field.bytes(), 1); iid.id)
        iids.define(iid.value, strings.intern(find(field.bytes(), 2).bytes()), sequence.generation);
      else trace_.count("interned_data_tokenizer_errors");
    };
    switch (field.id) {
      case 1: define(interned.categories, trace_.strings); break;
      case 2: define(interned.names, trace_.strings); break;
      case 3: define(interned.annotation_names, trace_.annotation_strings); break;
      case 29: define(interned.annotation_texts, trace_.annotation_strings); break;
    }
  }
}

}  // namespace scanner

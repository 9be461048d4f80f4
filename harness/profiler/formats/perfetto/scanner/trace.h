// The result of a scan: the trace processor's tables, and the faults found in the file.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>

#include "annotated.h"

namespace scanner {

constexpr uint64_t kMaxPacketBytes = 256 << 20;
constexpr size_t kMaxEvents = 1 << 29;
constexpr size_t kMaxSliceDepth = 512;
constexpr size_t kMaxTrackAncestors = 100;
constexpr size_t kMaxAnnotationDepth = 200;
constexpr int64_t kUnclosed = -1;

// Thrown for a packet that reading cannot get past. The text completes "the packet there ...".
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Slices {
  Column<int64_t> ts, dur;
  Column<uint32_t> name, category, depth, track, parent;
};

struct Track {
  Text name = 0;
  uint32_t parent = kNone, utid = kNone, upid = kNone;
  uint32_t counter = kNone;
};

struct Counter {
  Text name = 0, unit = 0;
  Column<int64_t> ts;
  Column<double> value;
};

struct Thread {
  uint32_t tid, upid;
  Text name;
};

struct Process {
  uint32_t pid;
  Text name;
};

struct Interned {
  Iids categories, names;                  // into Trace::strings
  Iids annotation_names, annotation_texts;  // into Trace::annotation_strings
};

// The thread or process that a track descriptor describes.
struct Identity {
  std::optional<uint32_t> pid, tid;
  Text name = 0;
};

// The part of a packet sequence between two changes of its defaults or resets of its state.
struct Generation {
  uint32_t interned = 0;
  Identity thread;
};

// One tracing session. A file made by joining files has several.
struct Session {
  std::string service_version;
  std::optional<int64_t> started, disabled;
  bool has_config = false, from_service = false, drained = false, has_stats = false;
};

// The number of faults of one kind, and the position of the first.
struct Finding {
  uint64_t count = 0;
  int64_t first = 0;  // a byte offset in pass 1, a timestamp in pass 2
  Text name = 0;
};

struct Trace {
  Strings strings, annotation_strings;
  Slices slices;  // empty once Python has taken them
  size_t slice_count = 0;
  std::vector<Track> tracks;
  std::vector<Counter> counters;
  std::vector<Thread> threads{{0, 0, 0}};
  std::vector<Process> processes{{0, 0}};

  std::vector<Generation> generations;
  std::vector<Interned> interned{1};
  AnnotatedEvents annotated;
  uint64_t annotated_begins = 0, annotated_ends = 0;
  bool has_flows = false;

  std::map<std::pair<Bytes, int64_t>, int64_t> stats;  // by name and buffer index, which is -1 for a global statistic
  std::map<Bytes, Finding> findings;
  std::map<uint64_t, uint64_t> unread;  // the number of unread packets, by TracePacket field
  std::vector<Session> sessions{1};
  uint64_t packets = 0, preamble_packets = 0;  // the preamble is clock snapshots and sync markers

  [[gnu::cold, gnu::noinline]] void count(Bytes stat, int64_t times = 1) { stats[{stat, -1}] += times; }
  [[gnu::cold, gnu::noinline]] void note(Bytes kind, int64_t where, uint64_t times = 1, Text name = 0) {
    Finding& finding = findings.try_emplace(kind, Finding{0, where, name}).first->second;
    finding.count += std::min(times, UINT64_MAX - finding.count);
  }
  const Interned& interned_in(uint32_t generation) const { return interned[generations[generation].interned]; }
};

}  // namespace scanner

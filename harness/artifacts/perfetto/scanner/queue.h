// What pass 1 hands to pass 2.
#pragma once

#include <tuple>

#include "event.h"

namespace scanner {

struct Event {
  int64_t ts;
  union {
    Label label;
    double value;
  };
  uint32_t origin : 29;  // into Queue::origins
  uint32_t kind : 3;
  uint32_t detail : 31;  // 0 for none, else one more than an index into Trace::details
  uint32_t late : 1;     // it names an interned id that may yet be defined

  Type type() const { return static_cast<Type>(kind); }
};
static_assert(sizeof(Event) == 24);

struct Descriptor {
  enum class Merge { ByName, Never, ByKey };

  bool described = false;
  Text name = 0, unit = 0, merge_key = 0, counter_categories = 0;
  uint32_t parent = 0;  // into Queue::descriptors, whose first is the default track
  Identity identity;
  Merge merge = Merge::ByName;
  bool separate = false, is_counter = false, incremental = false;
  int64_t multiplier = 0;
  uint32_t counter_type = 0, counter = kNone;

  // What a repeated descriptor may not change.
  auto essence() const {
    return std::tie(parent, identity.pid, identity.tid, merge, merge_key, is_counter, incremental, multiplier,
                    counter_type, counter_categories);
  }
};

// The track that events name, and the state that they were written under.
struct Origin {
  uint32_t descriptor, generation;
  bool names_track;
  bool written_in_pairs = true;                    // no END has come before its BEGIN in the file
  std::vector<std::pair<int64_t, Text>> begins{};  // the times and names of those still open, in file order
};

// A packet that is no event. One without a descriptor still decides the order of ties.
struct OtherPacket {
  int64_t ts;
  uint32_t descriptor = kNone;
  Identity identity{};
};

struct Queue {
  Column<Event> events;        // in file order
  std::vector<uint32_t> runs;  // where each stretch of rising timestamps starts
  size_t slice_count = 0;
  std::vector<Descriptor> descriptors{1};
  std::vector<OtherPacket> others;
  std::vector<Origin> origins;

  void push(const Event& event) {
    if (events.size() == kMaxEvents) throw Damage("is past the limit of 536,870,912 events");
    if (!events.size() || event.ts < events[events.size() - 1].ts) runs.push_back(events.size());
    events.push(event);
  }

  // Visits the events by timestamp, and ties in file order. Only runs that overlap in time are merged.
  template <class Visit>
  void in_time_order(Visit visit) const {
    struct Run {
      int64_t ts;
      uint32_t at, end;
      bool operator<(const Run& other) const { return ts != other.ts ? ts < other.ts : at < other.at; }
    };
    std::vector<Run> waiting, heap;
    waiting.reserve(runs.size());
    for (size_t i = 0; i < runs.size(); ++i)
      waiting.push_back({events[runs[i]].ts, runs[i], i + 1 < runs.size() ? runs[i + 1] : uint32_t(events.size())});
    std::stable_sort(waiting.begin(), waiting.end());

    for (auto next = waiting.begin(); next != waiting.end() || !heap.empty();) {
      if (next != waiting.end() && (heap.empty() || *next < heap[0])) {
        heap.push_back(*next++);
        std::push_heap(heap.begin(), heap.end(), [](const Run& a, const Run& b) { return b < a; });
      }
      Run run = heap[0];
      visit(events[run.at++]);
      if (run.at < run.end) {
        run.ts = events[run.at].ts;
      } else {
        run = heap.back();
        heap.pop_back();
        if (heap.empty()) continue;
      }
      size_t hole = 0;
      for (size_t child; (child = 2 * hole + 1) < heap.size(); hole = child) {
        child += child + 1 < heap.size() && heap[child + 1] < heap[child];
        if (run < heap[child]) break;
        heap[hole] = heap[child];
      }
      heap[hole] = run;
    }
  }
};

// Pass 2: fills the tables.
void build_timeline(Queue& queue, Trace& trace);

}  // namespace scanner

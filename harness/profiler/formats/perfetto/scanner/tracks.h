// Pass 2: assigns each descriptor its rows in the track, thread and process tables.
#pragma once

#include <set>

#include "queue.h"

namespace scanner {

class Tracks {
 public:
  Tracks(const Queue& queue, Trace& trace) : queue_(queue), trace_(trace), states_(queue.descriptors.size()) {}

  // Finds the thread or process that a track belongs to. Returns false if a parent track is missing or forms a loop.
  bool resolve(uint32_t descriptor) { return states_[descriptor].resolved || resolve_first(descriptor); }
  void name(const Identity& identity);

  // Returns the track row for an event whose origin has been resolved.
  uint32_t row_for(const Origin& origin, Type type, Text event_name) {
    const State& state = states_[origin.descriptor];
    return state.row != kNone && state.track.utid != kNone ? state.row : find_row(origin, type, event_name);
  }

 private:
  struct State {
    bool resolved = false, is_root = false, placed = false, exists = false;
    Track track;
    uint32_t row = kNone;
    uint32_t siblings = kNone, slot = 0;  // used when tracks with the same name share rows
  };
  struct Slot {
    uint32_t row, user, open;
  };
  struct Siblings {
    std::vector<Slot> slots;
    size_t first_idle = 0;  // no slot before this one is idle
  };

  bool resolve_first(uint32_t descriptor);
  uint32_t find_row(const Origin& origin, Type type, Text event_name);
  bool has_sound_ancestry(uint32_t descriptor) const;
  void place(uint32_t descriptor, Text event_name);
  uint32_t row_as_parent(uint32_t descriptor);
  uint32_t shared_row(uint32_t descriptor, Type type);
  uint32_t add_row(const Track& track);
  uint32_t thread_row(uint32_t utid);
  uint32_t thread_of(uint32_t pid, uint32_t tid);
  uint32_t process_of(uint32_t pid);

  const Queue& queue_;
  Trace& trace_;
  std::vector<State> states_;
  std::vector<Siblings> siblings_;
  std::map<std::tuple<uint32_t, Merge, Text>, uint32_t> siblings_by_key_;
  std::unordered_map<uint32_t, uint32_t> upids_{{0, 0}}, thread_rows_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> utids_{{{0, 0}, 0}};  // by tid and upid
  std::set<uint32_t> described_threads_, described_processes_;
};

}  // namespace scanner

// Converts timestamps of any clock to trace time, using the clock snapshots read so far.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "wire.h"

namespace scanner {

class Clocks {
 public:
  // Adds a clock snapshot. Returns false, and discards it, if it contradicts earlier snapshots.
  bool add_snapshot(Bytes snapshot, uint32_t sequence);

  // Converts `ts` to trace time. Returns false if no chain of snapshots leads from this clock to the trace's.
  bool to_trace_time(uint32_t clock, uint32_t sequence, int64_t& ts) {
    in_use_ = true;
    return clock == trace_clock_ || convert(id_of(clock, sequence), ts);
  }

  // Returns the number of failed conversions that would still fail with the snapshots read since. The trace processor
  // counts only these in its statistics, although it drops the events of all failed conversions.
  int64_t failures();

 private:
  using Id = uint64_t;
  using Group = uint32_t;  // identifies the snapshots that list the same clocks

  struct Readings {
    std::vector<uint32_t> snapshots;
    std::vector<int64_t> ns;
  };
  struct Clock {
    uint64_t multiplier = 1;
    bool incremental = false, goes_back = false;
    int64_t last_ns = 0, failures = 0;
    std::map<Group, Readings> readings;
    std::set<std::pair<Id, Group>> neighbours;
  };
  struct Hop {
    const Readings *from, *to;
  };

  static Id id_of(uint32_t clock, uint32_t sequence);
  bool record(Id id, Bytes reading, Group group, uint32_t snapshot);
  bool convert(Id id, int64_t& ts);
  std::vector<Hop> shortest_path(Id from);

  Id trace_clock_ = 6;  // BOOTTIME
  bool in_use_ = false;
  uint32_t snapshot_count_ = 0;
  std::map<Id, Clock> clocks_;
  std::map<Id, std::vector<Hop>> paths_;
};

}  // namespace scanner

// The queue of events that pass 1 hands to pass 2.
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
  uint64_t origin : 29;  // an index into Queue::origins
  uint64_t kind : 3;
  uint64_t detail : 31;  // its number in Trace::annotated plus 1, or 0 for none
  uint64_t late : 1;     // set if it uses an interned id that is not defined yet

  Type type() const { return static_cast<Type>(kind); }
};
static_assert(sizeof(Event) == 24);

// Stores events in file order, in blocks. Pass 2 frees each block once it is consumed, to make room for the tables.
class Events {
 public:
  size_t size() const { return size_; }
  const Event& operator[](size_t row) const { return blocks_[row / kBlockSize].events[row % kBlockSize]; }

  Event* extend() {
    if (size_++ % kFewEvents == 0) add_room();
    return next_++;
  }
  Event take(size_t row) {
    Block& block = blocks_[row / kBlockSize];
    const Event event = block.events[row % kBlockSize];
    if (++block.taken == kBlockSize) block.faulting = {}, block.events = Column<Event>();
    return event;
  }

 private:
#ifdef FUZZING
  static constexpr size_t kBlockSize = 1 << 9;  // small, so that short inputs fill several blocks
#else
  static constexpr size_t kBlockSize = 1 << 21;  // over 32 MiB, so that malloc returns it to the system at once
#endif
  static constexpr size_t kFewEvents = kBlockSize / 16;  // a smaller trace is not worth a second thread

  [[gnu::noinline]] void add_room() {
    if (size_ % kBlockSize == 1) blocks_.emplace_back().events.reserve(kBlockSize);
    Block& last = blocks_.back();
    if (last.events.size() == kFewEvents) last.faulting = fault_in(last.events.end(), kBlockSize - kFewEvents);
    next_ = last.events.extend(kFewEvents);
  }

  struct alignas(64) Block {
    Column<Event> events;
    size_t taken = 0;
    std::future<void> faulting;
  };
  std::vector<Block> blocks_;
  size_t size_ = 0;
  Event* next_ = nullptr;
};

enum class Merge { ByName, Never, ByKey };  // which sibling tracks share rows

struct Descriptor {
  bool described = false;
  Text name = 0, unit = 0, merge_key = 0, counter_categories = 0;
  uint32_t parent = 0;  // an index into Queue::descriptors, where 0 is the default track
  Identity identity;
  Merge merge = Merge::ByName;
  bool separate = false, is_counter = false, incremental = false;
  int64_t multiplier = 0;
  uint32_t counter_type = 0, counter = kNone;

  // Returns the fields that a repeated descriptor must not change.
  auto essence() const {
    return std::tie(parent, identity.pid, identity.tid, merge, merge_key, is_counter, incremental, multiplier,
                    counter_type, counter_categories);
  }
};

// The track that an event refers to, and the sequence state that it was written under.
struct Origin {
  uint32_t descriptor, generation;
  bool names_track;
  bool written_in_pairs = true;                    // true while no END has come before its BEGIN in the file
  std::vector<std::pair<int64_t, Text>> begins{};  // the times and names of the open slices, in file order
};

// A packet that is not an event. Even one without a descriptor affects the order of events with equal timestamps.
struct OtherPacket {
  int64_t ts;
  uint32_t descriptor = kNone;
  Identity identity{};
};

struct Queue {
  Events events;
  std::vector<uint32_t> runs;  // the first index of each run of increasing timestamps
  int64_t last_ts = 0;
  size_t slice_count = 0;
  std::vector<Descriptor> descriptors{1};
  std::vector<OtherPacket> others;
  std::vector<Origin> origins;

  // Appends an event. The caller fills in the other fields in place, since copying a new struct stalls the CPU.
  Event& add(int64_t ts, Type type, uint32_t origin, uint32_t detail = 0, bool late = false) {
    if (events.size() == kMaxEvents) throw Damage("is past the limit of 536,870,912 events");
    if (ts < std::exchange(last_ts, ts) || !events.size()) runs.push_back(events.size());
    return *new (events.extend()) Event{ts, {}, origin, static_cast<uint32_t>(type), detail, late};
  }
};

// Pass 2: fills the tables.
void build_timeline(Queue& queue, Trace& trace);

}  // namespace scanner

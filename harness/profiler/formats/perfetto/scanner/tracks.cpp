#include "tracks.h"

namespace scanner {

bool Tracks::resolve_first(uint32_t index) {
  State& state = states_[index];
  state.exists = true;
  if (!has_sound_ancestry(index)) return false;
  const Descriptor& descriptor = queue_.descriptors[index];
  if (descriptor.parent) resolve(descriptor.parent);

  // A second descriptor for one thread or process means that its id was reused, so it gets a new row. As in the trace
  // processor, the new row does not count as described, so a third descriptor shares that row.
  const auto [pid, tid, name] = descriptor.identity;
  if (tid) {
    if (!described_threads_.insert(thread_of(*pid, *tid)).second) utids_.erase({*tid, process_of(*pid)});
    state.track.utid = thread_of(*pid, *tid);
  } else if (pid) {
    if (!described_processes_.insert(process_of(*pid)).second) {
      upids_.erase(*pid);
      utids_.erase(utids_.lower_bound({*pid, 0}), utids_.upper_bound({*pid, kNone}));
    }
    state.track.upid = process_of(*pid);
  } else if (descriptor.parent) {
    state.track.utid = states_[descriptor.parent].track.utid;
    state.track.upid = states_[descriptor.parent].track.upid;
  }
  state.is_root = pid.has_value();
  return state.resolved = true;
}

bool Tracks::has_sound_ancestry(uint32_t index) const {
  for (size_t level = 0; level < kMaxTrackAncestors; ++level) {
    if (!index) return true;
    if (!queue_.descriptors[index].described && !states_[index].exists) return false;
    index = queue_.descriptors[index].parent;
  }
  return false;
}

void Tracks::name(const Identity& identity) {
  if (identity.tid) {
    const uint32_t utid = thread_of(*identity.pid, *identity.tid);
    if (identity.name) trace_.threads[utid].name = identity.name;
  } else if (const uint32_t upid = process_of(*identity.pid); !trace_.processes[upid].name) {
    trace_.processes[upid].name = identity.name;
  }
}

uint32_t Tracks::find_row(const Origin& origin, Type type, Text event_name) {
  State& state = states_[origin.descriptor];
  if (state.track.utid == kNone && type != Type::ExtraCounter && (origin.descriptor || !origin.names_track)) {
    if (const Identity& writer = trace_.generations[origin.generation].thread; writer.tid) {
      const uint32_t utid = thread_of(*writer.pid, *writer.tid);
      if (!origin.descriptor) return thread_row(utid);
    }
  }
  if (!state.placed) place(origin.descriptor, event_name);
  return state.row != kNone ? state.row : shared_row(origin.descriptor, type);
}

void Tracks::place(uint32_t index, Text event_name) {
  const Descriptor& descriptor = queue_.descriptors[index];
  State& state = states_[index];
  Track& track = state.track;
  state.placed = true;
  track.name = index || descriptor.described ? descriptor.name : trace_.strings.intern("Default Track");
  track.counter = descriptor.counter;
  if (!track.name && !state.is_root && !descriptor.is_counter) track.name = event_name;
  if (descriptor.parent) {
    const uint32_t parent = row_as_parent(descriptor.parent);
    if (!state.is_root && !states_[descriptor.parent].is_root) track.parent = parent;
  }

  if (descriptor.identity.tid && !descriptor.separate) {
    state.row = thread_row(track.utid);
  } else if (state.is_root || descriptor.is_counter || descriptor.merge == Merge::Never) {
    state.row = add_row(track);
  } else {
    const Text key = descriptor.merge == Merge::ByKey ? descriptor.merge_key : track.name;
    const auto [entry, is_new] =
        siblings_by_key_.try_emplace({descriptor.parent, descriptor.merge, key}, siblings_.size());
    if (is_new) siblings_.emplace_back();
    state.siblings = entry->second;
  }
}

uint32_t Tracks::row_as_parent(uint32_t index) {
  State& state = states_[index];
  if (!state.placed) place(index, 0);
  if (state.row != kNone) return state.row;
  std::vector<Slot>& slots = siblings_[state.siblings].slots;
  if (slots.empty()) slots.push_back({add_row(state.track), kNone, 0});
  return slots[0].row;
}

// Returns the row for a track that shares rows with its siblings. A track keeps its row while it has open slices.
uint32_t Tracks::shared_row(uint32_t index, Type type) {
  State& state = states_[index];
  auto& [slots, first_idle] = siblings_[state.siblings];
  if (state.slot >= slots.size() || slots[state.slot].user != index) {
    while (first_idle < slots.size() && slots[first_idle].open) ++first_idle;
    if (first_idle == slots.size()) slots.push_back({add_row(state.track), index, 0});
    state.slot = first_idle;
    slots[state.slot].user = index;
  }
  Slot& slot = slots[state.slot];
  if (type == Type::Begin) ++slot.open;
  if (type == Type::End && slot.open && !--slot.open) first_idle = std::min<size_t>(first_idle, state.slot);
  return slot.row;
}

uint32_t Tracks::add_row(const Track& track) {
  trace_.tracks.push_back(track);
  return trace_.tracks.size() - 1;
}

uint32_t Tracks::thread_row(uint32_t utid) {
  const auto [entry, is_new] = thread_rows_.try_emplace(utid, trace_.tracks.size());
  if (is_new) trace_.tracks.emplace_back().utid = utid;
  return entry->second;
}

uint32_t Tracks::thread_of(uint32_t pid, uint32_t tid) {
  const uint32_t upid = process_of(pid);
  const auto [entry, is_new] = utids_.try_emplace({tid, upid}, trace_.threads.size());
  if (is_new) trace_.threads.push_back({tid, upid, 0});
  return entry->second;
}

uint32_t Tracks::process_of(uint32_t pid) {
  const auto [entry, is_new] = upids_.try_emplace(pid, trace_.processes.size());
  const uint32_t upid = entry->second;
  if (is_new) {
    trace_.processes.push_back({pid, 0});
    thread_of(pid, pid);
  }
  return upid;
}

}  // namespace scanner

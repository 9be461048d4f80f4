#include "clocks.h"

#include <algorithm>

#include "trace.h"

namespace scanner {
namespace {

constexpr size_t kMaxHops = 4, kMaxClocksInSnapshot = 32;

// Adds with wraparound, since a damaged file can hold any number and signed overflow is undefined.
int64_t wrapping_add(int64_t a, uint64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }

// Hashes clock ids with FNV-1a. If two groups link the same clocks, the trace processor uses the lower hash.
uint32_t hash_of(const std::vector<uint64_t>& ids) {
  uint64_t hash = 0xcbf29ce484222325;
  for (uint64_t id : ids)
    for (int shift = 0; shift < 64; shift += 8) hash = (hash ^ (id >> shift & 0xff)) * 0x100000001b3;
  return static_cast<uint32_t>(hash);
}

}  // namespace

Clocks::Id Clocks::id_of(uint32_t clock, uint32_t sequence) {
  if (clock < 64 || clock >= 128) return clock;
  if (!sequence) throw Damage("uses a sequence-scoped clock but has no sequence id");
  return Id{sequence} << 32 | clock;
}

bool Clocks::add_snapshot(Bytes snapshot, uint32_t sequence) {
  if (const uint32_t primary = find(snapshot, 2).u32(); primary && !in_use_) trace_clock_ = primary;
  std::vector<Id> ids;
  std::vector<Bytes> readings;
  for (Fields field(snapshot); field.next();) {
    if (field.id != 1) continue;
    if (ids.size() == kMaxClocksInSnapshot) throw Damage("is past the limit of 32 clocks in a snapshot");
    ids.push_back(id_of(find(field.bytes(), 1).u32(), sequence));
    readings.push_back(field.bytes());
  }

  paths_.clear();
  const Group group = hash_of(ids);
  ++snapshot_count_;
  for (size_t i = 0; i < ids.size(); ++i)
    if (!record(ids[i], readings[i], group, snapshot_count_)) return false;
  for (Id from : ids)
    for (Id to : ids)
      if (from != to) clocks_[from].neighbours.emplace(to, group);
  return true;
}

bool Clocks::record(Id id, Bytes reading, Group group, uint32_t snapshot) {
  Clock& clock = clocks_[id];
  const bool incremental = find(reading, 3).value;
  const uint64_t multiplier = std::max<uint64_t>(find(reading, 4).value, 1);
  if (clock.readings.empty()) {
    if (incremental && !(id >> 32)) return false;
    clock.incremental = incremental;
    clock.multiplier = multiplier;
  }
  if (clock.incremental != incremental || clock.multiplier != multiplier) return false;
  if (id == trace_clock_ && multiplier != 1) return false;

  clock.last_ns = static_cast<int64_t>(find(reading, 2).value * multiplier);
  Readings& readings = clock.readings[group];
  if (!readings.ns.empty()) {
    if (readings.snapshots.back() == snapshot) return false;
    if (clock.last_ns < readings.ns.back()) {
      if (id == trace_clock_) return false;
      clock.goes_back = true;
    }
  }
  readings.snapshots.push_back(snapshot);
  readings.ns.push_back(clock.last_ns);
  return true;
}

bool Clocks::convert(Id id, int64_t& ts) {
  auto [path, is_new] = paths_.try_emplace(id);
  if (is_new) path->second = shortest_path(id);
  Clock& clock = clocks_[id];
  if (path->second.empty()) {
    ++clock.failures;
    return false;
  }

  int64_t ns = wrapping_add(clock.incremental ? clock.last_ns : 0, static_cast<uint64_t>(ts) * clock.multiplier);
  if (clock.incremental) clock.last_ns = ns;
  for (const auto& [from, to] : path->second) {
    const size_t after = std::upper_bound(from->ns.begin(), from->ns.end(), ns) - from->ns.begin();
    const size_t row = after ? after - 1 : 0;
    const auto twin = std::lower_bound(to->snapshots.begin(), to->snapshots.end(), from->snapshots[row]);
    if (twin == to->snapshots.end() || *twin != from->snapshots[row]) continue;  // the snapshot was discarded partway
    ns = wrapping_add(ns, static_cast<uint64_t>(to->ns[twin - to->snapshots.begin()]) - from->ns[row]);
  }
  ts = ns;
  return true;
}

int64_t Clocks::failures() {
  int64_t count = 0;
  for (const auto& [id, clock] : clocks_)
    if (clock.failures && shortest_path(id).empty()) count += clock.failures;
  return count;
}

std::vector<Clocks::Hop> Clocks::shortest_path(Id from) {
  std::deque<std::pair<Id, std::vector<Hop>>> frontier{{from, {}}};
  std::set<Id> seen{from};
  for (; !frontier.empty(); frontier.pop_front()) {
    const auto& [id, path] = frontier.front();
    Clock& clock = clocks_[id];
    if (clock.goes_back || path.size() == kMaxHops) continue;
    for (const auto& [next, group] : clock.neighbours) {
      if (!seen.insert(next).second) continue;
      std::vector<Hop> longer = path;
      longer.push_back({&clock.readings[group], &clocks_[next].readings[group]});
      if (next == trace_clock_) return longer;
      frontier.emplace_back(next, std::move(longer));
    }
  }
  return {};
}

}  // namespace scanner

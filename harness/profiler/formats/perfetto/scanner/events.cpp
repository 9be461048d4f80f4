// Pass 1: reads track events and track descriptors.
#include "packets.h"

namespace scanner {
namespace {

constexpr size_t kMaxExtraCounters = 8;

}  // namespace

void PacketReader::read_event(Bytes message, int64_t ts, Sequence& sequence) {
  event_.decode(message);
  if (!event_.whole) trace_.note("malformed_event", offset_);
  if (event_.legacy && event_.type == Type::None) {
    ++trace_.unread[kEvent];
    return;
  }

  const Type type = event_.type;
  const bool by_default = !event_.track_uuid && sequence.default_origin != kNone;
  const uint32_t origin = by_default ? sequence.default_origin : origin_of(event_.track_uuid, sequence);
  int misses = 0;
  const Label label = event_.label(trace_, sequence.generation, misses);

  double value = 0;
  if (type == Type::Counter) {
    value = event_.integer ? *event_.integer : event_.real.value_or(0);
    if (!(event_.integer || event_.real) || !make_absolute(value, origin, sequence))
      return drop_event("sample_without_counter");
  }
  if (event_.has_extras && !read_extras(sequence)) return drop_event("sample_without_counter");
  if (ts < 0) {
    trace_.count("trace_sorter_negative_timestamp_dropped");
    return trace_.note(type == Type::Counter ? "sample_before_zero" : "event_before_zero", offset_);
  }

  uint32_t detail = 0;
  if (event_.has_details || misses) {
    // An event with undefined interned ids is decoded again in pass 2.
    const auto position = misses || inflating_ ? std::nullopt : std::optional(offset_ + (message.data() - record_));
    detail = trace_.annotated.add(message, sequence.generation, position) + 1;
    trace_.has_flows |= event_.has_flow;
    trace_.annotated_begins += type == Type::Begin;
    trace_.annotated_ends += type == Type::End;
  }
  Event& event = queue_.add(ts, type, origin, detail, misses);
  if (type == Type::Counter) event.value = value;
  else event.label = label;

  queue_.slice_count += type == Type::Begin || type == Type::Instant;
  check_pairing(queue_.origins[origin], type, ts, label.name);
  if (event_.has_extras)
    for (const auto& [counter, extra] : extras_) queue_.add(ts, Type::ExtraCounter, counter).value = extra;
}

bool PacketReader::read_extras(Sequence& sequence) {
  extras_.clear();
  for (int list : {0, 1}) {
    const auto& [own_uuids, values] = event_.extras[list];
    const auto& uuids = own_uuids.empty() ? sequence.defaults.extra_uuids[list] : own_uuids;
    for (size_t i = 0; i < values.size(); ++i) {
      if (i >= uuids.size() || extras_.size() == kMaxExtraCounters) return false;
      const uint32_t origin = origin_of(uuids[i], sequence);
      double value = values[i];
      if (!make_absolute(value, origin, sequence)) return false;
      // The trace processor treats a zero as the end of the list, and reads all later values as zero too.
      extras_.emplace_back(origin, extras_.empty() || extras_.back().second != 0 ? value : 0);
    }
  }
  return true;
}

// Converts a counter value to an absolute one. Returns false if the track is not a counter.
bool PacketReader::make_absolute(double& value, uint32_t origin, Sequence& sequence) {
  const uint32_t index = queue_.origins[origin].descriptor;
  const Descriptor& descriptor = queue_.descriptors[index];
  if (!descriptor.is_counter) return false;
  if (descriptor.multiplier > 0) value *= static_cast<double>(descriptor.multiplier);
  if (descriptor.incremental) value = sequence.sums[index] += value;
  return true;
}

// Detects an END with an earlier timestamp than its BEGIN. Sorting would hide this fault: the END would close the
// parent slice, and the parent's END would then close this slice.
[[gnu::always_inline]] inline void PacketReader::check_pairing(Origin& origin, Type type, int64_t ts, Text name) {
  if (!origin.written_in_pairs) return;
  if (type == Type::Begin) origin.begins.emplace_back(ts, name);
  if (type != Type::End) return;
  origin.written_in_pairs = !origin.begins.empty();
  if (!origin.written_in_pairs) return;
  const auto [begin, begun] = origin.begins.back();
  origin.begins.pop_back();
  // A profiler writes BEGIN and END events in nested order, but a converter may write all BEGINs first.
  const bool is_pair = origin.begins.empty() || trace_.sessions.back().from_service;
  if (is_pair && ts < begin) trace_.note("end_before_begin", begin, 1, begun);
}

void PacketReader::drop_event(Bytes why) {
  trace_.count("track_event_tokenizer_errors");
  trace_.note(why, offset_);
}

void PacketReader::read_descriptor(Bytes message, int64_t ts, Sequence& sequence) {
  Descriptor descriptor;
  Field uuid, name, static_name, thread, process, counter, merge_key;
  for (Fields field(message); field.next();) {
    switch (field.id) {
      case 1: uuid = field; break;
      case 2: name = field; break;
      case 10: case 13: static_name = field; break;
      case 3: process = field; break;
      case 4: thread = field; break;
      case 8: counter = field; break;
      case 5: descriptor.parent = descriptor_of(field.value); break;
      case 9: descriptor.separate = field.value; break;
      case 15: descriptor.merge = field.value == 2 ? Merge::Never : field.value == 3 ? Merge::ByKey : Merge{}; break;
      case 16: merge_key = field; break;
    }
  }
  if (!uuid.id) return trace_.count("track_event_tokenizer_errors");
  if (name.id || static_name.id) descriptor.name = trace_.strings.intern((name.id ? name : static_name).bytes());
  if (merge_key.id && descriptor.merge == Merge::ByKey)
    descriptor.merge_key = trace_.strings.intern(merge_key.bytes());

  if (thread.id || process.id) {
    const Bytes owner = (thread.id ? thread : process).bytes();
    const Field pid = find(owner, 1), tid = find(owner, 2);
    if (!pid.id || (thread.id && !tid.id)) return trace_.count("track_event_tokenizer_errors");
    const Bytes owner_name = find(owner, thread.id ? 5 : 6).bytes();
    descriptor.identity = {pid.u32(), std::nullopt, owner_name.empty() ? 0 : trace_.strings.intern(owner_name)};
    if (thread.id) descriptor.identity.tid = tid.u32();
    if (thread.id && sequence.valid) trace_.generations[sequence.generation].thread = descriptor.identity;
  } else if (counter.id) {
    read_counter_descriptor(counter.bytes(), descriptor);
  }
  const uint32_t index = descriptor_of(uuid.value);
  declare(index, descriptor);
  enqueue({ts, index, descriptor.identity});
}

void PacketReader::read_counter_descriptor(Bytes message, Descriptor& descriptor) {
  Strings& strings = trace_.strings;
  descriptor.is_counter = true;
  std::string categories;
  uint32_t unit = 0;
  for (Fields field(message); field.next();) {
    switch (field.id) {
      case 1: descriptor.counter_type = field.u32(); break;
      case 2: categories.append(categories.empty() ? "" : ",").append(field.bytes()); break;
      case 3: unit = field.u32(); break;
      case 4: descriptor.multiplier = field.i64(); break;
      case 5: descriptor.incremental = field.value; break;
      case 6: descriptor.unit = strings.intern(field.bytes()); break;
    }
  }
  if (!categories.empty()) descriptor.counter_categories = strings.intern(categories);
  if (descriptor.counter_type == 1 || descriptor.counter_type == 2) {
    unit = descriptor.counter_type;
    if (!descriptor.name) descriptor.name = strings.intern(unit == 1 ? "thread_time" : "thread_instruction_count");
  }
  if (unit >= 1 && unit <= 3) descriptor.unit = strings.intern(unit == 1 ? "ns" : unit == 2 ? "count" : "bytes");
}

void PacketReader::declare(uint32_t index, const Descriptor& descriptor) {
  Descriptor& known = queue_.descriptors[index];
  if ((!index && descriptor.parent) || (known.described && known.essence() != descriptor.essence()))
    return trace_.count("track_event_tokenizer_errors");
  if (!known.described) {
    known = descriptor;
    known.described = true;
    if (known.is_counter) {
      known.counter = trace_.counters.size();
      trace_.counters.emplace_back().unit = known.unit;
    }
  } else if (descriptor.name && (!known.name || known.merge == Merge::Never)) {
    known.name = descriptor.name;
  }
  if (known.is_counter) trace_.counters[known.counter].name = known.name;
}

uint32_t PacketReader::descriptor_of(uint64_t uuid) {
  const auto [entry, is_new] = descriptors_.try_emplace(uuid, queue_.descriptors.size());
  if (is_new) queue_.descriptors.emplace_back();
  return entry->second;
}

uint32_t PacketReader::origin_of(std::optional<uint64_t> uuid, Sequence& sequence) {
  if (!uuid && sequence.defaults.track_uuid.value_or(0) && sequence.default_origin == kNone)
    sequence.default_origin = origin_of(sequence.defaults.track_uuid, sequence);
  uint32_t& origin = uuid ? sequence.origins.try_emplace(*uuid, kNone).first->second : sequence.default_origin;
  if (origin == kNone) {
    if (queue_.origins.size() == kMaxEvents) throw Damage("is past the limit of 536,870,912 events");
    origin = queue_.origins.size();
    queue_.origins.push_back({descriptor_of(uuid.value_or(0)), sequence.generation, uuid.has_value()});
  }
  return origin;
}

}  // namespace scanner

// Pass 2: builds the slices and counter samples, in time order.
#include "order.h"
#include "tracks.h"

namespace scanner {
namespace {

constexpr size_t kSlicesAtOnce = 1 << 22;  // further slices are allocated as the queue is freed

class Timeline {
 public:
  Timeline(const Queue& queue, Trace& trace)
      : queue_(queue), trace_(trace), slices_(trace.slices), tracks_(queue, trace) {
    const size_t room = std::min(queue.slice_count, kSlicesAtOnce);
    for (auto* column : {&slices_.ts, &slices_.dur}) column->reserve(room);
    for (auto* column : {&slices_.name, &slices_.category, &slices_.depth, &slices_.track, &slices_.parent})
      column->reserve(room);
  }

  void add(const OtherPacket& packet) {
    if (packet.descriptor == kNone) return;
    if (!tracks_.resolve(packet.descriptor)) trace_.count("track_event_parser_errors");
    else if (packet.identity.pid) tracks_.name(packet.identity);
  }

  void add(const Event& event) {
    const Type type = event.type();
    const Origin& origin = queue_.origins[event.origin];
    if (type == Type::ExtraCounter) {
      if (!dropped_ && tracks_.resolve(origin.descriptor)) sample(event, tracks_.row_for(origin, type, 0));
      return;
    }

    dropped_ = false;
    if (type == Type::None) return drop(event, "event_without_type");
    const Label label = event.late ? late_label(event) : type == Type::Counter ? Label{} : event.label;
    if (!tracks_.resolve(origin.descriptor)) return drop(event, "event_without_track");
    if (type == Type::Unknown) return drop(event, "event_without_type");

    const uint32_t row = tracks_.row_for(origin, type, label.name);
    if (type == Type::Counter) return sample(event, row);
    if (row >= lanes_.size()) lanes_.resize(row + 1);
    if (lanes_[row].holds_closed) pop_closed(lanes_[row], event.ts, type == Type::Instant);
    if (type == Type::End) end(event, label, row);
    else begin(event, label, row);
  }

  // Reports unmatched ENDs. An END that precedes an unclosed BEGIN is reported as one slice written backwards.
  void report_stray_ends() {
    for (const Lane& lane : lanes_) {
      if (!lane.stray_ends) continue;
      const auto reversed = std::find_if(lane.stack.begin(), lane.stack.end(), [&](uint32_t slice) {
        return slices_.dur[slice] == kUnclosed && slices_.ts[slice] >= lane.first_stray_end;
      });
      if (reversed == lane.stack.end()) trace_.note("end_without_begin", lane.first_stray_end, lane.stray_ends);
      else trace_.note("reversed_slice", slices_.ts[*reversed], lane.stray_ends, slices_.name[*reversed]);
    }
  }

 private:
  using Stack = std::vector<uint32_t>;
  struct Lane {
    Stack stack;
    bool holds_closed = false;
    uint32_t stray_ends = 0;
    int64_t first_stray_end = 0;
  };

  void drop(const Event& event, Bytes why) {
    dropped_ = true;
    trace_.count("track_event_parser_errors");
    trace_.note(why, event.ts);
  }

  Label late_label(const Event& event) {
    const auto kept = trace_.annotated.in_memory(event.detail - 1);
    decoded_.decode(kept.bytes);
    int misses = 0;
    const Label label = decoded_.label(trace_, kept.generation, misses);
    if (misses) {
      trace_.count("interned_data_tokenizer_errors", misses);
      trace_.note("event_with_unknown_string", event.ts);
    }
    return label;
  }

  void sample(const Event& event, uint32_t row) {
    const uint32_t index = trace_.tracks[row].counter;
    if (index == kNone) return;
    trace_.counters[index].ts.push(event.ts);
    trace_.counters[index].value.push(event.value);
    attach(event, AnnotatedEvents::kSample);
  }

  void begin(const Event& event, Label label, uint32_t row) {
    Stack& stack = lanes_[row].stack;
    const auto slice = static_cast<uint32_t>(slices_.ts.size());
    const bool too_deep = stack.size() == kMaxSliceDepth;
    slices_.ts.push(event.ts);
    slices_.dur.push(event.type() == Type::Instant ? 0 : kUnclosed);
    slices_.name.push(label.name);
    slices_.category.push(label.category);
    slices_.track.push(row);
    slices_.depth.push(too_deep ? 0 : stack.size());
    slices_.parent.push(too_deep || stack.empty() ? kNone : stack.back());
    if (too_deep) return event.type() == Type::Instant ? void() : trace_.note("too_deep", event.ts, 1, label.name);
    stack.push_back(slice);
    lanes_[row].holds_closed |= event.type() == Type::Instant;
    attach(event, slice);
  }

  void end(const Event& event, Label label, uint32_t row) {
    Lane& lane = lanes_[row];
    const auto closes = [&](uint32_t slice) {
      return slices_.dur[slice] == kUnclosed && (!label.category || label.category == slices_.category[slice]) &&
             (!label.name || !slices_.name[slice] || label.name == slices_.name[slice]);
    };
    auto match = lane.stack.rbegin();
    while (match != lane.stack.rend() && !closes(*match)) ++match;
    if (match == lane.stack.rend()) {
      if (!lane.stray_ends++) lane.first_stray_end = event.ts;
      return;
    }
    slices_.dur[*match] = event.ts - slices_.ts[*match];
    attach(event, *match);
    if (match == lane.stack.rbegin()) lane.stack.pop_back();
    else lane.holds_closed = true;
  }

  void pop_closed(Lane& lane, int64_t now, bool for_instant) {
    Stack& stack = lane.stack;
    bool open_above = false;
    for (size_t i = stack.size(); i--;) {
      const int64_t dur = slices_.dur[stack[i]];
      if (dur == kUnclosed) {
        open_above = true;
        continue;
      }
      const int64_t end = slices_.ts[stack[i]] + dur;
      if (open_above) {
        if (now <= end) continue;
        trace_.count("misplaced_end_event");
        trace_.note("outlives_parent", slices_.ts[stack.back()], stack.size() - i - 1, slices_.name[stack.back()]);
        for (size_t j = i + 1; j < stack.size(); ++j) slices_.dur[stack[j]] = end - slices_.ts[stack[j]];
        stack.resize(i);
        open_above = false;
      } else if (end < now || (end == now && !(dur == 0 && for_instant))) {
        stack.pop_back();
      }
    }
    const auto is_closed = [&](uint32_t slice) { return slices_.dur[slice] != kUnclosed; };
    lane.holds_closed = std::any_of(stack.begin(), stack.end(), is_closed);
  }

  void attach(const Event& event, uint32_t slice) {
    if (event.detail) trace_.annotated.attach(event.detail - 1, slice);
  }

  const Queue& queue_;
  Trace& trace_;
  Slices& slices_;
  Tracks tracks_;
  std::vector<Lane> lanes_;
  TrackEvent decoded_{};
  bool dropped_ = false;  // if an event is dropped, so are its extra counter values
};

}  // namespace

void build_timeline(Queue& queue, Trace& trace) {
  Timeline timeline(queue, trace);
  std::stable_sort(queue.others.begin(), queue.others.end(), [](auto& a, auto& b) { return a.ts < b.ts; });

  // Merge the events and the other packets by time. On a tie, the list that is being read continues. At the very start,
  // the other packets go first.
  auto other = queue.others.begin();
  bool started = false;
  TimeOrder(queue).for_each([&](const Event& event) {
    if (other != queue.others.end() && (other->ts < event.ts || !started))
      while (other != queue.others.end() && other->ts <= event.ts) timeline.add(*other++);
    started = true;
    timeline.add(event);
  });
  while (other != queue.others.end()) timeline.add(*other++);
  timeline.report_stray_ends();
  trace.slice_count = trace.slices.ts.size();
}

}  // namespace scanner

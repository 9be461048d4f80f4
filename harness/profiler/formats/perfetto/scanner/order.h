// Puts the queue's events in time order, with ties in file order.
#pragma once

#include <future>

#include "queue.h"

namespace scanner {

// Merges the runs of increasing timestamps. The heap holds only the runs that overlap in time.
class alignas(64) TimeOrder {
 public:
  explicit TimeOrder(Queue& queue) : events_(queue.events) {
    waiting_.reserve(queue.runs.size());
    for (size_t i = queue.runs.size(), end = queue.events.size(); i--; end = queue.runs[i])
      waiting_.push_back(key(queue.runs[i], end));
    std::stable_sort(waiting_.begin(), waiting_.end(), std::greater());
  }

  // Visits the events in time order. For a large trace, a second thread merges the next batch at the same time.
  template <class Visit>
  void for_each(Visit visit) {
    Batch spare;
    for (Batch batch = filled({}); !batch.empty();) {
      const auto when = batch.size() == kBatchSize ? std::launch::async | std::launch::deferred : std::launch::deferred;
      auto next = std::async(when, [&] { return filled(std::move(spare)); });
      for (const Event& event : batch) visit(event);
      Batch merged = next.get();
      spare = std::exchange(batch, std::move(merged));
    }
  }

 private:
  // A run packed into one number: the time of its next event, that event's index, and the index of the run's end.
  using Key = __uint128_t;
  static constexpr Key kNever = ~Key{0};

  using Batch = std::vector<Event>;
  static constexpr size_t kBatchSize = 1 << 18;

  // Fills a batch. The batch is passed by value, since sharing a cache line between the threads doubles the time.
  Batch filled(Batch batch) {
    batch.clear();
    batch.reserve(std::min(kBatchSize, events_.size()));
    while (batch.size() < kBatchSize && (count_ || !waiting_.empty())) {
      if (!waiting_.empty() && (!count_ || waiting_.back() < heap_[1])) admit();
      const auto at = static_cast<uint32_t>(heap_[1] >> 32), end = static_cast<uint32_t>(heap_[1]);
      __builtin_prefetch(&events_[std::min(at + 16, end - 1)]);
      batch.push_back(events_.take(at));
      if (at + 1 < end) sink(key(at + 1, end));
      else sink(std::exchange(heap_[count_--], kNever));
    }
    return batch;
  }

  Key key(uint64_t at, uint64_t end) const { return Key(events_[at].ts) << 64 | at << 32 | end; }

  void admit() {
    if (++count_ + 1 >= heap_.size()) heap_.resize(2 * heap_.size(), kNever);
    heap_[count_] = waiting_.back();
    waiting_.pop_back();
    for (size_t i = count_; i > 1 && heap_[i] < heap_[i / 2]; i /= 2) std::swap(heap_[i], heap_[i / 2]);
  }

  // Replaces the top of the heap. It always walks down to a leaf, because branches here would be unpredictable.
  void sink(Key run) {
    Key* const heap = heap_.data();
    size_t hole = 1;
    for (size_t child = 2; child <= count_; hole = child, child *= 2) {
      child += heap[child + 1] < heap[child];
      const Key other = heap[child];
      const uint64_t mask = -uint64_t{other < run};
      const Key difference = (other ^ run) & (Key{mask} << 64 | mask);
      heap[hole] = run ^ difference;
      run = other ^ difference;
    }
    heap[hole] = run;
  }

  Events& events_;
  std::vector<Key> waiting_;                             // the earliest is last
  std::vector<Key> heap_ = std::vector<Key>(4, kNever);  // the root is at index 1
  size_t count_ = 0;
};

}  // namespace scanner

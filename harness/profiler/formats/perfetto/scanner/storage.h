// Containers for millions of rows.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <future>
#include <new>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "wire.h"

namespace scanner {

constexpr uint32_t kNone = UINT32_MAX;

// Advises the kernel to use huge pages. Faulting in a large column 4 KiB at a time takes a fifth of a scan.
inline void prefer_huge_pages(void* data, size_t bytes) {
  if (bytes < (4 << 20)) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(data) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(data) - into_page, bytes + into_page, MADV_HUGEPAGE);
}

// Uses a second thread to fault in the pages that this thread is about to fill. This is only an optimisation.
template <class T>
std::future<void> fault_in(T* data, size_t count) {
  constexpr uintptr_t kHugePage = 2 << 20, kPopulateForWriting = 23;
  return std::async(std::launch::async | std::launch::deferred, [=] {
    const auto first = reinterpret_cast<uintptr_t>(data), end = first + count * sizeof(T);
    for (uintptr_t page = first - first % kHugePage + kHugePage; page + kHugePage <= end; page += kHugePage)
      madvise(reinterpret_cast<void*>(page), kHugePage, kPopulateForWriting);
  });
}

// A vector of plain values that grows with realloc. realloc remaps the pages, whereas std::vector would copy them and
// briefly need twice the memory.
template <class T>
class Column {
 public:
  Column() = default;
  Column(Column&& other) noexcept { swap(other); }
  Column& operator=(Column&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Column() { std::free(data_); }

  [[gnu::noinline]] void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    void* grown = std::realloc(data_, capacity * sizeof(T));
    if (!grown) throw std::bad_alloc();
    data_ = static_cast<T*>(grown);
    capacity_ = capacity;
    prefer_huge_pages(grown, capacity * sizeof(T));
  }
  [[gnu::always_inline]] T* extend(size_t count) {
    if (__builtin_expect(size_ + count > capacity_, 0)) reserve(size_ + count + std::min(size_ / 4 + 16, kLargestStep));
    size_ += count;
    return data_ + size_ - count;
  }
  void push(T value) { *extend(1) = value; }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t row) const { return data_[row]; }
  T& back() const { return data_[size_ - 1]; }

 private:
  static constexpr size_t kLargestStep = (8 << 20) / sizeof(T);  // unused capacity counts against `ulimit -v`

  void swap(Column& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  T* data_ = nullptr;
  size_t size_ = 0, capacity_ = 0;
};

using Text = uint32_t;  // an index into Strings; 0 is NULL

class Strings {
 public:
  Text intern(Bytes text) {
    if (auto known = index_.find(text); known != index_.end()) return known->second;
    const auto id = static_cast<Text>(texts_.size());
    index_.emplace(texts_.emplace_back(text), id);
    return id;
  }
  const std::string& operator[](Text id) const { return texts_[id]; }
  auto begin() const { return texts_.begin(); }
  auto end() const { return texts_.end(); }

 private:
  std::deque<std::string> texts_{1};
  std::unordered_map<Bytes, Text> index_;
};

// Maps interned ids to strings. Writers count up from 1, so most ids fit in a vector, and only outliers go in a map.
class Iids {
 public:
  void define(uint64_t iid, Text text, uint32_t generation) {
    if (get(iid, generation)) return;
    if (iid > dense_.size() + 16) {
      sparse_[iid] = {text, generation};
      return;
    }
    dense_.resize(std::max<size_t>(dense_.size(), iid + 1));
    dense_[iid] = {text, generation};
  }
  // Looks up an id. An event can use ids that its own or an earlier generation defines, even later in the file.
  [[gnu::always_inline]] Text get(uint64_t iid, uint32_t generation) const {
    Entry entry = iid < dense_.size() ? dense_[iid] : Entry{};
    if (!entry.text)
      if (const auto found = sparse_.find(iid); found != sparse_.end()) entry = found->second;
    return entry.generation <= generation ? entry.text : 0;
  }

 private:
  struct Entry {
    Text text;
    uint32_t generation;
  };
  std::vector<Entry> dense_;
  std::unordered_map<uint64_t, Entry> sparse_;
};

}  // namespace scanner

// Records where the events with annotations or flows are in the file. They make up most of a real trace, so they are
// read from the file on demand.
#pragma once

#include <optional>
#include <stdexcept>

#include "storage.h"

namespace scanner {

struct FileChanged : std::runtime_error {
  explicit FileChanged(const std::string& name) : std::runtime_error(name + ": it has changed since it was read") {}
};

class AnnotatedEvents {
 public:
  static constexpr uint32_t kDropped = kNone, kSample = kNone - 1;  // special values for a slice number

  struct Event {
    Bytes bytes;
    uint32_t slice, generation;
  };

  AnnotatedEvents() = default;
  AnnotatedEvents(const AnnotatedEvents&) = delete;
  ~AnnotatedEvents();

  // Leaves the events' bytes in this file, which must be identical to the scanned stream. Without this call, they are
  // copied into memory.
  void leave_in(int descriptor, Bytes name);
  // Adds an event and returns its number. An event with no `position` in the stream is kept in memory.
  uint32_t add(Bytes event, uint32_t generation, std::optional<uint64_t> position);
  void attach(uint32_t number, uint32_t slice) { places_[number].slice = slice; }
  Event in_memory(uint32_t number) const;

  // Visits the wanted events in file order. An event's bytes are valid until the next one is visited.
  template <class Wanted, class Visit>
  void for_each(Wanted wanted, Visit visit) const {
    check_unchanged();
    Window window;
    for (size_t i = 0; i < stretches_.size(); ++i) {
      const Stretch& stretch = stretches_[i];
      const size_t end = i + 1 < stretches_.size() ? stretches_[i + 1].first : places_.size();
      for (size_t number = stretch.first; number < end; ++number) {
        const Place& place = places_[number];
        if (place.slice != kDropped && wanted(place.slice)) visit(cut(stretch, place, bytes_of(stretch, window)));
      }
    }
  }

 private:
  // A range of adjacent events of one generation. Each event then needs only a small offset within the range.
  struct Stretch {
    uint64_t offset;
    uint32_t size, first, generation;
    bool in_file;
  };
  struct Place {
    uint16_t offset, size;  // an event too large for 16 bits gets its own Stretch, and size 0
    uint32_t slice;
  };
  struct Window {
    uint64_t offset = 0;
    std::string bytes;
  };

  static Event cut(const Stretch& stretch, const Place& place, Bytes bytes) {
    return {place.size ? bytes.substr(place.offset, place.size) : bytes, place.slice, stretch.generation};
  }
  Bytes bytes_of(const Stretch& stretch, Window& window) const;
  void check_unchanged() const;

  Column<Stretch> stretches_;
  Column<Place> places_;
  Column<char> memory_;
  int file_ = -1;
  std::string name_;
  timespec modified_{};
};

}  // namespace scanner

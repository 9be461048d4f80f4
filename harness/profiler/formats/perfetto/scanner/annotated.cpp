#include "annotated.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace scanner {
namespace {

constexpr size_t kWindowBytes = 1 << 18;

timespec modified(int file) {
  struct stat status {};
  fstat(file, &status);
  return status.st_mtim;
}

}  // namespace

AnnotatedEvents::~AnnotatedEvents() {
  if (file_ >= 0) close(file_);
}

void AnnotatedEvents::leave_in(int descriptor, Bytes name) {
  name_ = name;
  file_ = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  modified_ = modified(descriptor);
}

uint32_t AnnotatedEvents::add(Bytes event, uint32_t generation, std::optional<uint64_t> position) {
  const bool in_file = position && file_ >= 0;
  const uint64_t start = in_file ? *position : memory_.size(), end = start + event.size();
  if (!in_file) std::copy(event.begin(), event.end(), memory_.extend(event.size()));

  const auto number = static_cast<uint32_t>(places_.size());
  const auto takes_it = [&](const Stretch& last) {
    return last.generation == generation && last.in_file == in_file && end - last.offset <= UINT16_MAX;
  };
  if (!number || !takes_it(stretches_.back())) stretches_.push({start, 0, number, generation, in_file});
  Stretch& stretch = stretches_.back();
  stretch.size = end - stretch.offset;
  const uint16_t size = event.size() <= UINT16_MAX ? event.size() : 0;
  places_.push({static_cast<uint16_t>(start - stretch.offset), size, kDropped});
  return number;
}

AnnotatedEvents::Event AnnotatedEvents::in_memory(uint32_t number) const {
  const auto starts_later = [](uint32_t number, const Stretch& stretch) { return number < stretch.first; };
  const Stretch& stretch = std::upper_bound(stretches_.begin(), stretches_.end(), number, starts_later)[-1];
  return cut(stretch, places_[number], {memory_.begin() + stretch.offset, stretch.size});
}

Bytes AnnotatedEvents::bytes_of(const Stretch& stretch, Window& window) const {
  if (!stretch.in_file) return {memory_.begin() + stretch.offset, stretch.size};
  if (stretch.offset + stretch.size > window.offset + window.bytes.size()) {
    window.offset = stretch.offset;
    window.bytes.resize(std::max<size_t>(kWindowBytes, stretch.size));
    const ssize_t size = pread(file_, window.bytes.data(), window.bytes.size(), window.offset);
    if (size < static_cast<ssize_t>(stretch.size)) throw FileChanged(name_);
    window.bytes.resize(size);
  }
  return Bytes(window.bytes).substr(stretch.offset - window.offset, stretch.size);
}

void AnnotatedEvents::check_unchanged() const {
  if (file_ < 0) return;
  const timespec now = modified(file_);
  if (now.tv_sec != modified_.tv_sec || now.tv_nsec != modified_.tv_nsec) throw FileChanged(name_);
}

}  // namespace scanner

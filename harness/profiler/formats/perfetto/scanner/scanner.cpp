#include "scanner.h"

namespace scanner {
namespace {

constexpr char kPacketTag = 0x0a;
constexpr size_t kBytesCopiedAtOnce = 1 << 14;

}  // namespace

bool Scanner::feed(Bytes piece) {
  if (!damage.empty()) return false;
  try {
    // Copy only enough bytes to complete the packet that the previous piece cut off.
    while (!carried_.empty() && !piece.empty()) {
      const Bytes more = piece.substr(0, kBytesCopiedAtOnce);
      const size_t before = carried_.size(), used = read_packets(carried_.append(more));
      if (used < before) {  // the packet is still incomplete
        piece.remove_prefix(more.size());
        carried_.erase(0, used);
      } else {
        piece.remove_prefix(used - before);
        carried_.clear();
      }
    }
    carried_.append(piece.substr(read_packets(piece)));
  } catch (const Damage& error) {
    damage = error.what();
  }
  return damage.empty();
}

size_t Scanner::read_packets(Bytes bytes) {
  const uint64_t start = offset;
  if (!start && !bytes.empty() && bytes[0] != kPacketTag) throw Damage("does not begin as a packet does");
  while (offset - start < bytes.size()) {
    const Bytes rest = bytes.substr(offset - start);
    if (!rest[0]) {
      const size_t zeros = std::min(rest.find_first_not_of('\0'), rest.size());
      zero_tail += zeros;
      offset += zeros;
      continue;
    }
    if (zero_tail) note_zeros();

    Fields record(rest);
    const bool whole = record.next();
    if (record.stop() == Fields::Stop::Malformed) throw Damage("does not begin as a packet does");
    const bool has_size = record.data;  // a size that the end of the piece cuts off cannot be checked yet
    if (has_size && record.value > kMaxPacketBytes) throw Damage("is past the limit of 256 MiB");
    if (!whole) break;
    if (record.id == 1 && record.wire == Wire::Sized) packets_.read(record.bytes(), rest.data(), offset);
    else trace.note("foreign_record", offset);
    offset += rest.size() - record.left();
  }
  return offset - start;
}

void Scanner::note_zeros() {
  trace.note(zero_tail == 1 ? "stray_zero" : "hole", offset - zero_tail, zero_tail);
  zero_tail = 0;
}

void Scanner::finish() {
  if (damage.empty() && !carried_.empty()) {
    if (carried_[0] == kPacketTag) cut_bytes = carried_.size();
    else damage = "does not begin as a packet does";
  }
  if (zero_tail == 1) note_zeros();
  carried_ = std::string();
  packets_.finish();
  build_timeline(queue_, trace);
  queue_ = Queue();
}

}  // namespace scanner

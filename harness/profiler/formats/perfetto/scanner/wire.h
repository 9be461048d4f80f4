// Decodes the protobuf wire format. Every length is checked here, and no other code touches raw bytes.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace scanner {

using Bytes = std::string_view;

enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 };

struct Field {
  uint64_t id = 0;
  Wire wire = Wire::Varint;
  uint64_t value = 0;  // for a length-delimited field, its size
  const char* data = nullptr;

  Bytes bytes() const { return wire == Wire::Sized ? Bytes(data, value) : Bytes(""); }
  uint32_t u32() const { return static_cast<uint32_t>(value); }
  int64_t i64() const { return static_cast<int64_t>(value); }
  double real() const {
    double number;
    std::memcpy(&number, &value, sizeof number);
    return number;
  }
};

// Iterates over the fields of one message: `for (Fields field(bytes); field.next();)`.
class Fields : public Field {
 public:
  enum class Stop { End, Cut, Malformed };

  explicit Fields(Bytes message) : at_(message.data()), end_(at_ + message.size()) {}

  // Moves to the next field. If that field cannot be read, `left` still counts its bytes.
  [[gnu::always_inline]] bool next() {
    if (at_ == end_) return false;
    // Most fields are a one-byte tag and then a one-byte number or size.
    const uint64_t pair = left() < 2 ? 0 : little_endian(at_, 2);
    if (__builtin_expect(!(pair & 0x8085) && pair & 0x78, 1)) {
      id = pair >> 3 & 15;
      wire = static_cast<Wire>(pair & 2);
      value = pair >> 8;
      data = at_ + 2;
      const size_t size = wire == Wire::Sized ? value : 0;
      if (size > left() - 2) return fail(Stop::Cut);
      at_ = data + size;
      return true;
    }
    const char* at = at_;
    uint64_t tag;
    if (!varint(at, tag)) return false;
    id = tag >> 3;
    wire = static_cast<Wire>(tag & 7);
    if (tag < 8) return fail(Stop::Malformed);
    if (wire == Wire::Varint) {
      if (!varint(at, value)) return false;
    } else if (wire == Wire::Sized) {
      if (!varint(at, value)) return false;
      data = at;
      if (value > static_cast<uint64_t>(end_ - at)) return fail(Stop::Cut);
      at += value;
    } else if (wire == Wire::Fixed64 || wire == Wire::Fixed32) {
      const int size = wire == Wire::Fixed64 ? 8 : 4;
      if (end_ - at < size) return fail(Stop::Cut);
      value = wire == Wire::Fixed64 ? little_endian(at, 8) : little_endian(at, 4);
      at += size;
    } else {
      return fail(Stop::Malformed);
    }
    at_ = at;
    return true;
  }

  Stop stop() const { return stop_; }
  size_t left() const { return end_ - at_; }

 private:
  static uint64_t little_endian(const char* at, size_t size) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    uint64_t number = 0;
    std::memcpy(&number, at, size);
    return number;
  }

  [[gnu::always_inline]] bool varint(const char*& at, uint64_t& out) {
    if (at != end_ && __builtin_expect(!(*at & 0x80), 1)) {
      out = static_cast<uint8_t>(*at++);
      return true;
    }
    if (end_ - at >= 8) {  // decode a long number, such as a timestamp, in one step
      uint64_t bits = little_endian(at, 8);
      if (const uint64_t ends = ~bits & 0x8080808080808080) {
        bits &= (ends ^ (ends - 1)) & 0x7f7f7f7f7f7f7f7f;
        bits = (bits & 0x007f007f007f007f) | (bits & 0x7f007f007f007f00) >> 1;
        bits = (bits & 0x00003fff00003fff) | (bits & 0x3fff00003fff0000) >> 2;
        out = (bits & 0x000000000fffffff) | (bits & 0x0fffffff00000000) >> 4;
        at += __builtin_ctzll(ends) / 8 + 1;
        return true;
      }
    }
    out = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      if (at == end_) return fail(Stop::Cut);
      const auto byte = static_cast<uint8_t>(*at++);
      out |= uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return true;
    }
    return fail(Stop::Malformed);
  }

  [[gnu::always_inline]] bool fail(Stop why) {
    stop_ = why;
    return false;
  }

  const char* at_;
  const char* end_;
  Stop stop_ = Stop::End;
};

// Returns the last field with this id. If there is none, the result has id 0, value 0 and no bytes.
inline Field find(Bytes message, uint64_t id) {
  Field found;
  for (Fields field(message); field.next();)
    if (field.id == id) found = field;
  return found;
}

}  // namespace scanner

// Splits a stream of bytes, given in pieces of any size, into packets.
#pragma once

#include "packets.h"

namespace scanner {

class Scanner {
 public:
  explicit Scanner(Inflate inflate) : packets_(trace, queue_, std::move(inflate)) {}

  // Scans the next piece. Returns false once the stream is damaged, after which further bytes are ignored.
  bool feed(Bytes piece);
  // Ends the stream and fills the tables. Call it once.
  void finish();

  Trace trace;
  uint64_t offset = 0;     // the number of bytes that could be read
  std::string damage;      // why reading stopped, if it stopped before the end
  uint64_t cut_bytes = 0;  // the size of an incomplete last packet
  uint64_t zero_tail = 0;  // the number of zero bytes at the end

 private:
  size_t read_packets(Bytes bytes);
  void note_zeros();

  Queue queue_;
  PacketReader packets_;
  std::string carried_;  // the start of a packet that the next piece continues
};

}  // namespace scanner

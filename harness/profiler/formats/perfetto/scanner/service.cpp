// Pass 1: reads the tracing service's packets about the session and about lost data.
#include "packets.h"

namespace scanner {
namespace {

constexpr std::pair<uint64_t, Bytes> kBufferLosses[] = {
    {3, "traced_buf_chunks_overwritten"}, {6, "traced_buf_patches_failed"},
    {9, "traced_buf_abi_violations"},     {18, "traced_buf_chunks_discarded"},
    {19, "traced_buf_trace_writer_packet_loss"},
};

}  // namespace

void PacketReader::read_service_packet(uint64_t kind, Bytes data, int64_t ts) {
  // The service opens each session with clock snapshots, a marker and the configuration, in that order.
  if (kind == kConfig && trace_.sessions.back().has_config) {
    trace_.sessions.emplace_back();
    session_losses_.clear();
  }
  Session& session = trace_.sessions.back();
  if (kind == kConfig) {
    session.has_config = true;
    session.from_service = last_marker_ == trace_.packets;
  }
  if (kind == kSyncMarker) last_marker_ = trace_.packets + 1;
  if (kind == kSystemInfo) session.service_version = find(data, 4).bytes();
  if (kind == kStats) {
    session.has_stats = true;
    read_stats(data);
  }
  if (kind == kServiceEvent) {
    if (find(data, 2).value) session.started = ts;
    if (find(data, 5).value) session.disabled = ts;
    if (find(data, 4).value && session.disabled) session.drained = true;
  }
}

void PacketReader::read_stats(Bytes message) {
  report_loss("traced_chunks_discarded", -1, find(message, 8).i64());
  report_loss("traced_flushes_failed", -1, find(message, 14).i64());
  if (find(message, 15).value == 2) {
    trace_.count("traced_final_flush_failed");
    trace_.note("traced_final_flush_failed", offset_);
  }

  int64_t buffer = 0;
  std::map<int64_t, std::pair<int64_t, int64_t>> gaps_and_lost_sequences;
  for (Fields field(message); field.next();) {
    if (field.id == 1) {
      for (const auto& [id, stat] : kBufferLosses) report_loss(stat, buffer, find(field.bytes(), id).i64());
      ++buffer;
    } else if (field.id == 18) {
      const auto writer = sequences_.find(find(field.bytes(), 1).u32());
      if (writer == sequences_.end()) continue;
      const Sequence& sequence = writer->second;
      auto& [gaps, lost] = gaps_and_lost_sequences[find(field.bytes(), 4).u32()];
      gaps += sequence.gaps;
      lost += sequence.needing_state && sequence.skipped == sequence.needing_state;
    }
  }
  for (const auto& [index, totals] : gaps_and_lost_sequences) {
    trace_.stats[{"traced_buf_sequence_packet_loss", index}] = totals.first;
    trace_.stats[{"traced_buf_incremental_sequences_dropped", index}] = totals.second;
  }
}

// Records a loss statistic. The stats table shows only the last value, as the trace processor does. That can hide an
// earlier loss, so each increase within a session is also reported as a finding.
void PacketReader::report_loss(Bytes stat, int64_t buffer, int64_t value) {
  trace_.stats[{stat, buffer}] = value;
  if (!value) return;
  int64_t& reported = session_losses_[{stat, buffer}];
  if (value > reported) trace_.note(stat, offset_, value - std::exchange(reported, value));
}

}  // namespace scanner

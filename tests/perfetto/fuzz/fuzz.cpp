// libFuzzer's entry: no input may crash either reader, and how a trace is cut into pieces may not change the result.
#include <sys/mman.h>

#include <cstdlib>

#include "../../rocpd/pages/pages.h"
#include "details.h"
#include "scanner.h"

using namespace scanner;

namespace {

auto scan(Bytes input, size_t piece) {
  // "Compressed" packets hold plain ones here, so that mutations reach them.
  Scanner scanner([](Bytes deflated) { return std::string(deflated); });
  for (size_t at = 0; at < input.size() && scanner.feed(input.substr(at, piece)); at += piece) {
  }
  scanner.finish();

  const Trace& trace = scanner.trace;
  const Slices& slices = trace.slices;
  for (size_t row = 0; row < slices.ts.size(); ++row) {
    const bool in_order = !row || slices.ts[row - 1] <= slices.ts[row];
    const bool after_parent = slices.parent[row] == kNone || slices.parent[row] < row;
    const bool has_track = slices.track[row] < trace.tracks.size();
    if (!in_order || !after_parent || slices.dur[row] < kUnclosed || !has_track) std::abort();
  }
  size_t arguments = 0;
  const auto all = [&](uint32_t slice) { return slice < slices.ts.size(); };
  read_arguments(trace, all, [&](auto, const auto& rows) { arguments += rows.size(); });
  arguments += read_columns(trace, all, {{"corr_id"}, {"tid"}, {"begin_ns"}}).pairs.size();
  arguments += first_flows(trace, all).size() + count_errors(trace).skipped;
  return std::tuple(scanner.offset, scanner.damage, scanner.cut_bytes, scanner.zero_tail, trace.packets, trace.stats,
                    slices.ts.size(), arguments, read_flows(trace, slices.ts.begin(), slices.dur.begin()));
}

void read_pages(Bytes input) {
  static const int file = memfd_create("database", 0);
  if (ftruncate(file, 0) || pwrite(file, input.data(), input.size(), 0) < 0) std::abort();
  try {
    const pages::Database database(file, input.size());
    const auto leaves = database.leaves(2);
    const size_t rows = database.integers(leaves, {0, 2, 3}, 0)[0].size();
    if (database.reals(leaves, 2).size() != rows || database.first_alike(leaves, {1, 3}).size() != rows) std::abort();
  } catch (const pages::Damage&) {
  } catch (const pages::NotPlain&) {
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Bytes input(reinterpret_cast<const char*>(data), size);
  if (input.substr(0, 6) == "SQLite") read_pages(input);
  else if (scan(input, size) != scan(input, 1 + size % 61)) std::abort();
  return 0;
}

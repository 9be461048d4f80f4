// Decodes debug annotations and flows on demand.
#pragma once

#include <functional>
#include <variant>

#include "trace.h"

namespace scanner {

struct Argument {
  enum class Kind { Int, Uint, Bool, Pointer, Real, String };

  Bytes key;      // without the `debug.` prefix
  Text key_code;  // equal keys have the same code within one pass
  Kind kind;
  std::variant<int64_t, double, Bytes> value;
};

struct AnnotationErrors {
  int64_t skipped = 0, unknown_iids = 0;
};

// Calls `visit` once for each wanted slice that has annotations, in the order of their ids.
void read_arguments(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted,
                    const std::function<void(uint32_t slice, const std::vector<Argument>&)>& visit);

// Returns a key without its array indices.
std::string flat_key(Bytes key);

// A table with one row for each argument of each slice, in slice order.
struct ArgumentTable {
  Column<uint32_t> slice, key;
  Column<uint8_t> kind;
  Column<int64_t> value;  // an integer, the bits of a double, or an index into `texts`
  std::vector<std::string> keys;
  Strings texts;
};
ArgumentTable read_argument_table(const Trace& trace);

AnnotationErrors count_errors(const Trace& trace);

// The names of the integer annotations to store for each slice, to store for each set, and to skip. All other scalar
// annotations are stored as text.
struct Keys {
  std::vector<Bytes> by_slice, by_set, ignored;
};

// The scalar annotations of many slices. Slices that differ only in their `by_slice` numbers share a set.
struct AnnotationColumns {
  std::vector<std::vector<int64_t>> by_slice, by_set;  // one column per key; empty in by_slice if no slice has the key
  std::vector<int32_t> set_of_slice;                   // set 0 is empty
  std::vector<int32_t> sets, pairs;                    // one row for each text annotation of each set
  Strings texts;                                       // indexed by `pairs`: the key, a NUL, and the value as text
};
constexpr int64_t kAbsent = -1;

AnnotationColumns read_columns(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted, const Keys& keys);

// Returns false if no annotation can have this name. It decodes nothing, so it is faster than reading the columns.
bool may_have_annotation(const Trace& trace, Bytes name);

// Returns each slice's first flow id, or an empty vector if no slice has a flow.
std::vector<int64_t> first_flows(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted);

// Pairs of slices that a flow joins, with the earlier slice first.
using Flows = std::vector<std::pair<uint32_t, uint32_t>>;
Flows read_flows(const Trace& trace, const int64_t* starts, const int64_t* durations);

}  // namespace scanner

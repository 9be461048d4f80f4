// Debug annotations and flows, decoded when they are asked for.
#pragma once

#include <functional>
#include <variant>

#include "trace.h"

namespace scanner {

struct Argument {
  enum class Kind { Int, Uint, Bool, Pointer, Real, String };

  Bytes key;      // without the `debug.` in front
  Text key_code;  // the same for equal keys, within one reading
  Kind kind;
  std::variant<int64_t, double, Bytes> value;
};

struct AnnotationErrors {
  int64_t skipped = 0, unknown_iids = 0;
};

// Calls `visit` once for each wanted slice that has annotations, in the order of their ids.
void read_arguments(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted,
                    const std::function<void(uint32_t slice, const std::vector<Argument>&)>& visit);

// A key without its array indices.
std::string flat_key(Bytes key);

// A row for each argument of each slice, in the order of the slices.
struct ArgumentTable {
  Column<uint32_t> slice, key;
  Column<uint8_t> kind;
  Column<int64_t> value;  // a whole number, the bits of a real, or an index into `texts`
  std::vector<std::string> keys;
  Strings texts;
};
ArgumentTable read_argument_table(const Trace& trace);

AnnotationErrors count_errors(const Trace& trace);

// Which whole numbers go where. All other plain annotations become texts.
struct Keys {
  std::vector<Bytes> by_slice, by_set, ignored;
};

// The plain annotations of many slices at once. Slices that differ only in numbers `by_slice` share a set.
struct AnnotationColumns {
  std::vector<std::vector<int64_t>> by_slice, by_set;  // for each key; the former are empty where no slice has it
  std::vector<int32_t> set_of_slice;                   // set 0 is empty
  std::vector<int32_t> sets, pairs;                    // a row for each other annotation of each set
  Strings texts;                                       // what `pairs` point to: the key, a NUL, and the value as text
};
constexpr int64_t kAbsent = -1;

AnnotationColumns read_columns(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted, const Keys& keys);

// False if no annotation can have this name. It decodes none, and so is quicker than reading their columns.
bool may_have_annotation(const Trace& trace, Bytes name);

// Each slice's first flow id. Empty where none has one.
std::vector<int64_t> first_flows(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted);

// Pairs of slices: the one that began earlier, then the other.
using Flows = std::vector<std::pair<uint32_t, uint32_t>>;
Flows read_flows(const Trace& trace, const int64_t* starts, const int64_t* durations);

}  // namespace scanner

// Debug annotations and flows, decoded when they are asked for.
#pragma once

#include <functional>
#include <variant>

#include "trace.h"

namespace scanner {

struct Argument {
  enum class Kind { Int, Uint, Bool, Pointer, Real, String };

  std::string key, flat_key;  // without the `debug.` in front
  Kind kind;
  std::variant<int64_t, double, Bytes> value;
};

struct AnnotationErrors {
  int64_t skipped = 0, unknown_iids = 0;
};

// Calls `visit` once for each wanted slice that has annotations, in the order of their ids.
void read_arguments(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted,
                    const std::function<void(uint32_t slice, const std::vector<Argument>&)>& visit);

AnnotationErrors count_errors(const Trace& trace);

// The plain annotations of many slices at once.
struct AnnotationColumns {
  std::vector<std::vector<int64_t>> numbers;  // for each key that was asked for, by slice; empty where none has it
  std::vector<int32_t> slices, pairs;         // a row for each other annotation
  Strings texts;                              // what `pairs` point to: the key, a NUL, and the value as text
};
constexpr int64_t kAbsent = -1;

// Whole numbers under one of `keys` go into columns of their own, and those under one of `ignored` nowhere.
AnnotationColumns read_columns(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted,
                               const std::vector<Bytes>& keys, const std::vector<Bytes>& ignored);

// Each slice's first flow id. Empty where none has one.
std::vector<int64_t> first_flows(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted);

// Pairs of slices: the one that began earlier, then the other.
std::vector<std::pair<uint32_t, uint32_t>> read_flows(const Trace& trace);

}  // namespace scanner

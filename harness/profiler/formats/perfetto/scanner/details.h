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
AnnotationErrors read_arguments(const Trace& trace, const std::function<bool(uint32_t slice)>& wanted,
                                const std::function<void(uint32_t slice, const std::vector<Argument>&)>& visit);

// Pairs of slices: the one that began earlier, then the other.
std::vector<std::pair<uint32_t, uint32_t>> read_flows(const Trace& trace);

}  // namespace scanner

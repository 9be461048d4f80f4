// An array as a column of SQL: each row's value, and a number by which it sorts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sqlite_abi.h"

namespace sql {

using Rows = std::vector<uint32_t>;

class Column {
 public:
  enum class Type { RowNumber, Integer, Real, Text, Display };

  Type type = Type::RowNumber;
  const void* values = nullptr;
  size_t width = 0;                // of a value, in bytes
  const bool* present = nullptr;   // false for NULL; may be left out
  const uint8_t* kinds = nullptr;  // for Display: each row's `Argument::Kind`
  std::vector<std::string> texts;  // what a Text or a Display points to. Each ends at its first NUL
  bool rises = false;              // whole numbers that never fall from one row to the next
  int64_t first = 0;               // for RowNumber

  bool is_text() const { return type == Type::Text || type == Type::Display; }
  bool is_null(uint32_t row) const { return present && !present[row]; }
  int64_t integer(uint32_t row) const {
    if (width == 8) return static_cast<const int64_t*>(values)[row];
    if (width == 4) return static_cast<const int32_t*>(values)[row];
    return width ? static_cast<const uint8_t*>(values)[row] : first + row;
  }

  void give(uint32_t row, sqlite::Context* to) const;

  // Equal values have equal keys, and keys are in SQL's order. A Display's is only a hash. Call `sort` first.
  uint64_t key(uint32_t row) const;
  // The key of the rows that equal this value, if any can. For a column of text, the value must not be a number.
  std::optional<uint64_t> key_of(sqlite::Value* value) const;
  // Stable, with NULL as the least value.
  void sort(Rows& rows, bool descending);

 private:
  using Digits = char[32];

  // The sum turns -0.0 into 0.0, as a table of SQLite's own does.
  double real(uint32_t row) const { return static_cast<const double*>(values)[row] + 0.0; }
  const char* display(uint32_t row, Digits& digits) const;
  void rank_texts();

  std::vector<const char*> distinct_;  // the texts, sorted
  std::vector<uint32_t> ranks_;        // each text's place among those
};

}  // namespace sql

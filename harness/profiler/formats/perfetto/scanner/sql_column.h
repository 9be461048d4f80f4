// Presents an array as a SQL column, giving each row's value and a numeric sort key.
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
  size_t width = 0;                // the size of a value, in bytes
  const bool* present = nullptr;   // false for NULL; may be left out
  const uint8_t* kinds = nullptr;  // for Display: each row's `Argument::Kind`
  std::vector<std::string> texts;  // the strings that Text and Display index, each ending at a NUL
  bool rises = false;              // true for integers that never decrease
  int64_t first = 0;               // for RowNumber

  bool is_text() const { return type == Type::Text || type == Type::Display; }
  bool is_null(uint32_t row) const { return present && !present[row]; }
  int64_t integer(uint32_t row) const {
    if (width == 8) return static_cast<const int64_t*>(values)[row];
    if (width == 4) return static_cast<const int32_t*>(values)[row];
    return width ? static_cast<const uint8_t*>(values)[row] : first + row;
  }

  void give(uint32_t row, sqlite::Context* to) const;

  // Returns a row's sort key. Equal values have equal keys, in SQL's order, but a Display's key is only a hash. Call
  // `sort` first.
  uint64_t key(uint32_t row) const;
  // Returns the key of the rows that equal this value, if any can. For a text column, the value must not be a number.
  std::optional<uint64_t> key_of(sqlite::Value* value) const;
  // Sorts the rows stably, with NULL as the lowest value.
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

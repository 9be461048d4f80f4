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
  const bool* present = nullptr;   // false for a NULL value; the pointer may be null
  const uint8_t* kinds = nullptr;  // for Display: each row's `Argument::Kind`
  std::vector<std::string> texts;  // the strings that Text and Display index, each ending at a NUL
  bool rises = false;              // true for integers that never decrease
  int64_t first = 0;               // the first row's number, for RowNumber

  bool is_text() const { return type == Type::Text || type == Type::Display; }
  bool is_null(uint32_t row) const { return present && !present[row]; }
  int64_t integer(uint32_t row) const {
    if (width == 8) return static_cast<const int64_t*>(values)[row];
    if (width == 4) return static_cast<const int32_t*>(values)[row];
    return width ? static_cast<const uint8_t*>(values)[row] : first + row;
  }

  void give(uint32_t row, sqlite::Context* to) const;

  // Returns a row's sort key. Equal values have equal keys, and keys sort in SQL's order. The key of a Display column
  // is only a hash. Call `sort` first.
  uint64_t key(uint32_t row) const;
  // Returns the key of the rows that equal `value`, or nothing if no row can. A text column takes no numbers.
  std::optional<uint64_t> key_of(sqlite::Value* value) const;
  // Sorts the rows stably, with NULL as the lowest value.
  void sort(Rows& rows, bool descending);

 private:
  using Digits = char[32];

  // Adding 0.0 turns -0.0 into 0.0, as an ordinary SQLite table does.
  double real(uint32_t row) const { return static_cast<const double*>(values)[row] + 0.0; }
  const char* display(uint32_t row, Digits& digits) const;
  void rank_texts();

  std::vector<const char*> distinct_;  // the texts, sorted
  std::vector<uint32_t> ranks_;        // each text's index in distinct_
};

}  // namespace sql

#include "sql_column.h"

#include <charconv>
#include <numeric>

#include "details.h"

namespace sql {
namespace {

constexpr uint64_t kSign = uint64_t{1} << 63;
constexpr size_t kFewestForRadixSort = 1 << 12;
constexpr int kRadixBits = 14;

uint64_t key_of_integer(int64_t number) { return static_cast<uint64_t>(number) ^ kSign; }

uint64_t key_of_real(double number) {
  uint64_t bits;
  number += 0.0;  // -0.0 becomes 0.0
  std::memcpy(&bits, &number, sizeof bits);
  return bits & kSign ? ~bits : bits | kSign;
}

uint64_t hash_of(std::string_view text) { return static_cast<uint32_t>(std::hash<std::string_view>()(text)); }

bool precedes(const char* a, const char* b) { return std::strcmp(a, b) < 0; }

template <class Key>
void sort_stably(uint32_t* begin, uint32_t* end, Key key) {
  const size_t count = end - begin;
  if (count < kFewestForRadixSort) return std::stable_sort(begin, end, [&](auto a, auto b) { return key(a) < key(b); });

  std::vector<uint64_t> keys(count), sorted_keys;
  std::transform(begin, end, keys.begin(), key);
  const auto [low, high] = std::minmax_element(keys.begin(), keys.end());
  const uint64_t least = *low, range = *high - least;
  Rows sorted(count);
  for (int shift = 0; shift < 64 && range >> shift; shift += kRadixBits) {
    const auto digit = [&](uint64_t key) { return (key - least) >> shift & ((1 << kRadixBits) - 1); };
    std::vector<uint32_t> places((1 << kRadixBits) + 1);
    for (uint64_t key : keys) ++places[digit(key) + 1];
    std::partial_sum(places.begin(), places.end(), places.begin());
    const bool is_last = !(range >> shift >> kRadixBits);
    sorted_keys.resize(is_last ? 0 : count);
    for (size_t i = 0; i < count; ++i) {
      const uint32_t place = places[digit(keys[i])]++;
      sorted[place] = begin[i];
      if (!is_last) sorted_keys[place] = keys[i];
    }
    std::copy(sorted.begin(), sorted.end(), begin);
    keys.swap(sorted_keys);
  }
}

}  // namespace

void Column::give(uint32_t row, sqlite::Context* to) const {
  if (is_null(row)) return;
  if (type == Type::Text) return sqlite::result_text(to, texts[integer(row)].c_str(), -1, sqlite::kStatic);
  if (type == Type::Real) return sqlite::result_double(to, real(row));
  if (type != Type::Display) return sqlite::result_int64(to, integer(row));
  Digits digits;
  const char* text = display(row, digits);
  sqlite::result_text(to, text, -1, text == digits ? sqlite::kTransient : sqlite::kStatic);
}

const char* Column::display(uint32_t row, Digits& digits) const {
  using Kind = scanner::Argument::Kind;
  switch (static_cast<Kind>(kinds[row])) {
    case Kind::String: return texts[integer(row)].c_str();
    case Kind::Bool: return integer(row) ? "true" : "false";
    case Kind::Real: return sqlite::xsnprintf(int{sizeof digits}, digits, "%!.15g", real(row));
    case Kind::Pointer:
      std::memcpy(digits, "0x", 2);
      *std::to_chars(digits + 2, std::end(digits), static_cast<uint64_t>(integer(row)), 16).ptr = 0;
      return digits;
    default:
      *std::to_chars(digits, std::end(digits), integer(row)).ptr = 0;
      return digits;
  }
}

uint64_t Column::key(uint32_t row) const {
  if (type == Type::Text) return ranks_[integer(row)];
  if (type == Type::Real) return key_of_real(real(row));
  if (type != Type::Display) return key_of_integer(integer(row));
  Digits digits;
  return hash_of(display(row, digits));
}

std::optional<uint64_t> Column::key_of(sqlite::Value* value) const {
  if (is_text()) {
    const char* text = sqlite::value_type(value) == sqlite::kText ? sqlite::value_text(value) : nullptr;
    if (!text) return std::nullopt;
    if (type == Type::Display) return hash_of(text);
    const auto found = std::lower_bound(distinct_.begin(), distinct_.end(), text, precedes);
    if (found == distinct_.end() || precedes(text, *found)) return std::nullopt;
    return found - distinct_.begin();
  }
  const int kind = sqlite::value_numeric_type(value);
  if (kind != sqlite::kInteger && kind != sqlite::kFloat) return std::nullopt;
  return type == Type::Real ? key_of_real(sqlite::value_double(value)) : key_of_integer(sqlite::value_int64(value));
}

void Column::sort(Rows& rows, bool descending) {
  if (ranks_.empty() && type == Type::Text) rank_texts();
  uint32_t *begin = rows.data(), *end = begin + rows.size();
  if (present) {
    uint32_t* middle = std::stable_partition(begin, end, [&](uint32_t row) { return present[row] == descending; });
    (descending ? end : begin) = middle;
  }
  sort_stably(begin, end, [&](uint32_t row) { return descending ? ~key(row) : key(row); });
}

void Column::rank_texts() {
  Rows order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](auto a, auto b) { return precedes(texts[a].c_str(), texts[b].c_str()); });
  ranks_.resize(texts.size());
  for (uint32_t code : order) {
    const char* text = texts[code].c_str();
    if (distinct_.empty() || precedes(distinct_.back(), text)) distinct_.push_back(text);
    ranks_[code] = distinct_.size() - 1;
  }
}

}  // namespace sql

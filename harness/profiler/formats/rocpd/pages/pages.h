// Reads whole columns from the pages of a SQLite table (sqlite.org/fileformat2.html), several times faster than a
// query. Every length and page number is checked here.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <vector>

namespace pages {

using Bytes = std::string_view;
using Numbers = std::vector<uint32_t>;  // page numbers, or the positions of a record's cells

constexpr int64_t kNull = INT64_MIN + 1;

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Thrown when a value must be read through SQLite, because it is text instead of a number or is not stored.
struct NotPlain : std::runtime_error {
  NotPlain() : std::runtime_error("a value must be read through SQLite") {}
};

// Reads values one after another from a range of bytes.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  [[gnu::always_inline]] Bytes take(uint64_t size) {
    if (size > rest_.size()) overrun();
    const Bytes taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }
  uint64_t big_endian(size_t size) {
    uint64_t number = 0;
    for (const uint8_t byte : take(size)) number = number << 8 | byte;
    return number;
  }
  [[gnu::always_inline]] uint64_t varint() {
    uint64_t number = 0;
    for (int count = 0; count < 8; ++count) {
      const uint8_t byte = take(1)[0];
      number = number << 7 | (byte & 0x7f);
      if (byte < 0x80) return number;
    }
    return number << 8 | big_endian(1);
  }
  Bytes rest() const { return rest_; }

 private:
  [[noreturn, gnu::cold]] static void overrun() { throw Damage("a row runs past its end"); }

  Bytes rest_;
};

// One value of a row. Numbers convert as `CAST` does.
struct Cell {
  uint64_t type = 0;  // SQLite's serial type
  Bytes bytes;

  static uint64_t size_of(uint64_t type) {
    static constexpr uint8_t kSizes[] = {0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0};
    return type < 12 ? kSizes[type] : (type - 12) / 2;
  }
  bool is_integer() const { return type && type < 10 && type != 7; }

  int64_t integer() const {
    if (!is_integer()) {
      const double number = real();
      if (std::isnan(number)) return kNull;
      return number >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(number, -0x1p63));
    }
    if (bytes.empty()) return type - 8;
    const int unused = 64 - 8 * bytes.size();
    return static_cast<int64_t>(Cursor(bytes).big_endian(bytes.size()) << unused) >> unused;
  }
  // Returns the value as a double, or NaN for NULL.
  double real() const {
    if (type >= 12) throw NotPlain();
    if (type != 7) return is_integer() ? static_cast<double>(integer()) : NAN;
    const uint64_t bits = Cursor(bytes).big_endian(8);
    double number;
    std::memcpy(&number, &bits, sizeof number);
    return number;
  }
};

class Row {
 public:
  int64_t rowid = 0;

  void decode(Bytes record) {
    Cursor start(record);
    Cursor body(record);
    const uint64_t header_size = start.varint();
    if (header_size > kLongestHeader) throw Damage("a row has too many values");
    Cursor header(body.take(header_size));
    header.take(record.size() - start.rest().size());
    if (header_size > cells_.size()) cells_.resize(header_size);
    Cell* cell = cells_.data();
    while (!header.rest().empty()) {
      const uint64_t type = header.varint();
      *cell++ = {type, body.take(Cell::size_of(type))};
    }
    count_ = cell - cells_.data();
    if (!body.rest().empty()) throw Damage("a row is longer than its values");
  }
  const Cell& operator[](uint32_t place) const { return place < count_ ? cells_[place] : throw NotPlain(); }

 private:
  static constexpr uint64_t kLongestHeader = 98307;  // SQLite's own limit

  std::vector<Cell> cells_;
  size_t count_ = 0;
};

struct File {
  const int descriptor;

  explicit File(int original) : descriptor(fcntl(original, F_DUPFD_CLOEXEC, 0)) {
    if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  }
  File(const File&) = delete;
  ~File() { close(descriptor); }
};

class Database {
 public:
  // Opens a database. The descriptor is duplicated, so the caller may close it.
  Database(int descriptor, uint64_t file_size) : file_(descriptor), page_size_(kFileHeader) {
    std::string header;
    read(1, header);
    const uint64_t stated = Cursor(Bytes(header).substr(16)).big_endian(2);
    page_size_ = stated == 1 ? 65536 : stated;
    if (page_size_ < 512) throw Damage("the page size in the header is invalid");
    usable_ = page_size_ - static_cast<uint8_t>(header[20]);
    page_count_ = file_size / page_size_;
  }

  // Returns a table's leaf pages, in order. All leaves are at the same depth.
  Numbers leaves(uint32_t root) const {
    std::vector<bool> seen(page_count_ + 1);
    std::string page;
    for (Numbers level{root};;) {
      read(level[0], page);
      if (page[0] == kLeaf) return level.size() == 1 && !cell_count(page) ? Numbers() : level;
      Numbers below;
      for (const uint32_t number : level) {
        read(number, page, kInterior);
        const auto add = [&](Bytes pointer) {
          const uint64_t child = Cursor(pointer).big_endian(4);
          if (child < 2 || child > page_count_ || seen[child]) throw Damage("a page refers to an invalid page");
          seen[child] = true;
          below.push_back(child);
        };
        for_each_cell(page, 12, add);
        add(Bytes(page).substr(8));
      }
      level = std::move(below);
    }
  }

  std::vector<int64_t> rowids(const Numbers& leaves) const {
    std::vector<int64_t> column;
    for_each_row(leaves, [&](const Row& row) { column.push_back(row.rowid); });
    return column;
  }

  // Returns columns as integers. The column at `key` is an INTEGER PRIMARY KEY, whose values are the rowids.
  std::vector<std::vector<int64_t>> integers(const Numbers& leaves, const Numbers& places, int64_t key) const {
    std::vector<std::vector<int64_t>> columns(places.size());
    for_each_row(leaves, [&](const Row& row) {
      for (size_t i = 0; i < places.size(); ++i) {
        const Cell cell = row[places[i]];
        columns[i].push_back(places[i] == key && !cell.type ? row.rowid : cell.integer());
      }
    });
    return columns;
  }

  std::vector<double> reals(const Numbers& leaves, uint32_t place) const {
    std::vector<double> column;
    for_each_row(leaves, [&](const Row& row) { column.push_back(row[place].real()); });
    return column;
  }

  // Returns, for each row, the rowid of the first row that has the same values in these columns.
  std::vector<int64_t> first_alike(const Numbers& leaves, const Numbers& places) const {
    std::vector<int64_t> column;
    std::unordered_map<std::string, int64_t> firsts;
    std::string values;
    for_each_row(leaves, [&](const Row& row) {
      values.clear();
      for (const uint32_t place : places) {
        const Cell cell = row[place];
        values.append(reinterpret_cast<const char*>(&cell.type), sizeof cell.type).append(cell.bytes);
      }
      column.push_back(firsts.try_emplace(values, row.rowid).first->second);
    });
    return column;
  }

 private:
  static constexpr char kInterior = 5, kLeaf = 13;
  static constexpr size_t kFileHeader = 100;

  void read(uint64_t number, std::string& page, char type = 0) const {
    page.resize(page_size_);
    const ssize_t size = number ? pread(file_.descriptor, page.data(), page_size_, (number - 1) * page_size_) : 0;
    if (size != static_cast<ssize_t>(page_size_))
      throw Damage("page " + std::to_string(number) + " is not in the file");
    if (type && page[0] != type) throw Damage("page " + std::to_string(number) + " has an unexpected page type");
  }

  static uint64_t cell_count(Bytes page) { return Cursor(page.substr(3)).big_endian(2); }

  template <class Visit>
  void for_each_cell(Bytes page, size_t header_size, Visit visit) const {
    page = page.substr(0, usable_);
    const size_t count = cell_count(page);
    Cursor offsets(page.substr(header_size));
    for (size_t i = 0; i < count; ++i) {
      const size_t offset = offsets.big_endian(2);
      if (offset < header_size + 2 * count || offset >= usable_) throw Damage("a row lies outside its page");
      visit(page.substr(offset));
    }
  }

  template <class Visit>
  void for_each_row(const Numbers& leaves, Visit visit) const {
    std::string page, spilled;
    Row row;
    bool is_first = true;
    uint64_t spare_pages = page_count_;  // this limit ends a loop among overflow pages
    for (const uint32_t number : leaves) {
      read(number, page, kLeaf);
      if (!cell_count(page)) throw Damage("page " + std::to_string(number) + " has lost its rows");
      size_t used = 0;
      for_each_cell(page, 8, [&](Bytes bytes) {
        Cursor cell(bytes);
        const uint64_t size = cell.varint();
        const auto rowid = static_cast<int64_t>(cell.varint());
        if (!is_first && rowid <= row.rowid) throw Damage("page " + std::to_string(number) + " has rows out of order");
        is_first = false;
        row.rowid = rowid;
        row.decode(size <= usable_ - 35 ? cell.take(size) : with_overflow(cell, size, spilled, spare_pages));
        used += std::max<size_t>(bytes.size() - cell.rest().size(), 4);
        visit(row);
      });
      if (used != used_bytes(page)) throw Damage("page " + std::to_string(number) + " does not account for its bytes");
    }
  }

  // Returns the bytes that a leaf's rows use, according to its header. This reveals a row that was lost from the page.
  size_t used_bytes(Bytes page) const {
    const auto number_at = [&](size_t at) { return Cursor(page.substr(std::min(at, page.size()))).big_endian(2); };
    const size_t content = number_at(5) ? number_at(5) : 65536;
    size_t free = static_cast<uint8_t>(page[7]);
    for (size_t block = number_at(1), last = 0; block; last = block, block = number_at(block)) {
      if (block <= last) throw Damage("a page's free blocks form a loop");
      free += number_at(block + 2);
    }
    return usable_ - content - free;
  }

  Bytes with_overflow(Cursor& cell, uint64_t size, std::string& record, uint64_t& spare_pages) const {
    const uint64_t least = (usable_ - 12) * 32 / 255 - 23, fitting = least + (size - least) % (usable_ - 4);
    record = cell.take(fitting <= usable_ - 35 ? fitting : least);
    std::string page;
    for (uint64_t next = cell.big_endian(4); record.size() < size; next = Cursor(page).big_endian(4)) {
      if (!spare_pages--) throw Damage("the rows are longer than the file");
      read(next, page);
      record.append(page, 4, std::min(usable_ - 4, size - record.size()));
    }
    return record;
  }

  File file_;
  uint64_t page_size_, usable_ = 0, page_count_ = 0;
};

}  // namespace pages

// Plans queries on the virtual tables. SQLite still tests every condition, so a plan only skips rows that cannot match,
// and saves SQLite from sorting.
#include "sql_tables.h"

#include <strings.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <tuple>

namespace sql {
namespace {

constexpr double kRowsALookup = 20;  // SQLite assumes this many rows per lookup in an automatic index
constexpr int kForDistinct = 2;

struct Condition {
  int column, op;
  bool is_equality() const { return op == sqlite::kEqual || op == sqlite::kIs; }
};

struct Plan {
  std::vector<Condition> conditions;  // one for each argument of `filter`
  std::vector<sqlite::IndexInfo::Order> orders;
  bool backwards = false;
};

// A range of positions in a list of rows. Without a list, the positions are the row numbers.
struct Selection {
  const uint32_t* rows = nullptr;
  uint32_t begin = 0, end = 0;

  uint32_t row(uint32_t place) const { return rows ? rows[place] : place; }
  // Returns the first position whose row fails the test. All rows that pass must come first.
  template <class Test>
  uint32_t skip(Test passes) const {
    uint32_t low = begin;
    for (uint32_t high = end; low < high;) {
      const uint32_t middle = low + (high - low) / 2;
      if (passes(row(middle))) low = middle + 1;
      else high = middle;
    }
    return low;
  }
  // Narrows the selection by a bound on a non-decreasing column. Rows that equal the bound are kept.
  void narrow(const Column& column, int op, int64_t bound) {
    const bool has_least = op != sqlite::kLess && op != sqlite::kAtMost;
    const bool has_most = op != sqlite::kGreater && op != sqlite::kAtLeast;
    if (column.type == Column::Type::RowNumber && !rows) {
      const int64_t place = std::clamp<int64_t>(bound, -1, UINT32_MAX) - column.first;
      if (has_least) begin = std::clamp<int64_t>(place, begin, end);
      if (has_most) end = std::clamp<int64_t>(place + 1, begin, end);
      return;
    }
    if (has_least) begin = skip([&](uint32_t row) { return column.integer(row) < bound; });
    if (has_most) end = skip([&](uint32_t row) { return column.integer(row) <= bound; });
  }
};

class VirtualTable : public sqlite::VirtualTable {
 public:
  explicit VirtualTable(Table& table) : sqlite::VirtualTable{}, table_(table) {
    rowid_.rises = true;
    rowid_.first = table.columns[0].type != Column::Type::RowNumber;
  }

  Column& column(int index) { return index < 0 ? rowid_ : table_.columns[index]; }
  const Plan& plan(int number) const { return plans_[number]; }

  void choose_plan(sqlite::IndexInfo& info) {
    std::vector<int> usable;
    for (int i = 0; i < info.constraint_count; ++i)
      if (can_use(info, i)) usable.push_back(i);
    const auto drop = [&](auto test) {
      usable.erase(std::remove_if(usable.begin(), usable.end(), test), usable.end());
    };
    const auto rises = [&](int i) { return column(info.constraints[i].column).rises; };
    const auto is_range = [&](int i) { return !condition(info, i).is_equality(); };
    const auto any = [&](auto test) { return std::any_of(usable.begin(), usable.end(), test); };

    // An equality on an id or a time selects so few rows that neither an index nor a sorted order is worthwhile.
    const bool picks_few = any([&](int i) { return rises(i) && !is_range(i); });
    if (picks_few) drop([&](int i) { return !rises(i); });
    Plan plan;
    const bool has_moving_range = any([&](int i) { return is_range(i) && !is_literal(info, i); });
    info.is_ordered = take_order(info, plan, !picks_few && !has_moving_range);
    if (!plan.orders.empty()) drop(is_range);

    // A literal is looked up once, and building its index costs as much as a scan.
    double rows = table_.row_count, cost = rows;
    for (int i : usable) {
      plan.conditions.push_back(condition(info, i));
      info.usages[i].argument = plan.conditions.size();
      const Column& own = column(info.constraints[i].column);
      const auto narrowed = [&](double count) {
        return is_range(i) ? count / 4 : std::min(count / 2, rows_with_one_value(own));
      };
      rows = narrowed(rows);
      if (picks_few || !is_literal(info, i)) cost = narrowed(cost);
    }
    info.cost = 1 + cost;
    if (sqlite::is_at_least(8, 2)) info.rows = std::max(rows, 1.0);
    info.plan = plans_.size();
    plans_.push_back(std::move(plan));
  }

  Selection select(int number, sqlite::Value** values) {
    const Plan& plan = plans_[number];
    Selection found = look_up(plan, values);
    for (size_t i = 0; i < plan.conditions.size(); ++i) {
      const Column& own = column(plan.conditions[i].column);
      if (!own.rises) continue;
      const int type = sqlite::value_numeric_type(values[i]);
      const bool is_equality = plan.conditions[i].is_equality();
      if (type == sqlite::kInteger || type == sqlite::kFloat)
        found.narrow(own, plan.conditions[i].op, sqlite::value_int64(values[i]));
      else if (is_equality || type == sqlite::kNull) return {};
    }
    return plan.orders.empty() || found.begin == found.end ? found : in_order(number, found);
  }

 private:
  static Condition condition(const sqlite::IndexInfo& info, int i) {
    return {info.constraints[i].column, info.constraints[i].op};
  }

  static bool is_literal(sqlite::IndexInfo& info, int i) {
    sqlite::Value* value = nullptr;
    return sqlite::is_at_least(38) && sqlite::vtab_rhs_value(&info, i, &value) == sqlite::kOk;
  }

  bool can_use(sqlite::IndexInfo& info, int i) {
    const Condition asked = condition(info, i);
    if (!info.constraints[i].usable || !(asked.is_equality() || asked.op <= sqlite::kAtLeast)) return false;
    const Column& own = column(asked.column);
    if (own.rises) return true;
    // Looking up each value of an IN list would change the order of the rows.
    if (!asked.is_equality() || (sqlite::is_at_least(38) && sqlite::vtab_in(&info, i, -1))) return false;
    return !own.is_text() || (sqlite::is_at_least(22) && !strcasecmp(sqlite::vtab_collation(&info, i), "binary"));
  }

  double rows_with_one_value(const Column& own) const {
    if (own.rises) return own.type == Column::Type::RowNumber ? 1 : kRowsALookup / 2;
    if (own.type == Column::Type::Text) return kRowsALookup + table_.row_count / (own.texts.size() + 1.0);
    return own.type == Column::Type::Display ? 2 * kRowsALookup : kRowsALookup;
  }

  // True if the plan gives the rows in the order of the statement's ORDER BY or GROUP BY.
  bool take_order(sqlite::IndexInfo& info, Plan& plan, bool may_sort) {
    if (!info.order_count) return false;
    const auto *begin = info.orders, *end = begin + info.order_count;
    const Column& first = column(begin->column);
    if (first.type == Column::Type::RowNumber) {
      plan.backwards = begin->descending;
      return true;
    }
    const auto is_natural = [&](auto order) { return column(order.column).rises && !order.descending; };
    if (std::all_of(begin, end, is_natural)) return true;
    if (!may_sort || std::any_of(begin, end, [&](auto order) { return column(order.column).kinds; })) return false;
    // An older SQLite's MIN() would take the first row, even a NULL.
    if (first.present && !sqlite::is_at_least(30)) return false;
    // DISTINCT keeps its rows in the order in which they first appear.
    if (sqlite::is_at_least(38) && sqlite::vtab_distinct(&info) == kForDistinct) return false;
    plan.orders.assign(begin, end);
    return true;
  }

  // Returns the rows that can match the equalities on unsorted columns, in table order.
  Selection look_up(const Plan& plan, sqlite::Value** values) {
    indexed_.clear();
    wanted_.clear();
    for (size_t i = 0; i < plan.conditions.size(); ++i) {
      const Column& own = column(plan.conditions[i].column);
      if (own.rises) continue;
      const int type = sqlite::value_type(values[i]);
      // Whether a string equals a number depends on the statement, so SQLite decides that.
      if (own.is_text() && (type == sqlite::kInteger || type == sqlite::kFloat)) continue;
      if (type == sqlite::kNull && plan.conditions[i].op != sqlite::kIs) return {};
      indexed_.push_back(plan.conditions[i].column);
      wanted_.push_back(values[i]);
    }
    if (indexed_.empty()) return {nullptr, 0, table_.row_count};

    Selection found{index().data(), 0, table_.row_count};
    for (size_t i = 0; i < indexed_.size(); ++i) {
      const Column& own = column(indexed_[i]);
      const uint32_t first_value = found.skip([&](uint32_t row) { return own.is_null(row); });
      if (sqlite::value_type(wanted_[i]) == sqlite::kNull) {
        found.end = first_value;
        continue;
      }
      const auto key = own.key_of(wanted_[i]);
      if (!key) return {};
      found.begin = first_value;
      found.begin = found.skip([&](uint32_t row) { return own.key(row) < *key; });
      found.end = found.skip([&](uint32_t row) { return own.key(row) == *key; });
    }
    return found;
  }

  const Rows& index() {
    if (const auto known = indexes_.find(indexed_); known != indexes_.end()) return known->second;
    Rows rows(table_.row_count);
    std::iota(rows.begin(), rows.end(), 0);
    for (auto index = indexed_.rbegin(); index != indexed_.rend(); ++index) column(*index).sort(rows, false);
    return indexes_[indexed_] = std::move(rows);
  }

  // Returns a selection in sorted order, and caches it. SQLite's progress handler does not run during a sort, so
  // repeated sorting would escape the time limit.
  Selection in_order(int number, const Selection& found) {
    Rows& rows = sorted_[{number, found.rows, found.begin}];
    if (rows.empty()) {
      rows.resize(found.end - found.begin);
      for (uint32_t place = found.begin; place < found.end; ++place) rows[place - found.begin] = found.row(place);
      const auto& orders = plans_[number].orders;
      for (auto order = orders.rbegin(); order != orders.rend(); ++order)
        column(order->column).sort(rows, order->descending);
    }
    return {rows.data(), 0, static_cast<uint32_t>(rows.size())};
  }

  Table& table_;
  Column rowid_;
  std::vector<Plan> plans_;
  std::map<std::vector<int>, Rows> indexes_;
  std::map<std::tuple<int, const uint32_t*, uint32_t>, Rows> sorted_;
  std::vector<int> indexed_;  // these two are members to avoid an allocation in each lookup
  std::vector<sqlite::Value*> wanted_;
};

struct Cursor : sqlite::Cursor {
  Selection left;
  bool backwards;

  VirtualTable& owner() const { return *static_cast<VirtualTable*>(table); }
  uint32_t row() const { return left.row(backwards ? left.end - 1 : left.begin); }
};

Cursor& own(sqlite::Cursor* cursor) { return *static_cast<Cursor*>(cursor); }

// Runs `work` and turns exceptions into error codes, since no exception may pass through SQLite.
template <class Work>
int guarded(Work work) {
  try {
    work();
    return sqlite::kOk;
  } catch (const std::bad_alloc&) {
    return sqlite::kNoMemory;
  }
}

int connect(sqlite::Connection* connection, void* tables, int, const char* const* words, sqlite::VirtualTable** made,
            char**) {
  const auto named = static_cast<Tables*>(tables)->find(words[2]);
  if (named == static_cast<Tables*>(tables)->end()) return sqlite::kError;
  if (const int status = sqlite::declare_vtab(connection, named->second.declaration.c_str())) return status;
  return guarded([&] { *made = new VirtualTable(named->second); });
}

// This must differ from the connect function, or SQLite would offer the module itself as a table.
int create(sqlite::Connection* connection, void* tables, int count, const char* const* words,
           sqlite::VirtualTable** made, char** error) {
  return connect(connection, tables, count, words, made, error);
}

int best_index(sqlite::VirtualTable* table, sqlite::IndexInfo* info) {
  return guarded([&] { static_cast<VirtualTable*>(table)->choose_plan(*info); });
}

int disconnect(sqlite::VirtualTable* table) {
  delete static_cast<VirtualTable*>(table);
  return sqlite::kOk;
}

int open_cursor(sqlite::VirtualTable*, sqlite::Cursor** made) {
  return guarded([&] { *made = new Cursor(); });
}

int close_cursor(sqlite::Cursor* cursor) {
  delete &own(cursor);
  return sqlite::kOk;
}

int filter(sqlite::Cursor* cursor, int plan, const char*, int, sqlite::Value** values) {
  own(cursor).backwards = own(cursor).owner().plan(plan).backwards;
  return guarded([&] { own(cursor).left = own(cursor).owner().select(plan, values); });
}

int next_row(sqlite::Cursor* cursor) {
  if (own(cursor).backwards) --own(cursor).left.end;
  else ++own(cursor).left.begin;
  return sqlite::kOk;
}

int at_end(sqlite::Cursor* cursor) { return own(cursor).left.begin >= own(cursor).left.end; }

int give_value(sqlite::Cursor* cursor, sqlite::Context* to, int column) {
  if (!at_end(cursor)) own(cursor).owner().column(column).give(own(cursor).row(), to);
  return sqlite::kOk;
}

int give_rowid(sqlite::Cursor* cursor, int64_t* rowid) {
  *rowid = at_end(cursor) ? 0 : own(cursor).owner().column(-1).integer(own(cursor).row());
  return sqlite::kOk;
}

constexpr sqlite::Module kModule{1, create, connect, best_index, disconnect, disconnect, open_cursor, close_cursor,
                                 filter, next_row, at_end, give_value, give_rowid, {}};

// Implements EXTRACT_ARG(arg_set_id, key) as the trace processor does.
void extract_arg(sqlite::Context* to, int, sqlite::Value** values) {
  enum { kSet, kFlatKey, kKey, kInteger, kString, kReal };
  const Table& args = *static_cast<Table*>(sqlite::user_data(to));
  const char* key = sqlite::value_text(values[1]);
  if (!key || sqlite::value_type(values[0]) != sqlite::kInteger) return;
  Selection set{nullptr, 0, args.row_count};
  set.narrow(args.columns[kSet], sqlite::kEqual, sqlite::value_int64(values[0]));
  const Column& keys = args.columns[kKey];
  for (uint32_t row = set.begin; row < set.end; ++row) {
    if (std::strcmp(keys.texts[keys.integer(row)].c_str(), key)) continue;
    for (int column : {kInteger, kString, kReal}) args.columns[column].give(row, to);  // at most one is not NULL
    return;
  }
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int sqlite3_extension_init(sqlite::Connection* connection, char**,
                                                                     void* const* routines) {
  if (!offered || !routines) return sqlite::kOk;
  sqlite::routines = routines;
  if (const int status = sqlite::create_module(connection, "columns", &kModule, offered)) return status;
  const auto args = offered->find("args");
  if (args == offered->end()) return sqlite::kOk;
  Table* table = &args->second;
  return sqlite::create_function(connection, "extract_arg", 2, sqlite::kUtf8, table, extract_arg, nullptr, nullptr);
}

}  // namespace sql

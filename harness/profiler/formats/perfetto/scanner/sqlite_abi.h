// Declares the part of SQLite's extension interface that the scanner uses. SQLite never changes its layout. With these
// declarations the build needs no SQLite headers, and the scanner uses the SQLite that Python has loaded.
#pragma once

#include <cstdint>

namespace sqlite {

struct Connection;
struct Context;
struct Value;

enum Status { kOk = 0, kError = 1, kNoMemory = 7 };
enum Type { kInteger = 1, kFloat = 2, kText = 3, kBlob = 4, kNull = 5 };
enum Operator { kEqual = 2, kGreater = 4, kAtMost = 8, kLess = 16, kAtLeast = 32, kIs = 72 };
constexpr int kUtf8 = 1;
constexpr intptr_t kStatic = 0, kTransient = -1;  // whether SQLite may keep a pointer to a string, or must copy it

struct VirtualTable {
  const void* module;
  int references;
  char* error;
};

struct Cursor {
  VirtualTable* table;
};

struct IndexInfo {
  struct Constraint {
    int column;
    unsigned char op, usable;
    int internal;
  };
  struct Order {
    int column;
    unsigned char descending;
  };
  struct Usage {
    int argument;
    unsigned char omit;
  };

  int constraint_count;
  const Constraint* constraints;
  int order_count;
  const Order* orders;
  Usage* usages;
  int plan;
  char* plan_text;
  int frees_plan_text, is_ordered;
  double cost;
  int64_t rows;  // from SQLite 3.8.2
};

struct Module {
  using Connect = int(Connection*, void*, int, const char* const*, VirtualTable**, char**);

  int version;
  Connect *create, *connect;
  int (*best_index)(VirtualTable*, IndexInfo*);
  int (*disconnect)(VirtualTable*);
  int (*destroy)(VirtualTable*);
  int (*open)(VirtualTable*, Cursor**);
  int (*close)(Cursor*);
  int (*filter)(Cursor*, int, const char*, int, Value**);
  int (*next)(Cursor*);
  int (*at_end)(Cursor*);
  int (*column)(Cursor*, Context*, int);
  int (*rowid)(Cursor*, int64_t*);
  void* for_writing[7];
};

// The members of `sqlite3_api_routines`, which SQLite hands to an extension.
inline void* const* routines = nullptr;

template <int place, class Signature>
struct Routine {
  template <class... Arguments>
  auto operator()(Arguments... arguments) const {
    return reinterpret_cast<Signature*>(routines[place])(arguments...);
  }
};

using Function = void(Context*, int, Value**);
constexpr Routine<45, int(Connection*, const char*, int, int, void*, Function*, void*, void*)> create_function;
constexpr Routine<47, int(Connection*, const char*, const Module*, void*)> create_module;
constexpr Routine<50, int(Connection*, const char*)> declare_vtab;
constexpr Routine<67, int()> libversion_number;
constexpr Routine<79, void(Context*, double)> result_double;
constexpr Routine<83, void(Context*, int64_t)> result_int64;
constexpr Routine<85, void(Context*, const char*, int, intptr_t)> result_text;
constexpr Routine<93, char*(int, char*, const char*, ...)> xsnprintf;
constexpr Routine<101, void*(Context*)> user_data;
constexpr Routine<105, double(Value*)> value_double;
constexpr Routine<107, int64_t(Value*)> value_int64;
constexpr Routine<108, int(Value*)> value_numeric_type;
constexpr Routine<109, const char*(Value*)> value_text;
constexpr Routine<113, int(Value*)> value_type;
constexpr Routine<224, const char*(IndexInfo*, int)> vtab_collation;  // from 3.22
constexpr Routine<257, int(IndexInfo*, int, Value**)> vtab_rhs_value;  // these three need 3.38
constexpr Routine<258, int(IndexInfo*)> vtab_distinct;
constexpr Routine<259, int(IndexInfo*, int, int)> vtab_in;

inline bool is_at_least(int minor, int patch = 0) { return libversion_number() >= 3'000'000 + 1000 * minor + patch; }

}  // namespace sqlite

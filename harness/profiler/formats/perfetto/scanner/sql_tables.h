// Serves columns to SQLite as virtual tables, so that no row is copied.
#pragma once

#include <map>

#include "sql_column.h"

namespace sql {

struct Table {
  std::string declaration;  // a CREATE TABLE statement
  uint32_t row_count;
  std::vector<Column> columns;
};

// The tables of one connection, keyed by name. They must outlive the connection's statements.
struct Tables : std::map<std::string, Table> {};

// While this is set, any connection on this thread that loads this library as an extension gets these tables, through
// `CREATE VIRTUAL TABLE name USING columns`. If the tables include `args`, it also gets EXTRACT_ARG.
inline thread_local Tables* offered = nullptr;

}  // namespace sql

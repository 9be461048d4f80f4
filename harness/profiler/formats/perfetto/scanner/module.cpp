// The Python binding; ../_scanner.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "../../arrays.h"
#include "details.h"
#include "scanner.h"
#include "sql_tables.h"

namespace nb = nanobind;
using namespace scanner;

namespace {

// Converts text to Python bytes, since a trace's strings need not be valid UTF-8.
nb::bytes to_bytes(Bytes text) { return nb::bytes(text.data(), text.size()); }

// Returns a read-only numpy view of a column. The view keeps the scanner alive.
template <class As, class T>
nb::object view(const Column<T>& column, const Scanner& owner) {
  static_assert(sizeof(As) == sizeof(T));
  static const T nothing{};
  const void* data = column.size() ? column.begin() : &nothing;
  return nb::ndarray<nb::numpy, const As, nb::ndim<1>>(data, {column.size()}, nb::find(owner)).cast();
}

nb::object nullable(uint32_t index) { return index == kNone ? nb::none() : nb::cast(index); }

template <class Rows, class Convert>
nb::list list_of(const Rows& rows, Convert convert) {
  nb::list list;
  for (const auto& row : rows) list.append(convert(row));
  return list;
}

// Wraps a Python function that decompresses with zlib, so that building needs no zlib headers.
Inflate through_python(nb::callable inflate) {
  return [inflate = std::move(inflate)](Bytes deflated) {
    nb::gil_scoped_acquire held;
    try {
      const auto inflated = nb::cast<nb::bytes>(inflate(to_bytes(deflated)));
      return std::string(inflated.c_str(), inflated.size());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_ValueError)) throw;
      throw Damage(nb::str(error.value()).c_str());
    }
  };
}

nb::dict take_slices(Scanner& self) {
  Slices& slices = self.trace.slices;
  nb::dict columns;
  columns["start"] = array_as<const int64_t>(std::move(slices.ts));
  columns["duration"] = array_as<const int64_t>(std::move(slices.dur));
  columns["name"] = array_as<const int32_t>(std::move(slices.name));
  columns["category"] = array_as<const int32_t>(std::move(slices.category));
  columns["depth"] = array_as<const int32_t>(std::move(slices.depth));
  columns["lane"] = array_as<const int32_t>(std::move(slices.track));
  columns["parent"] = array_as<const int32_t>(std::move(slices.parent));
  return columns;
}

using Times = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig>;

auto flows(const Scanner& self, Times ts, Times dur) {
  if (ts.size() != self.trace.slice_count || dur.size() != ts.size()) throw nb::value_error("not this trace's slices");
  return read_flows(self.trace, ts.data(), dur.data());
}

using Wanted = nb::ndarray<const bool, nb::ndim<1>, nb::c_contig>;

auto among(const Wanted& wanted) {
  return [&](uint32_t slice) { return slice < wanted.size() && wanted(slice); };
}

using Names = std::vector<Bytes>;

nb::tuple columns(const Scanner& self, Wanted wanted, Names by_slice, Names by_set, Names ignored) {
  auto found = without_the_gil([&] { return read_columns(self.trace, among(wanted), {by_slice, by_set, ignored}); });
  return nb::make_tuple(arrays_of(std::move(found.by_slice)), arrays_of(std::move(found.by_set)),
                        array_of(std::move(found.set_of_slice)), array_of(std::move(found.sets)),
                        array_of(std::move(found.pairs)), list_of(found.texts, to_bytes));
}

nb::object flow_column(const Scanner& self, Wanted wanted) {
  return array_of(without_the_gil([&] { return first_flows(self.trace, among(wanted)); }));
}

bool may_have(const Scanner& self, nb::bytes name) {
  const Bytes wanted(name.c_str(), name.size());
  return without_the_gil([&] { return may_have_annotation(self.trace, wanted); });
}

constexpr const char* kKinds[] = {"int", "uint", "bool", "pointer", "real", "string"};

nb::list arguments(const Scanner& self, Wanted wanted) {
  nb::list rows;
  read_arguments(
      self.trace, among(wanted),
      [&](uint32_t slice, const std::vector<Argument>& arguments) {
        for (const auto& [key, code, kind, value] : arguments) {
          const nb::object item = kind == Argument::Kind::String ? to_bytes(std::get<Bytes>(value))
                                  : kind == Argument::Kind::Real ? nb::cast(std::get<double>(value))
                                                                 : nb::cast(std::get<int64_t>(value));
          const char* type = kKinds[static_cast<int>(kind)];
          rows.append(nb::make_tuple(slice, to_bytes(key), to_bytes(flat_key(key)), type, item));
        }
      });
  return rows;
}

nb::tuple argument_table(const Scanner& self) {
  ArgumentTable table = without_the_gil([&] { return read_argument_table(self.trace); });
  nb::dict columns;
  columns["slice"] = array_as<const int32_t>(std::move(table.slice));
  columns["key"] = array_as<const int32_t>(std::move(table.key));
  columns["kind"] = array_as<const uint8_t>(std::move(table.kind));
  columns["value"] = array_as<const int64_t>(std::move(table.value));
  const nb::list flat_keys = list_of(table.keys, [](Bytes key) { return to_bytes(flat_key(key)); });
  return nb::make_tuple(columns, list_of(table.keys, to_bytes), flat_keys, list_of(table.texts, to_bytes));
}

// Converts a `Column` of ../virtual_tables.py. The result points into the arrays of `described`.
sql::Column sql_column(nb::handle described, size_t row_count) {
  using Type = sql::Column::Type;
  const auto array = [&](const char* name) {
    const nb::object given = described.attr(name);
    if (given.is_none()) return nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig>();
    const auto found = nb::cast<nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig>>(given, false);
    if (found.size() != row_count) throw nb::value_error("the columns differ in length");
    return found;
  };
  sql::Column column;
  const auto values = array("values");
  column.rises = !values.is_valid() || nb::cast<bool>(described.attr("rises"));
  if (!values.is_valid()) return column;
  column.values = values.data();
  column.width = values.itemsize();
  column.present = static_cast<const bool*>(array("present").data());
  column.kinds = static_cast<const uint8_t*>(array("kinds").data());
  column.type = values.dtype() == nb::dtype<double>() ? Type::Real : Type::Integer;
  if (const nb::object texts = described.attr("texts"); !texts.is_none()) {
    column.type = column.kinds ? Type::Display : Type::Text;
    for (nb::handle text : texts) column.texts.emplace_back(nb::cast<nb::bytes>(text).c_str());
  }
  return column;
}

void add_table(sql::Tables& self, Bytes name, Bytes declaration, uint32_t row_count, nb::list columns) {
  sql::Table table{std::string(declaration), row_count, {}};
  for (nb::handle column : columns) table.columns.push_back(sql_column(column, row_count));
  self[std::string(name)] = std::move(table);
}

nb::object offer(sql::Tables& self, nb::callable connect) {
  struct Withdrawal {
    ~Withdrawal() { sql::offered = nullptr; }
  } withdrawal;
  sql::offered = &self;
  return connect();
}

auto stats(const Scanner& self) {
  auto stats = self.trace.stats;
  const AnnotationErrors errors = count_errors(self.trace);
  stats[{"track_event_parser_errors", -1}] += errors.skipped;
  stats[{"interned_data_tokenizer_errors", -1}] += errors.unknown_iids;
  return stats;
}

}  // namespace

NB_MODULE(_scanner, module) {
  nb::set_leak_warnings(false);  // a recording that is still alive at exit is not a leak
  module.attr("MAX_PACKET_BYTES") = kMaxPacketBytes;
  module.attr("ARGUMENT_KINDS") = list_of(kKinds, [](const char* kind) { return kind; });

  nb::class_<sql::Tables>(module, "SqlTables")
      .def(nb::init<>())
      .def("add", add_table, nb::keep_alive<1, 5>())
      .def("offer", offer);

  nb::exception<FileChanged>(module, "FileChanged", PyExc_OSError);

  nb::class_<Session>(module, "Session")
      .def_prop_ro("service_version", [](const Session& self) { return to_bytes(self.service_version); })
      .def_ro("started", &Session::started)
      .def_ro("disabled", &Session::disabled)
      .def_ro("from_service", &Session::from_service)
      .def_ro("drained", &Session::drained)
      .def_ro("has_stats", &Session::has_stats);

  nb::class_<Finding>(module, "Finding")
      .def_ro("count", &Finding::count)
      .def_ro("first", &Finding::first)
      .def_ro("name", &Finding::name);

  using Self = const Scanner&;
  nb::class_<Scanner>(module, "Scanner")
      .def("__init__", [](Scanner* self, nb::callable inflate) { new (self) Scanner(through_python(inflate)); })
      .def("leave_annotations_in",
           [](Scanner& self, int descriptor, Bytes name) { self.trace.annotated.leave_in(descriptor, name); })
      .def("feed",
           [](Scanner& self, nb::bytes piece) {
             const Bytes bytes(piece.c_str(), piece.size());
             nb::gil_scoped_release released;
             return self.feed(bytes);
           })
      .def("finish", &Scanner::finish, nb::call_guard<nb::gil_scoped_release>())
      .def_ro("offset", &Scanner::offset)
      .def_ro("cut_bytes", &Scanner::cut_bytes)
      .def_ro("zero_tail", &Scanner::zero_tail)
      .def_prop_ro("damage", [](Self self) { return Bytes(self.damage); })
      .def_prop_ro("packets", [](Self self) { return self.trace.packets; })
      .def_prop_ro("preamble_packets", [](Self self) { return self.trace.preamble_packets; })
      .def_prop_ro("annotated_begins", [](Self self) { return self.trace.annotated_begins; })
      .def_prop_ro("annotated_ends", [](Self self) { return self.trace.annotated_ends; })
      .def_prop_ro("has_flows", [](Self self) { return self.trace.has_flows; })
      .def("sessions", [](Self self) { return self.trace.sessions; })
      .def("findings", [](Self self) { return self.trace.findings; })
      .def("unread", [](Self self) { return self.trace.unread; })
      .def("strings", [](Self self) { return list_of(self.trace.strings, to_bytes); })
      .def("take_slices", take_slices)
      .def("counters",
           [](Self self) {
             return list_of(self.trace.counters, [&](const Counter& row) {
               return nb::make_tuple(row.name, row.unit, view<int64_t>(row.ts, self), view<double>(row.value, self));
             });
           })
      .def("tracks",
           [](Self self) {
             return list_of(self.trace.tracks, [](const Track& row) {
               return nb::make_tuple(row.name, nullable(row.parent), nullable(row.utid), nullable(row.upid),
                                     nullable(row.counter));
             });
           })
      .def("threads",
           [](Self self) {
             return list_of(self.trace.threads, [](Thread row) { return nb::make_tuple(row.tid, row.name, row.upid); });
           })
      .def("processes",
           [](Self self) {
             return list_of(self.trace.processes, [](Process row) { return nb::make_tuple(row.pid, row.name); });
           })
      .def("arguments", arguments)
      .def("argument_table", argument_table)
      .def("columns", columns)
      .def("may_have_annotation", may_have)
      .def("first_flows", flow_column)
      .def("flows", flows)
      .def("stats", stats);
}

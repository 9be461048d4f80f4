// The Python binding; ../_pages.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include "../../arrays.h"
#include "pages.h"

namespace nb = nanobind;
using namespace pages;

NB_MODULE(_pages, module) {
  nb::set_leak_warnings(false);  // a recording that is still alive at exit is not a leak
  module.attr("NULL") = kNull;

  const nb::object database_error = nb::module_::import_("sqlite3").attr("DatabaseError");
  nb::exception<Damage>(module, "Damage", database_error);
  nb::exception<NotPlain>(module, "NotPlain");

  using Self = const Database&;
  nb::class_<Database>(module, "Pages")
      .def(nb::init<int, uint64_t>())
      .def("leaves", &Database::leaves)
      .def("rowids", [](Self self, const Numbers& leaves) { return array_of(self.rowids(leaves)); })
      .def("integers",
           [](Self self, const Numbers& leaves, const Numbers& places, int64_t key) {
             return arrays_of(without_the_gil([&] { return self.integers(leaves, places, key); }));
           })
      .def("reals",
           [](Self self, const Numbers& leaves, uint32_t place) {
             return array_of(without_the_gil([&] { return self.reals(leaves, place); }));
           })
      .def("first_alike", [](Self self, const Numbers& leaves, const Numbers& places) {
        return array_of(without_the_gil([&] { return self.first_alike(leaves, places); }));
      });
}

// Helpers shared by the Python bindings of the two C++ readers.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

template <class Work>
auto without_the_gil(Work work) {
  nanobind::gil_scoped_release released;
  return work();
}

// Returns a numpy array of type `As` that takes ownership of a vector's or a column's memory.
template <class As, class Values>
nanobind::object array_as(Values values) {
  static_assert(sizeof(As) == sizeof(*values.data()));
  values.reserve(1);  // an empty array needs an address too
  auto* owned = new Values(std::move(values));
  const nanobind::capsule owner(owned, [](void* values) noexcept { delete static_cast<Values*>(values); });
  return nanobind::ndarray<nanobind::numpy, As, nanobind::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

template <class T>
nanobind::object array_of(std::vector<T>&& values) {
  return array_as<T>(std::move(values));
}

template <class T>
nanobind::list arrays_of(std::vector<std::vector<T>>&& columns) {
  nanobind::list arrays;
  for (auto& column : columns) arrays.append(array_of(std::move(column)));
  return arrays;
}

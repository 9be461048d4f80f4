// What the two C++ readers' bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

template <class Work>
auto without_the_gil(Work work) {
  nanobind::gil_scoped_release released;
  return work();
}

// An array that takes the vector's memory over.
template <class T>
nanobind::object array_of(std::vector<T>&& values) {
  values.reserve(1);  // so that even an empty one has an address
  auto* owned = new std::vector<T>(std::move(values));
  const nanobind::capsule owner(owned, [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nanobind::ndarray<nanobind::numpy, T, nanobind::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

template <class T>
nanobind::list arrays_of(std::vector<std::vector<T>>&& columns) {
  nanobind::list arrays;
  for (auto& column : columns) arrays.append(array_of(std::move(column)));
  return arrays;
}

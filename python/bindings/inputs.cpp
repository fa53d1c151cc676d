#include "python/bindings/inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "compiler/data/files.hpp"

namespace sepset::python {
namespace {

template <class Item>
std::span<const Item> items_of(const py::buffer_info& buffer) {
  if (buffer.itemsize != sizeof(Item) || PyBuffer_IsContiguous(buffer.view(), 'C') == 0)
    throw py::type_error("the array has not been prepared");
  return {static_cast<const Item*>(buffer.ptr), static_cast<std::size_t>(buffer.size)};
}

template <class Item>
std::vector<Item> copy_of(const py::handle& array) {
  const py::buffer_info buffer = array.cast<py::buffer>().request();
  const std::span<const Item> items = items_of<Item>(buffer);
  return {items.begin(), items.end()};
}

// Numbers, or (labels, codes, whether the labels are the states).
MemoryColumn column_from(std::string name, const py::handle& cells) {
  if (!py::isinstance<py::tuple>(cells)) return {std::move(name), copy_of<double>(cells)};
  const auto coded = cells.cast<py::tuple>();
  return {std::move(name), CodedCells{coded[0].cast<Texts>(), copy_of<std::int32_t>(coded[1]),
                                      coded[2].cast<bool>()}};
}

// Each is (name, text), or (name, (cells, shape, weights)).
std::vector<Observation> observations_from(const py::handle& items) {
  std::vector<Observation> observations;
  for (const py::handle item : items) {
    const auto pair = py::reinterpret_borrow<py::tuple>(item);
    auto name = pair[0].cast<std::string>();
    if (py::isinstance<py::str>(pair[1])) {
      observations.push_back({{std::move(name), Texts{pair[1].cast<std::string>()}}});
      continue;
    }
    const auto parts = pair[1].cast<py::tuple>();
    observations.push_back({column_from(std::move(name), parts[0]),
                            parts[1].cast<std::vector<std::size_t>>(),
                            parts[2].cast<std::vector<double>>()});
  }
  return observations;
}

}  // namespace

std::vector<MemoryColumn> columns_from(const py::handle& columns) {
  std::vector<MemoryColumn> all;
  for (const py::handle column : columns) {
    const auto pair = column.cast<py::tuple>();
    all.push_back(column_from(pair[0].cast<std::string>(), pair[1]));
  }
  return all;
}

Layer layer_from(const py::tuple& layer) {
  Layer own{.observed = observations_from(layer[0])};
  if (layer.size() == 1) return own;
  own.intervened = observations_from(layer[1]);
  own.settings = layer[2].cast<Texts>();
  own.interventions = layer[3].cast<Texts>();
  if (layer[4].is_none()) return own;
  const auto path = layer[4].cast<std::string>();
  own.file = {path, read_bytes(path)};
  return own;
}

HeldLoadOptions::HeldLoadOptions(const py::tuple& given) {
  options.constants = given[0].cast<decltype(options.constants)>();
  for (const auto& [key, value] : given[1].cast<py::dict>()) {
    const auto name = key.cast<std::string>();
    if (py::isinstance<py::bytes>(value)) {
      options.data.emplace_back(name, value.cast<std::string>());
    } else if (py::isinstance<py::list>(value)) {
      options.tables.emplace_back(name, columns_from(value));
    } else {
      const py::buffer_info& buffer = buffers.emplace_back(value.cast<py::buffer>().request());
      options.arrays.emplace_back(
          name,
          MemoryArray{{buffer.shape.begin(), buffer.shape.end()}, {}, items_of<double>(buffer)});
    }
  }
}

std::size_t position_among(std::span<const std::string_view> names, const std::string& name,
                           std::string_view what) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return found - names.begin();
  throw InputError(fmt::format("there is no {} '{}'", what, name),
                   fmt::format("it is one of {}", fmt::join(names, ", ")));
}

}  // namespace sepset::python

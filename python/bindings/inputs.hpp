#pragma once

#include "python/bindings/calls.hpp"

// From the plain forms that sepset/_inputs.py makes. Arrays come by the buffer protocol, which
// every NumPy has.
namespace sepset::python {

std::vector<MemoryColumn> columns_from(const py::handle& columns);
Layer layer_from(const py::tuple& layer);

// Into options that have `cases`, `weights` and `ignored`: (path or columns, weights, ignored).
template <class Options>
Options with_cases(Options options, const py::tuple& cases) {
  if (py::isinstance<py::bytes>(cases[0])) {
    options.cases = std::filesystem::path(cases[0].cast<std::string>());
  } else {
    options.cases = columns_from(cases[0]);
  }
  options.weights = cases[1].cast<std::string>();
  options.ignored = cases[2].cast<Texts>();
  return options;
}

// It borrows its arrays' memory, and keeps that alive. It needs the GIL to end.
struct HeldLoadOptions {
  explicit HeldLoadOptions(const py::tuple& given);

  LoadOptions options;
  std::vector<py::buffer_info> buffers;
};

// A name's position, as an enumerator. Throws InputError with the choices.
std::size_t position_among(std::span<const std::string_view> names, const std::string& name,
                           std::string_view what);

}  // namespace sepset::python

#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "compiler/api/sepset.hpp"
#include "runtime/support/function_ref.hpp"

// What every call from Python has in common: its limits, the GIL, Ctrl-C, warnings and errors.
namespace sepset::python {

namespace py = pybind11;

using Texts = std::vector<std::string>;

struct Limits {
  std::uint64_t seed = kDefaultSeed;
  int threads = 0;
  std::size_t memory_bytes = kDefaultMemory;
  std::optional<double> seconds;
};

// Runs `work` without the GIL, and then issues its warnings. Ctrl-C stops it; if Python's handler
// then raises nothing, it runs again, as a system call would.
void run_released(const Limits& limits, FunctionRef<void(const Context&, Warnings&)> work);

template <class Work>
auto call(const Limits& limits, Work work) {
  std::optional<std::invoke_result_t<Work, const Context&, Warnings&>> result;
  run_released(limits, [&](const Context& context, Warnings& warnings) {
    result.emplace(work(context, warnings));
  });
  return *std::move(result);
}

void issue(const Warnings& warnings);
// With U+FFFD for each byte that is not UTF-8, as a file's name may have.
py::str text_of(std::string_view bytes);

// Each adds its classes and functions to the module.
void bind_calls(py::module_& module);
void bind_results(py::module_& module);
void bind_model(py::module_& module);
void bind_reports(py::module_& module);

}  // namespace sepset::python

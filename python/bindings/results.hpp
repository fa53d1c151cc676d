#pragma once

#include "python/bindings/calls.hpp"

namespace sepset::python {

// A model, and the files that a save must not replace.
struct CoreModel {
  SharedProgram shared;
  Texts inputs;
};

py::list results_of(Answers answers);
// (numbers, status, errors by row)
py::tuple table_of(CaseTable table, std::size_t columns);
// The parameters and their standard errors, by name, and the other fields of the JSON.
py::dict fields_of(const SharedProgram& fitted);

// What a writer gives in pieces.
std::string gathered(FunctionRef<void(const Sink&)> write);

}  // namespace sepset::python

#pragma once

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

// A causal diagram is fitted as the sketch that says the same of its observed variables.
namespace sepset {

// That sketch's text. Throws InputError if there is none: where a hidden cause is shared, or the
// cases are selected.
std::string sketch_to_fit(const Model& diagram, const Context& context, Warnings& warnings);

// Gives a model that was compiled from such text the diagram's marks, and its places for messages.
void adopt_diagram(const Model& diagram, Model& model);

}  // namespace sepset

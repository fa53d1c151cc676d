#pragma once

#include "compiler/formats/readers.hpp"
#include "compiler/formats/writers.hpp"
#include "compiler/model/diagram.hpp"

// Causal diagrams: graphs with marks, and without numbers.
namespace sepset::formats {

Model read_dagitty(Input& input);
// The graph's text, if the file is R code that holds one; else the file itself.
SharedSource unwrap_r_call(Input& input);

// Throws InputError for an undirected term, or a name that dagitty cannot spell.
void write_dagitty(const Model& model, Output& out, const Context& context, Warnings& warnings);

// A model that has only single variables and bare edges, in our own language. Marks are comments.
std::string sketch_source(const Model& model);

// Says what the model's diagram holds, if it has one, and `format` does not.
void warn_of_lost_marks(const Model& model, std::string_view format, Warnings& warnings);

}  // namespace sepset::formats

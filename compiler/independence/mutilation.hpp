#pragma once

#include <map>
#include <optional>
#include <string>

#include "compiler/model/model.hpp"
#include "runtime/graph/columns.hpp"

// An intervention cuts a variable from its causes: from its own `~` or `:=`, and from the arrows
// and `<->` that end in it. What is left is Pearl's mutilated model.
namespace sepset {

// Some of a term's instances, at least one. Not for another tool's tables.
Term select_instances(const Term& term, const Selection& rows);

class Mutilation {
 public:
  // Borrows the model. Throws InputError for a variable whose causes cannot be told apart: one in
  // an undirected term, or a part of a row that has one distribution.
  Mutilation(const Model& model, const VarRanges& intervened);

  // What is left of the term at `position`, which may be itself; null for nothing.
  [[nodiscard]] const Term* remainder(std::size_t position) const;
  [[nodiscard]] Model model() const;

 private:
  const Model& model_;
  std::map<std::size_t, std::optional<Term>> changed_;
};

// Adds each condition as an undirected term, which ties its variables together in the same way.
void add_conditions(Model& model, const Evidence& evidence);

// The model that a question is about, where an intervention or a condition makes it another.
std::optional<Model> model_in_question(const Model& model, const SeparationQuestion& question,
                                       const Evidence& evidence);

// "do(x = 1, y[2] = no)"; a long list is cut short.
std::string describe_interventions(const Model& model, const Evidence& evidence);

}  // namespace sepset

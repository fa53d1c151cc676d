#include "compiler/api/diagram_sketch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/formats/diagrams.hpp"
#include "compiler/independence/latent.hpp"

namespace sepset {

std::string sketch_to_fit(const Model& diagram, const Context& context, Warnings& warnings) {
  const CausalMarks& marks = diagram.marks;
  if (!marks.selected.empty()) {
    const Variable& selected = diagram.variable_of(marks.selected[0]);
    throw InputError(error_at(
        selected.span,
        fmt::format("the cases are selected on '{}', so tables fitted to them would be biased",
                    selected.name),
        "remove the mark if the cases are a sample of the whole population"));
  }
  Model observed{.name = diagram.name};
  for (VarId v = 0; v < diagram.variable_count(); ++v) {
    if (!std::ranges::binary_search(marks.latent, v)) observed.add_variable(diagram.variable_of(v));
  }
  if (observed.variables.empty()) {
    throw InputError(error_at(Location{.file = diagram.name}, "every variable is latent"));
  }
  for (Term& term : structure::project_latent(diagram, context)) {
    const auto name = [&](std::size_t i) { return "'" + diagram.name_of(term.scope[i][0]) + "'"; };
    if (term.kind == Term::Kind::confounded) {
      throw InputError(error_at(
          term.span,
          fmt::format("a fit has no parameters for this hidden cause of {}, which has no states",
                      list_some(term.scope.size(), name)),
          "convert the file to .sep, and declare the cause there as a variable with a domain"));
    }
    for (IndexColumn& end : term.scope) {
      end = IndexColumn::single(static_cast<VarId>(observed.find(diagram.name_of(end[0])).value()));
    }
    observed.terms.push_back(std::move(term));
  }
  if (!marks.latent.empty()) {
    const auto name = [&](std::size_t i) { return "'" + diagram.name_of(marks.latent[i]) + "'"; };
    warnings.push_back(
        warning_at(diagram.variable_of(marks.latent[0]).span,
                   fmt::format("what is latent is summed out, and is not in the fitted model: {}",
                               list_some(marks.latent.size(), name))));
  }
  adopt_diagram(diagram, observed);
  return formats::sketch_source(observed);
}

void adopt_diagram(const Model& diagram, Model& model) {
  model.sources.insert(model.sources.end(), diagram.sources.begin(), diagram.sources.end());
  for (Variable& variable : model.variables) {
    variable.span = diagram.variables[diagram.find(variable.name).value()].span;
  }
  model.marks = {.diagram = diagram.marks.diagram};
  for (const MarkKind& kind : kMarkKinds) {
    for (const VarId v : diagram.marks.*kind.variables) {
      if (const auto at = model.find(diagram.name_of(v))) {
        (model.marks.*kind.variables).push_back(static_cast<VarId>(*at));
      }
    }
  }
}

}  // namespace sepset

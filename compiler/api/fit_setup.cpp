#include "compiler/api/fit_setup.hpp"

#include "compiler/api/diagram_sketch.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/checking/session.hpp"
#include "compiler/model/lookup.hpp"

namespace sepset {
namespace {

void add_pseudocount(std::span<Parameter> implicit, double pseudocount, Warnings& warnings) {
  bool used = false;
  for (Parameter& parameter : implicit) {
    if (parameter.block.space != learning::ParameterBlock::Space::simplex) continue;
    parameter.block.pseudocount = pseudocount;
    used = true;
  }
  if (used || pseudocount == 0) return;
  warnings.push_back(warning_at(Span{},
                                "the pseudocount has no effect, since the fit makes no table",
                                "a declared simplex takes a prior: 'p ~ Dirichlet(...)'"));
}

// Messages about what was added point to the variable that it was added for.
std::size_t place_additions(const Sketch& sketch, Model& model) {
  for (Term& term : model.terms) {
    if (term.span.source == model.sources[0].get() && term.span.begin >= sketch.tail)
      term.span = model.variable_of(term.scope.back()[0]).span;
  }
  std::size_t at = sketch.model.parameters.size();
  for (const ImplicitTerm& term : sketch.terms) {
    for (std::size_t p = 0; p < term.parameters.size(); ++p) {
      model.parameters.at(at++).span = model.variables[term.declaration].span;
    }
  }
  return sketch.model.parameters.size();
}

// With the same files, also if the working folder has changed since.
Program compile_again(std::string text, const std::string& name, const Environment& before,
                      const LoadOptions& options, const Context& context) {
  std::error_code gone;
  if (before.home == std::filesystem::current_path(gone))
    return Program::compile(std::move(text), name, options, context);
  LoadOptions moved = options;
  for (auto& [declared, path] : moved.data) path = before.home / path;
  return Program::compile(std::move(text), before.home / name, moved, context);
}

}  // namespace

FitSetup::FitSetup(Program& program) : program_(program) {
  if (program.sketch_) program.return_to_sketch();
  if (const Model& diagram = program.model_; diagram.marks.diagram && !program.environment_) {
    Program sketch = Program::compile(sketch_to_fit(diagram, program.context_, program.warnings_),
                                      diagram.name, {}, program.context_);
    adopt_diagram(diagram, sketch.model_);
    sketch.warnings_ = std::move(program.warnings_);
    program = std::move(sketch);
  }
  written_ = program.model_;
}

FitData FitSetup::read(const FitOptions& options) const {
  return {options,
          written_,
          program_.factual(),
          ranges_of(written_, program_.parse_targets(options.given)),
          program_.context_,
          program_.warnings_};
}

Fit FitSetup::complete(FitBasis basis) {
  Model& model = program_.model_;
  const Context& context = program_.context_;
  first_implicit_ = model.parameters.size();
  if (!program_.environment_) {
    tables_.emplace(written_, basis.hidden, basis.given, program_.warnings_);
  } else if (basis.on_request) {
    Sketch sketch{model, program_.environment_, basis.domains};
    sketch.terms = find_implicit_terms(sketch, basis.given, context);
    if (!sketch.terms.empty() || !sketch.domains.empty()) {
      Program completed = compile_again(sepset::complete(sketch, context), model.name,
                                        *program_.environment_, *program_.options_, context);
      model = std::move(completed.model_);
      if (written_.marks.diagram) adopt_diagram(written_, model);
      program_.environment_ = completed.environment_;
      program_.stats_.load_seconds += completed.stats_.load_seconds;
      program_.stats_.compile_seconds += completed.stats_.compile_seconds;
      first_implicit_ = place_additions(sketch, model);
      program_.sketch_ = std::make_shared<const Sketch>(std::move(sketch));
    }
  }
  Fit fit{.parameters = tables_ ? tables_->parameters() : model.parameters};
  if (fit.parameters.empty()) {
    throw InputError(error_at(Location{.file = model.name}, "the model has nothing to fit",
                              "declare a 'param', or write arrows in place of a variable's '~' to "
                              "have its table fitted"));
  }
  add_pseudocount(std::span(fit.parameters).subspan(first_implicit_), basis.pseudocount,
                  program_.warnings_);
  fit.basis = std::make_shared<const FitBasis>(std::move(basis));
  return fit;
}

FittingProblem FitSetup::lower(const FitData& data, const Fit& fit, bool sums_rows) const {
  const Stopwatch watch(program_.stats_.compile_seconds);
  FittingProblem lowered = data.lower(model(), sums_rows);
  if (tables_) tables_->open(lowered);
  lowered.problem.blocks.clear();
  for (const Parameter& parameter : fit.parameters)
    lowered.problem.blocks.push_back(parameter.block);
  return lowered;
}

void FitSetup::put_in(const std::vector<double>& values) {
  if (tables_) {
    program_.model_ = tables_->filled(values);
  } else {
    program_.model_.fitted = values;
  }
}

}  // namespace sepset

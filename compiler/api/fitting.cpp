#include "compiler/api/fitting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/fit_messages.hpp"
#include "compiler/api/fit_setup.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/data/files.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/grounding/imports.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using ParameterSpace = learning::ParameterBlock::Space;

void check_options(const FitOptions& options) {
  const FitSettings& settings = options.settings;
  const auto from_zero = [](double x) { return std::isfinite(x) && x >= 0; };
  if (!from_zero(options.pseudocount)) throw InputError("a pseudocount is a number from 0 up");
  if (!from_zero(settings.tolerance.value_or(0)))
    throw InputError("a tolerance is a number from 0 up");
  if (settings.starts == 0U) throw InputError("a fit needs at least 1 start");
  if (settings.iterations == 0U) throw InputError("a fit needs at least 1 iteration");
  if (options.cases.index() == 0 && (!options.weights.empty() || !options.ignored.empty())) {
    throw InputError("a column is named, but there are no cases");
  }
}

// A start that was drawn to break a symmetry must not pass for an estimate.
void level_unseen_rows(Fit& fit, std::size_t first_implicit) {
  for (const learning::Doubt& doubt : fit.estimate.doubts) {
    const Parameter& parameter = fit.parameter_at(doubt.index);
    if (doubt.kind != learning::Doubt::Kind::uninformed ||
        parameter.block.space != ParameterSpace::simplex ||
        &parameter < fit.parameters.data() + first_implicit) {
      continue;
    }
    std::fill_n(&fit.estimate.values[doubt.index], parameter.block.order,
                1 / static_cast<double>(parameter.block.order));
  }
}

bool is_declaration(const ast::Statement& statement) {
  return std::visit(
      [](const auto& node) {
        using Node = std::decay_t<decltype(node)>;
        return std::is_same_v<Node, ast::VarDecl> || std::is_same_v<Node, ast::TypeDecl> ||
               std::is_same_v<Node, ast::ConstDecl> || std::is_same_v<Node, ast::ParamDecl> ||
               std::is_same_v<Node, ast::DataDecl> || std::is_same_v<Node, ast::FnDecl> ||
               std::is_same_v<Node, ast::Import>;
      },
      statement.node);
}

bool lacks_domain(const ast::Statement& statement) {
  const auto* declaration = std::get_if<ast::VarDecl>(&statement.node);
  return declaration != nullptr && !declaration->domain;
}

}  // namespace

void drop_forgotten_priors(const Model& model, Warnings& warnings) {
  std::erase_if(warnings, [&](const Diagnostic& warning) {
    const auto is_there = [&](const SharedSource& s) { return s->name == warning.location.file; };
    return std::ranges::any_of(model.sources, is_there) &&
           warning.message.find(" no distribution") != std::string::npos;
  });
}

std::optional<std::string> declare_domains(const Source& model, const LoadOptions& load,
                                           FitOptions& options, const Context& context,
                                           Warnings& warnings) {
  ast::File file = parse_file(std::make_shared<const Source>(model));
  const std::filesystem::path folder = std::filesystem::path(model.name).parent_path();
  expand_imports(file, folder, context);
  std::erase_if(file.statements, std::not_fn(is_declaration));
  if (options.cases.index() == 0 || std::ranges::none_of(file.statements, lacks_domain)) return {};
  const auto* path = std::get_if<std::filesystem::path>(&options.cases);
  if (path != nullptr && !options.piped) options.piped = copy_if_pipe(*path, context);
  Sketch sketch;
  Warnings unused;  // a fit gives them again
  sketch.model = compile_model(std::move(file), {folder, &load, nullptr, &sketch.environment},
                               context, unused);
  sketch.domains =
      FitData(options, sketch.model, {}, {}, context, unused).find_domains(sketch.model, warnings);
  std::string text = complete(sketch, context);
  text.resize(sketch.tail);
  return text;
}

const Fit& Program::fit(const FitOptions& options) {
  check_options(options);
  Program next = *this;  // a fit that fails changes nothing but the warnings
  drop_forgotten_priors(model_, next.warnings_);
  try {
    next.fit_in_place(options, true);
  } catch (...) {
    warnings_ = std::move(next.warnings_);
    throw;
  }
  *this = std::move(next);
  return *fit_;
}

void Program::fit_if_needed() {
  if (!fit_ && !model_.parameters.empty()) fit_in_place({}, false);
}

// The domains that the last cases gave are gone, and so is the evidence in terms of them.
void Program::return_to_sketch() {
  Evidence withdrawn;
  for (const auto& [d, domain] : sketch_->domains) {
    const Variable& variable = model_.variables[d];
    for_each_variable({variable.range},
                      [&](VarId v) { std::ignore = withdrawn.withdraw(variable, v); });
  }
  for (const Condition& condition : evidence_.conditions()) {
    for (const IndexColumn& column : condition.term->scope) {
      if (!sketch_->domains.contains(model_.declaration_of(column[0]))) continue;
      throw InputError(error_at(
          condition.term->span,
          fmt::format(
              "a new fit finds the states of '{}' anew, but this condition uses the old ones",
              model_.name_of(column[0])),
          "withdraw the condition's variables first"));
    }
  }
  evidence_.overlay(withdrawn);
  if (factual_) factual_->overlay(withdrawn);
  model_ = sketch_->model;
  environment_ = sketch_->environment;
  sketch_.reset();
}

void Program::fit_in_place(const FitOptions& options, bool on_request) {
  const MemoryAccount account;
  FitSetup setup(*this);
  FitData data = setup.read(options);
  if (on_request && data.empty() && model_.priors.empty()) {
    throw InputError(
        error_at(Location{.file = model_.name}, "there are no data to fit to",
                 fmt::format("observe some variables, or give {}", vocabulary().fit_cases)));
  }
  FitBasis basis{on_request, {}, data.given(), data.hidden(), options.pseudocount};
  if (environment_ && on_request) basis.domains = data.find_domains(model_, warnings_);
  Fit fit = setup.complete(std::move(basis));

  // Returns whether rows were summed.
  const auto estimate = [&](bool sums_rows) {
    const FittingProblem lowered = setup.lower(data, fit, sums_rows);
    const Stopwatch watch(stats_.inference_seconds);
    data.estimate(setup.model(), lowered, sums_rows, setup.first_implicit(), fit);
    return lowered.has_summed_rows;
  };
  if (estimate(true) && options.settings.method == FitMethod::em &&
      fit.estimate.method != FitMethod::em && !fit.estimate.stopped)
    estimate(false);
  if (!on_request) require_informed(fit);
  level_unseen_rows(fit, setup.first_implicit());
  warn_of_doubts(fit, setup.first_implicit(), warnings_);
  setup.put_in(fit.estimate.values);
  if (environment_ && !fit.estimate.stopped) check_count_ranges(model_, factual(), context_);
  fit_ = std::make_shared<const Fit>(std::move(fit));
}

void Program::adopt(Fit fit) {
  Program next = *this;
  FitSetup setup(next);
  fit.parameters = setup.complete(*fit.basis).parameters;
  if (fit.parameters.back().block.end() != fit.estimate.values.size())
    throw InputError("the fit is not one of this model");
  setup.put_in(fit.estimate.values);
  next.fit_ = std::make_shared<const Fit>(std::move(fit));
  *this = std::move(next);
}

}  // namespace sepset

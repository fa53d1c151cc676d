#include "compiler/api/fitting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/diagram_sketch.hpp"
#include "compiler/api/fit_cases.hpp"
#include "compiler/api/fit_messages.hpp"
#include "compiler/api/network_tables.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/grounding/imports.hpp"
#include "compiler/lowering/finite_part.hpp"
#include "compiler/model/lookup.hpp"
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

// One fit's data, and what they leave out.
class FitData {
 public:
  FitData(const FitOptions& options, const Model& model, Evidence evidence, VarRanges given,
          const Context& context, Warnings& warnings)
      : options_(options),
        context_(context),
        evidence_(std::move(evidence)),
        given_ranges_(std::move(given)),
        given_(model.variable_count()),
        hidden_(model.variable_count(), true) {
    if (options.cases.index() != 0) cases_.emplace(options, model, context, warnings);
    Evidence blanks;  // a blank is unobserved, whatever the model observes
    for (const VarId v : columns()) {
      std::ignore = blanks.withdraw(model.variable_of(v), v);
      hidden_[v] = false;
    }
    for (const Condition& condition : evidence_.conditions()) blanks.require(condition);
    evidence_.overlay(blanks);
    for_each_variable(evidence_.mentioned(), [&](VarId v) { hidden_[v] = false; });
    for_each_variable(given_ranges_, [&](VarId v) { given_[v] = true; });
    for (const VarRange& range : given_ranges_) {
      const auto first = hidden_.begin() + range.first;
      if (range.count == 0 || std::find(first, first + range.count, false) != first + range.count) {
        continue;
      }
      throw InputError(fmt::format("'{}' is to be given, but no column or evidence observes it",
                                   model.name_of(range.first)));
    }
  }

  [[nodiscard]] const std::vector<bool>& given() const { return given_; }
  [[nodiscard]] const std::vector<bool>& hidden() const { return hidden_; }
  [[nodiscard]] bool empty() const {
    return std::ranges::find(hidden_, false) == hidden_.end() && evidence_.conditions().empty();
  }

  // For the variables of a sketch that have none.
  std::map<std::size_t, Domain> find_domains(const Model& model, Warnings& warnings) {
    std::map<std::size_t, Domain> domains;
    if (cases_) domains = cases_->infer_domains(warnings);
    std::vector<const Variable*> left;
    for (std::size_t d = 0; d < model.variables.size(); ++d) {
      const Variable& variable = model.variables[d];
      if (variable.domain.kind() == Domain::Kind::unspecified && !domains.contains(d)) {
        left.push_back(&variable);
      }
    }
    if (left.empty()) return domains;
    throw InputError(error_at(
        left[0]->span,
        fmt::format(
            "{} {} no domain, and no column to take one from",
            list_some(left.size(), [&](std::size_t i) { return "'" + left[i]->name + "'"; }),
            left.size() == 1 ? "has" : "have"),
        model.marks.diagram ? "mark a variable that is never observed as [latent]"
                            : "a hidden variable needs its states, as in ': 0..2'"));
  }

  [[nodiscard]] FittingProblem lower(const Model& model, bool sums_rows) const {
    return lower_for_fitting(model, evidence_, columns(), given_ranges_, context_, sums_rows);
  }

  // `fit` has its parameters, and gains the rest.
  void estimate(const Model& model, const FittingProblem& lowered, std::size_t first_implicit,
                Fit& fit) {
    learning::Cases cases{.columns = {columns().begin(), columns().end()}};
    if (cases_) cases.read = [&](auto visit) { cases_->read(visit); };
    try {
      fit.estimate = learning::fit(lowered.problem, cases, options_.settings, context_);
    } catch (const learning::FitFailure& failure) {
      explain_failure(failure,
                      {model, lowered, fit, evidence_, cases_ ? &*cases_ : nullptr, first_implicit},
                      context_);
    }
    std::erase_if(fit.estimate.doubts, [&](const learning::Doubt& doubt) {
      const learning::ParameterBlock& block = fit.parameter_at(doubt.index).block;
      return block.space == ParameterSpace::simplex && block.order == 1;  // it has one value
    });
    for (std::size_t c = 0; c < columns().size(); ++c) hidden_[columns()[c]] = cases_->is_empty(c);
    fit.sample_size = cases_ ? fit.estimate.cases : count_observations(model, lowered.problem);
    for (const Term& term : model.terms) {
      for (std::size_t i = 0; semantics::defines_number(term) && i < term.count; ++i)
        hidden_[term.scope.back()[i]] = false;
    }
    fit.hidden = hidden_names(model);
  }

 private:
  [[nodiscard]] std::span<const VarId> columns() const {
    return cases_ ? cases_->variables() : std::span<const VarId>();
  }

  // A gap in an observed array is a missing value, not a hidden variable.
  [[nodiscard]] std::vector<std::string> hidden_names(const Model& model) const {
    constexpr std::size_t kMostElements = 1000;
    std::vector<std::string> names;
    for (const Variable& variable : model.variables) {
      const auto first = hidden_.begin() + variable.range.first;
      const std::size_t count = std::count(first, first + variable.range.count, true);
      const bool whole = count == variable.range.count;
      if (count == 0 || (!whole && (!cases_ || !evidence_.values(variable).empty()))) continue;
      if (whole || count > kMostElements) {
        names.push_back(variable.name);
        continue;
      }
      for_each_variable({variable.range}, [&](VarId v) {
        if (hidden_[v]) names.push_back(model.name_of(v));
      });
    }
    return names;
  }

  // The most rows of one array that hold something to explain. A grid's rows are its sites.
  [[nodiscard]] double count_observations(const Model& model,
                                          const learning::Problem& problem) const {
    std::size_t most = 1;
    for (const Variable& variable : model.variables) {
      const std::vector<Axis>& axes = variable.axes;
      if (axes.empty() || variable.range.count == 0) continue;
      std::size_t width = variable.range.count / axes[0].size;
      if (axes.size() > 1 && axes[0].text == axes[1].text) width /= axes[1].size;
      std::size_t rows = 0;
      for (VarId row = variable.range.first; row < variable.range.end(); row += width) {
        bool any = false;
        for (VarId v = row; v < row + width && !any; ++v) {
          any = !hidden_[v] && (problem.given.empty() || !problem.given[v]);
        }
        rows += any ? 1 : 0;
      }
      most = std::max(most, rows);
    }
    return static_cast<double>(most);
  }

  const FitOptions& options_;
  const Context& context_;
  Evidence evidence_;
  VarRanges given_ranges_;
  std::vector<bool> given_;
  std::vector<bool> hidden_;
  std::optional<FitCases> cases_;
};

void add_pseudocount(std::span<Parameter> implicit, double pseudocount, Warnings& warnings) {
  bool used = false;
  for (Parameter& parameter : implicit) {
    if (parameter.block.space != ParameterSpace::simplex) continue;
    parameter.block.pseudocount = pseudocount;
    used = true;
  }
  if (used || pseudocount == 0) return;
  warnings.push_back(warning_at(Span{},
                                "the pseudocount has no effect, since the fit makes no table",
                                "a declared simplex takes a prior: 'p ~ Dirichlet(...)'"));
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

// A fit gives a distribution to each variable that needs one.
void drop_forgotten_priors(const Model& model, Warnings& warnings) {
  std::erase_if(warnings, [&](const Diagnostic& warning) {
    const auto is_there = [&](const SharedSource& s) { return s->name == warning.location.file; };
    return std::ranges::any_of(model.sources, is_there) &&
           warning.message.find(" no distribution") != std::string::npos;
  });
}

}  // namespace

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
  if (sketch_) next.return_to_sketch();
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
  if (model_.marks.diagram && !environment_) {
    Program sketch = compile(sketch_to_fit(model_, context_, warnings_), model_.name, {}, context_);
    adopt_diagram(model_, sketch.model_);
    sketch.warnings_ = std::move(warnings_);
    *this = std::move(sketch);
  }
  const Model written = model_;  // outlives `data`, which borrows it
  FitData data(options, written, factual(), ranges_of(model_, parse_targets(options.given)),
               context_, warnings_);
  if (on_request && data.empty() && model_.priors.empty()) {
    throw InputError(
        error_at(Location{.file = model_.name}, "there are no data to fit to",
                 fmt::format("observe some variables, or give {}", vocabulary().fit_cases)));
  }

  Fit fit;
  std::size_t first_implicit = model_.parameters.size();
  std::optional<NetworkTables> tables;
  if (!environment_) {
    tables.emplace(written, data.hidden(), data.given(), warnings_);
  } else if (on_request) {
    Sketch sketch{model_, environment_, data.find_domains(model_, warnings_)};
    sketch.terms = find_implicit_terms(sketch, data.given(), context_);
    if (!sketch.terms.empty() || !sketch.domains.empty()) {
      Program completed = compile(complete(sketch, context_), model_.name, *options_, context_);
      model_ = std::move(completed.model_);
      if (written.marks.diagram) adopt_diagram(written, model_);
      environment_ = completed.environment_;
      stats_.load_seconds += completed.stats_.load_seconds;
      stats_.compile_seconds += completed.stats_.compile_seconds;
      first_implicit = place_additions(sketch, model_);
      sketch_ = std::make_shared<const Sketch>(std::move(sketch));
    }
  }
  fit.parameters = tables ? tables->parameters() : model_.parameters;
  if (fit.parameters.empty()) {
    throw InputError(error_at(Location{.file = model_.name}, "the model has nothing to fit",
                              "declare a 'param', or write arrows in place of a variable's '~' to "
                              "have its table fitted"));
  }
  add_pseudocount(std::span(fit.parameters).subspan(first_implicit), options.pseudocount,
                  warnings_);

  const Model& model = tables ? written : model_;
  // Returns whether rows were summed.
  const auto estimate = [&](bool sums_rows) {
    FittingProblem lowered =
        timed(stats_.compile_seconds, [&] { return data.lower(model, sums_rows); });
    if (tables) tables->open(lowered);
    lowered.problem.blocks.clear();
    for (const Parameter& parameter : fit.parameters)
      lowered.problem.blocks.push_back(parameter.block);
    const Stopwatch watch(stats_.inference_seconds);
    data.estimate(model, lowered, first_implicit, fit);
    return lowered.has_summed_rows;
  };
  if (estimate(true) && options.settings.method == FitMethod::em &&
      fit.estimate.method != FitMethod::em && !fit.estimate.stopped)
    estimate(false);
  if (!on_request) require_informed(fit);
  level_unseen_rows(fit, first_implicit);
  warn_of_doubts(fit, first_implicit, warnings_);
  if (tables) {
    model_ = tables->filled(fit.estimate.values);
  } else {
    model_.fitted = fit.estimate.values;
    if (!fit.estimate.stopped) check_count_ranges(model_, factual(), context_);
  }
  fit_ = std::make_shared<const Fit>(std::move(fit));
}

}  // namespace sepset

#include "compiler/api/fit_data.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/api/fit_messages.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/lowering/finite_part.hpp"

namespace sepset {

FitData::FitData(const FitOptions& options, const Model& model, Evidence evidence, VarRanges given,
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

bool FitData::empty() const {
  return std::ranges::find(hidden_, false) == hidden_.end() && evidence_.conditions().empty();
}

std::map<std::size_t, Domain> FitData::find_domains(const Model& model, Warnings& warnings) {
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
      fmt::format("{} {} no domain, and no column to take one from",
                  list_some(left.size(), [&](std::size_t i) { return "'" + left[i]->name + "'"; }),
                  left.size() == 1 ? "has" : "have"),
      model.marks.diagram ? "mark a variable that is never observed as [latent]"
                          : "a hidden variable needs its states, as in ': 0..2'"));
}

FittingProblem FitData::lower(const Model& model, bool sums_rows) const {
  return lower_for_fitting(model, evidence_, columns(), given_ranges_, context_, sums_rows);
}

void FitData::estimate(const Model& model, const FittingProblem& lowered, bool sums_rows,
                       std::size_t first_implicit, Fit& fit) {
  learning::Cases cases{.columns = {columns().begin(), columns().end()}};
  if (cases_) cases = cases_->open_for_fit(*fit.basis, sums_rows);
  try {
    fit.estimate = learning::fit(lowered.problem, cases, options_.settings, context_);
  } catch (const learning::FitFailure& failure) {
    explain_failure(failure,
                    {model, lowered, fit, evidence_, cases_ ? &*cases_ : nullptr, first_implicit},
                    context_);
  }
  std::erase_if(fit.estimate.doubts, [&](const learning::Doubt& doubt) {
    const learning::ParameterBlock& block = fit.parameter_at(doubt.index).block;
    return block.space == learning::ParameterBlock::Space::simplex &&
           block.order == 1;  // it has one value
  });
  for (std::size_t c = 0; c < columns().size(); ++c) hidden_[columns()[c]] = cases_->is_empty(c);
  fit.sample_size = cases_ ? fit.estimate.cases : count_observations(model, lowered.problem);
  for (const Term& term : model.terms) {
    for (std::size_t i = 0; semantics::defines_number(term) && i < term.count; ++i)
      hidden_[term.scope.back()[i]] = false;
  }
  fit.hidden = hidden_names(model);
}

// A gap in an observed array is a missing value, not a hidden variable.
std::vector<std::string> FitData::hidden_names(const Model& model) const {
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
double FitData::count_observations(const Model& model, const learning::Problem& problem) const {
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

}  // namespace sepset

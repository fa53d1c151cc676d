#include "compiler/api/fit_messages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/diagnostics/phrases.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using learning::Doubt;
using learning::FitFailure;

// The doubts of one kind about one parameter, or about all the tables that a fit has made.
struct DoubtGroup {
  const Parameter* parameter = nullptr;
  std::vector<std::size_t> indices;

  [[nodiscard]] bool whole() const { return indices.size() == parameter->block.count; }
};

std::string quoted_elements(const Fit& fit, const DoubtGroup& group) {
  return list_some(group.indices.size(),
                   [&](std::size_t i) { return "'" + fit.name_at(group.indices[i]) + "'"; });
}

std::string subject_of(const Fit& fit, const DoubtGroup& group) {
  return group.whole() ? "'" + group.parameter->name + "'" : quoted_elements(fit, group);
}

Diagnostic doubt_warning(const Fit& fit, Doubt::Kind kind, const DoubtGroup& group) {
  const std::string subject = subject_of(fit, group);
  const Span span = group.parameter->span;
  if (kind == Doubt::Kind::uninformed) {
    return warning_at(span,
                      "the data say nothing about " + subject + ", so the fit keeps the start",
                      "give it a prior, data that depend on it, or a start nearer the data");
  }
  if (kind == Doubt::Kind::narrow) {
    return warning_at(span,
                      subject + " rests on a handful of points, which may lie close by chance",
                      "try fewer components, one spread for all, or a prior that keeps it from 0");
  }
  if (kind == Doubt::Kind::boundary) {
    const bool is_matrix =
        group.parameter->block.space == learning::ParameterBlock::Space::covariance;
    return warning_at(
        span,
        fmt::format("the best value for {} is {}, and the fit has only come close to that", subject,
                    is_matrix ? "a singular matrix" : "0"),
        "the data show no such variation: leave it out, or give it a prior that is 0 there");
  }
  if (kind == Doubt::Kind::unidentified) {
    return warning_at(
        span, "the data do not determine " + subject + ": other values fit as well",
        "fix one of the parameters that make up for each other, or give them a prior; but if a "
        "predictor is far from 0 for its spread, centre it, since these values may be wrong");
  }
  return warning_at(span,
                    "there is no best value for " + subject +
                        ": the likelihood keeps rising with its size, as under separation",
                    "a prior, such as Normal(0, 5), keeps it finite");
}

constexpr std::string_view kAtEveryStart = "at every start that the fit tried for the parameters";

std::string case_name(const FailedFit& about, std::size_t line) {
  const std::string& name = about.cases->name();
  return fmt::format("the case {} {} of {}", name == kCasesInMemory ? "in row" : "on line", line,
                     name);
}

// Throws the ordinary error of `term`, or of any term if that is null, if it has one here.
void find_invalid(const FitFailure& failure, const Model& model, const Term* term,
                  const Evidence& evidence, const std::string& where, const Context& context) {
  const auto errors_of = [](FunctionRef<void()> check) {
    try {
      check();
    } catch (const InputError& error) {
      return error.errors();
    }
    return std::vector<Diagnostic>();
  };
  std::vector<Diagnostic> errors = errors_of([&] {
    if (term != nullptr) return explain_invalid(model, *term, evidence, failure.values, context);
    for (const auto* terms : {&model.terms, &model.priors}) {
      for (const Term& one : *terms) explain_invalid(model, one, evidence, failure.values, context);
    }
  });
  if (errors.empty()) return;
  if (auto always = errors_of([&] { check_unfitted(model, evidence, context); }); !always.empty()) {
    errors = std::move(always);
  } else {
    errors[0].notes.emplace_back(kAtEveryStart);
    errors[0].hint = "declare the parameter in a narrower space, or give it a start";
  }
  if (!where.empty()) errors[0].notes.push_back("in " + where);
  throw InputError(std::move(errors));
}

// A term is tried only if all its numbers have values, and a Gaussian one may have any.
Evidence with_zeros(Evidence evidence, const FailedFit& about, const Term* term) {
  if (term == nullptr) return evidence;
  for_each_scope(term->scope, term->count, [&](std::size_t, std::span<const VarId> scope) {
    for (const VarId v : scope.first(term->first_child())) {
      if (!about.lowered.problem.is_real(v)) continue;
      const Variable& variable = about.model.variable_of(v);
      if (std::isnan(evidence.value(variable, v))) std::ignore = evidence.observe(variable, v, 0);
    }
  });
  return evidence;
}

// The fitter merges equal rows, so the one to blame is looked for again, within reason.
[[noreturn]] void explain_invalid_start(const FitFailure& failure, const FailedFit& about,
                                        const Term* term, const Context& context) {
  constexpr std::size_t kMostRowsTried = 200'000;
  Diagnostic unplaced = error_at(term != nullptr ? term->span : Span{}, "a term has no value");
  unplaced.notes.emplace_back(kAtEveryStart);
  find_invalid(failure, about.model, term,
               about.cases != nullptr ? about.evidence : with_zeros(about.evidence, about, term),
               "", context);
  if (about.cases == nullptr) throw InputError(unplaced);

  const std::vector<VarId>& columns = about.cases->variables();
  std::size_t tried = 0;
  about.cases->read([&](const learning::CaseBlock& block) {
    for (std::size_t row = 0; row < block.lines.size(); ++row) {
      if (block.weights[row] == 0) continue;
      if (++tried > kMostRowsTried) throw InputError(unplaced);
      Evidence evidence = about.evidence;
      for (std::size_t c = 0; c < columns.size(); ++c) {
        const double value = block.values[row * columns.size() + c];
        if (std::isnan(value)) continue;
        std::ignore = evidence.observe(about.model.variable_of(columns[c]), columns[c], value);
      }
      find_invalid(failure, about.model, term, with_zeros(std::move(evidence), about, term),
                   case_name(about, block.lines[row]), context);
    }
  });
  throw InputError(unplaced);
}

// Why the fit cannot sum or integrate over a variable.
[[noreturn]] void explain_hidden(const FitFailure& failure, const FailedFit& about,
                                 const Term* term, const std::string& blamed) {
  using enum FitFailure::Cause;
  const Variable& variable =
      about.model.variable_of(std::min(failure.variable, about.model.variable_count() - 1));
  const std::string name = failure.variable < about.model.variable_count()
                               ? "'" + about.model.name_of(failure.variable) + "'"
                               : "a sum";
  const bool in_case = failure.line && about.cases != nullptr;
  const Span place = term != nullptr ? term->span : variable.span;
  const auto placed = [&](const std::string& message, std::string hint) {
    Diagnostic error = error_at(place, message, std::move(hint));
    if (in_case) error.notes.push_back("in " + case_name(about, *failure.line));
    return InputError(error);
  };
  const std::string to_sample =
      "for a posterior instead, make each 'param' a 'var' with a prior, and ask for its summary";
  const learning::Problem& problem = about.lowered.problem;
  if (failure.cause == not_gaussian) {
    throw placed(
        fmt::format("a fit integrates only Gaussian numbers, and this term is not Gaussian "
                    "in the hidden {}",
                    name),
        to_sample);
  }
  if (failure.cause == mixed) {
    throw placed(fmt::format("a fit sums over at most {} joint states beside hidden numbers, and "
                             "with {} there are more",
                             learning::kMostBranches, name),
                 to_sample);
  }
  if (failure.cause == defined && term == nullptr) {
    throw placed(
        fmt::format("the observed ':=' that depend on {} imply each other, and so have no density",
                    name),
        "give them a '~' with some noise");
  }
  if (failure.cause == defined) {
    const bool observed = !std::isnan(problem.evidence[failure.variable]) ||
                          (about.cases != nullptr &&
                           std::ranges::count(about.cases->variables(), failure.variable) > 0);
    throw InputError(
        error_at(place,
                 fmt::format("a fit goes through the {} ':=' of '{}' only if it is {}",
                             observed ? "observed" : "recursive", variable.name,
                             observed ? "linear in hidden Gaussian numbers"
                                      : "'real' and linear, and what depends on it is Gaussian"),
                 observed ? "leave it unobserved, or give it a '~' with some noise" : to_sample));
  }
  if (failure.cause == improper || failure.cause == no_normalizer) {
    throw placed(
        fmt::format("the {} is improper: nothing holds {} and the numbers that are tied to it",
                    failure.cause == improper ? "posterior" : "model's normalizer", name),
        failure.cause == improper
            ? "give one of them a proper distribution"
            : "a fit divides by the integral without the evidence, which must be finite: add a "
              "term that holds their level, such as 'energy (x / 100)^2'");
  }
  if (failure.cause == integral) {
    throw InputError(error_at(
        place, fmt::format("to be normalized, the model would need an integral over {}", name),
        fmt::format("condition on it with {}, or keep it out of undirected terms and of the "
                    "parents of what is given",
                    vocabulary().given)));
  }
  const bool is_predictor = variable.domain.finite() || problem.given[failure.variable];
  throw InputError(error_at(
      in_case ? Location{about.cases->name(), *failure.line} : locate(variable.span),
      fmt::format("{} has no value{}, but {} depends on it", name, in_case ? " here" : "", blamed),
      is_predictor
          ? fmt::format("leave it out of {}, so that it gets a distribution, or drop the row",
                        vocabulary().given)
      : problem.is_real(failure.variable)
          ? "only a fit with an exact likelihood integrates numbers: give the value, or take the "
            "method 'auto'"
          : "a fit integrates only Gaussian numbers, which are 'real'; " + to_sample));
}

}  // namespace

void explain_failure(const FitFailure& failure, const FailedFit& about, const Context& context) {
  const Term* term = failure.factors ? about.lowered.origins.at(*failure.factors) : nullptr;
  const bool in_case = failure.line && about.cases != nullptr;
  const std::string which = in_case ? case_name(about, *failure.line) : "the evidence";
  const std::string blamed =
      term == nullptr ? "a term"
                      : "the term on " + line_of(term->span, {about.model.sources.at(0).get()});
  switch (failure.cause) {
    case FitFailure::Cause::impossible:
      throw NoAnswer(NoAnswer::Reason::impossible,
                     fmt::format("{} has probability 0 at every value tried for the parameters{}",
                                 which, term == nullptr ? "" : ": " + blamed + " rules it out") +
                         "; if other values allow it, give them as starts");
    case FitFailure::Cause::invalid:
      explain_invalid_start(failure, about, term, context);
    case FitFailure::Cause::collapsed:
      break;
    default:
      explain_hidden(failure, about, term, blamed);
  }
  const Parameter& parameter = about.fit.parameter_at(failure.index);
  const std::string name = about.fit.name_at(failure.index);
  if (&parameter >= about.fit.parameters.data() + about.first_implicit) {
    throw NoAnswer(
        NoAnswer::Reason::none_found,
        fmt::format(
            "'{}' collapses to 0, since the values that it describes do not vary; condition "
            "on the variable with {}, or give it a '~' of its own",
            name, vocabulary().given));
  }
  throw NoAnswer(
      NoAnswer::Reason::none_found,
      fmt::format("'{}' collapses from every start: at the edge of its space, the fit improves "
                  "without bound; give it a prior that is 0 there, or share it among more data",
                  name));
}

void warn_of_doubts(const Fit& fit, std::size_t first_implicit, Warnings& warnings) {
  std::map<std::pair<const Parameter*, Doubt::Kind>, DoubtGroup> groups;
  DoubtGroup unseen_rows;
  for (const Doubt& doubt : fit.estimate.doubts) {
    const Parameter* parameter = &fit.parameter_at(doubt.index);
    const bool unseen_row = doubt.kind == Doubt::Kind::uninformed &&
                            parameter >= fit.parameters.data() + first_implicit &&
                            parameter->block.space == learning::ParameterBlock::Space::simplex;
    DoubtGroup& group = unseen_row ? unseen_rows : groups[{parameter, doubt.kind}];
    if (group.indices.empty()) group.parameter = parameter;
    group.indices.push_back(doubt.index);
  }
  constexpr std::size_t kMostWarnings = 10;
  std::size_t shown = 0;
  for (const auto& [key, group] : groups) {
    if (shown++ < kMostWarnings) warnings.push_back(doubt_warning(fit, key.second, group));
  }
  if (shown > kMostWarnings) {
    warnings.back().notes.push_back(fmt::format("{} has {}", vocabulary().json,
                                                counted(shown - kMostWarnings, "more such doubt")));
  }
  if (const std::size_t rows = unseen_rows.indices.size(); rows > 0) {
    warnings.push_back(warning_at(
        Span{},
        fmt::format("no case bears on {} of the tables, so {} uniform: {}", counted(rows, "row"),
                    rows == 1 ? "it is" : "they are", quoted_elements(fit, unseen_rows))));
  }
  const learning::Estimate& estimate = fit.estimate;
  if (estimate.stopped) {
    warnings.push_back(
        warning_at(Span{}, "the fit was stopped early; its values are the best so far"));
  } else if (!estimate.converged &&
             std::ranges::count(estimate.doubts, Doubt::Kind::unbounded, &Doubt::kind) == 0) {
    warnings.push_back(warning_at(
        Span{}, "the fit has not converged after " + counted(estimate.iterations, "iteration"),
        fmt::format("allow more with {}", vocabulary().iterations)));
  }
}

void require_informed(const Fit& fit) {
  std::map<const Parameter*, DoubtGroup> groups;
  for (const Doubt& doubt : fit.estimate.doubts) {
    if (doubt.kind != Doubt::Kind::uninformed) continue;
    const Parameter* parameter = &fit.parameter_at(doubt.index);
    groups.try_emplace(parameter, DoubtGroup{parameter})
        .first->second.indices.push_back(doubt.index);
  }
  std::vector<Diagnostic> errors;
  errors.reserve(groups.size());
  for (const auto& [parameter, group] : groups) {
    errors.push_back(
        error_at(parameter->span, "the evidence says nothing about " + subject_of(fit, group),
                 fmt::format("fit the model to cases with {}, or fix the value with {}",
                             vocabulary().fit, vocabulary().constants)));
  }
  if (!errors.empty()) throw InputError(std::move(errors));
}

}  // namespace sepset

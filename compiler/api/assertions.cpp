// The numeric assertions.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/answering.hpp"
#include "compiler/api/failed_assertions.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/queries/statistics.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

using Relation = NumericClaim::Relation;

constexpr double kErrorsToSpare = 5;

// Whether the claim is true of every number from `low` to `high`.
bool holds_throughout(const NumericClaim& claim, double low, double high) {
  switch (claim.relation) {
    case Relation::less:
      return high < claim.bound;
    case Relation::at_most:
      return high <= claim.bound;
    case Relation::greater:
      return low > claim.bound;
    case Relation::at_least:
      return low >= claim.bound;
    case Relation::equal:
      return low == claim.bound && high == claim.bound;
    case Relation::unequal:
      break;
  }
  return high < claim.bound || low > claim.bound;
}

// A value that only rounding keeps from the bound counts as the bound.
double without_rounding(const NumericClaim& claim, const Answer& answer, double value) {
  constexpr double kRounding = 1e-12;
  constexpr double kTimesInSolver = 1000;
  // A mean of states whose addends cancel is 0 already.
  const bool may_cancel =
      answer.kind == Query::Kind::log_z || (answer.continuous && answer.kind == Query::Kind::mean);
  const double scale =
      claim.bound == 0 && may_cancel ? 1 : claim.bound * (answer.continuous ? kTimesInSolver : 1);
  const bool tied =
      std::isfinite(scale) && std::abs(value - claim.bound) <= kRounding * std::abs(scale);
  return tied ? claim.bound : value;
}

std::optional<double> stated_error(const Answer& answer) {
  std::optional<double> error = answer.summary.standard_error;
  if (!error && answer.kind == Query::Kind::probability) {
    const std::array<PointMass, 2> outcomes{{{0, 1 - answer.value}, {1, answer.value}}};
    error = error_of_mean(outcomes, answer.summary);
  }
  return error > 0 ? error : std::nullopt;
}

// Why the claim fails, if it does; without a place.
std::optional<Diagnostic> judge(const NumericClaim& claim, const Answer& answer) {
  const Summary& summary = answer.summary;
  const double found = answer.kind == Query::Kind::mean ? answer.numbers[0] : answer.value;
  const double value = summary.exact ? without_rounding(claim, answer, found) : found;
  const bool plausible = holds_throughout(claim, value, value);
  if (summary.exact) {
    if (plausible) return std::nullopt;
    return error_at(Location(), fmt::format("assertion failed: the {} is {:.13g}",
                                            about(answer.kind).name, value));
  }

  // Neither a bound nor a standard error covers what rounding a sum has changed.
  const bool rounded = answer.rounding > 0;
  const bool is_bound =
      !rounded && answer.kind == Query::Kind::log_z && summary.engine == MeanFieldOptions::kName;
  const double low = answer.lower_bound.value_or(is_bound ? value : -kInfinity);
  const double high = answer.upper_bound.value_or(kInfinity);
  if (holds_throughout(claim, low, high)) return std::nullopt;
  const std::optional<double> error = rounded ? std::nullopt : stated_error(answer);
  const double spare = kErrorsToSpare * error.value_or(kInfinity);
  if (error && !summary.unsettled() && holds_throughout(claim, value - spare, value + spare)) {
    return std::nullopt;
  }
  Diagnostic failure = error_at(Location(), fmt::format("assertion failed: the {} is about {:.6g}",
                                                        about(answer.kind).name, value));
  failure.notes.push_back(fmt::format("by {}: {}", summary.engine, summary_text(summary)));
  if (std::isfinite(low) || std::isfinite(high)) {
    failure.notes.push_back(fmt::format("it is proven to lie from {:.10g} to {:.10g}", low, high));
  }
  if (!plausible && claim.relation != Relation::equal) return failure;
  if (rounded) {
    failure.hint =
        "an answer from a rounded sum cannot pass, since its error is unknown; round the sum's "
        "weights to a few decimals";
  } else if (claim.relation == Relation::equal) {
    failure.hint = "only an exact answer can pass '=='; assert a bound on each side";
  } else if (summary.unsettled()) {
    failure.hint = "an approximate answer cannot pass unless it has converged";
  } else if (!error) {
    failure.hint =
        "an approximate answer cannot pass without a standard error, or bounds that settle it; a "
        "sampler, as in 'using gibbs', states its error";
  } else {
    failure.hint =
        fmt::format("an approximate answer needs {} standard errors, {:.2g}, to spare; {}",
                    kErrorsToSpare, spare,
                    summary.sampled ? "more draws lessen the error"
                                    : "a sampler, as in 'using gibbs', may have a smaller error");
  }
  return failure;
}

void check_numbers(const Model& model, const Context& context, Stats& stats) {
  const MemoryAccount account;
  std::vector<const Assertion*> assertions;
  std::vector<Query> queries;
  for (const Assertion& assertion : model.assertions) {
    if (!assertion.numeric) continue;
    assertions.push_back(&assertion);
    queries.push_back(assertion.numeric->query);
  }
  const std::vector<Answer> answers =
      answer_queries(model, model.evidence, queries, context, stats, 2);

  FailedAssertions failures;
  std::optional<Diagnostic> unanswered;
  for (std::size_t q = 0; q < queries.size(); ++q) {
    const Answer& answer = answers[q];
    if (answer.failure || answer.summary.stopped) context.throw_if_stopped();
    if (answer.failure) {
      if (!unanswered) unanswered = answer.failure;
    } else if (std::optional<Diagnostic> failure = judge(*assertions[q]->numeric, answer)) {
      failures.add([&] {
        failure->location = locate(assertions[q]->span);
        return *failure;
      });
    }
  }
  failures.throw_if_any();
  if (!unanswered) return;
  const Location& place = unanswered->location;
  throw NoAnswer(NoAnswer::Reason::unsupported,
                 fmt::format("the assertion at {}:{}:{} cannot be checked, since {}", place.file,
                             place.line, place.column, unanswered->message));
}

}  // namespace

void Program::check_numeric_assertions() {
  const auto numeric = [](const Assertion& assertion) { return assertion.numeric.has_value(); };
  if (std::ranges::none_of(model_.assertions, numeric)) return;
  // A fit that other evidence would move is made apart.
  if (model_.parameters.empty() || fit_ || evidence_ == model_.evidence) {
    fit_if_needed();
    check_numbers(model_, context_, stats_);
    return;
  }
  Program own = *this;
  own.evidence_ = model_.evidence;
  own.given_.clear();
  own.fit_if_needed();
  check_numbers(own.model_, context_, stats_);
}

}  // namespace sepset

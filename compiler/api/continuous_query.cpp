#include "compiler/api/continuous_query.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/composite.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/lowering/density_errors.hpp"
#include "runtime/dispatch/continuous.hpp"

namespace sepset {
namespace {

using continuous::Request;

Request::Kind request_kind(const Query& query) {
  const auto refuse = [](std::string_view what, std::string_view way_out) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("{} cannot be answered with hidden numbers; {}", what, way_out));
  };
  if (!query.about.empty()) refuse("information with 'about'", "ask for the joint, or a sample");
  if (query.kind == Query::Kind::map && query.count > 1)
    refuse("a map with a count", "leave out 'count', or ask for a sample");
  switch (query.kind) {
    case Query::Kind::marginals:
    case Query::Kind::mpm:
    case Query::Kind::information:
      return Request::Kind::marginals;
    case Query::Kind::joint:
      return Request::Kind::joint;
    case Query::Kind::probability:
    case Query::Kind::mean:
      return Request::Kind::mean;
    case Query::Kind::summary:
      return Request::Kind::summary;
    case Query::Kind::covariance:
      return Request::Kind::covariance;
    case Query::Kind::log_z:
      return Request::Kind::log_z;
    case Query::Kind::map:
      return Request::Kind::map;
    case Query::Kind::sample:
      return Request::Kind::sample;
    default:
      throw NoAnswer(
          NoAnswer::Reason::unsupported,
          fmt::format("{} cannot be answered with hidden numbers", about(query.kind).name));
  }
}

// The finite variables of each row go to the states.
void take_rows(const Model& model, std::span<const double> rows, Answer& answer) {
  for (answer.count = 0; !rows.empty(); ++answer.count) {
    for (const Target& target : answer.targets) {
      const std::span own = rows.first(model.range_of(target).count);
      if (model.variables[target.variable].domain.finite()) {
        for (const double state : own) answer.states.push_back(static_cast<State>(state));
      } else {
        answer.numbers.insert(answer.numbers.end(), own.begin(), own.end());
      }
      rows = rows.subspan(own.size());
    }
  }
}

}  // namespace

Answer answer_continuous(const Question& question, Stats& stats) {
  const auto& [model, evidence, asked, context] = question;
  const Query query = asked.event ? as_mean_of_event(asked) : asked;
  Request request{.kind = request_kind(query), .count = query.count, .stream = stream_of(query)};
  const bool has_rows = request.kind == Request::Kind::map || request.kind == Request::Kind::sample;
  Answer answer{
      .name = query.name, .kind = asked.kind, .continuous = true, .quantities = query.quantities};
  if (query.quantities.empty()) answer.targets = query.targets;
  if (query.kind == Query::Kind::joint) answer.targets = single_variables(model, query.targets);
  DensityTargets wanted{.variables = answer.targets,
                        .as_numbers = request.kind <= Request::Kind::covariance,
                        .infer_all = request.kind == Request::Kind::map,
                        .start = &asked.start};
  for (const auto& quantity : query.quantities) wanted.quantities.push_back(quantity.get());
  const LoweredDensity lowered = [&] {
    const Stopwatch watch(stats.compile_seconds);
    return lower_density(question.model, question.evidence, wanted, question.context);
  }();
  request.targets = lowered.targets;

  const Stopwatch watch(stats.inference_seconds);
  continuous::Outcome outcome = in_model_terms(model, lowered, context, [&] {
    return continuous::solve(lowered.density, request, query.engine,
                             about(question.query.kind).name, question.context);
  });
  if (!std::ranges::all_of(outcome.numbers, [](double x) { return std::isfinite(x); })) {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   "the answer is beyond the range of a number; give the widest variables a prior "
                   "with lighter tails");
  }
  answer.summary = outcome.summary;
  answer.value = outcome.value;
  if (asked.event) {
    answer.value = outcome.numbers[0];
    answer.quantities.clear();
  } else if (has_rows) {
    take_rows(model, outcome.numbers, answer);
    answer.chain_lengths = std::move(outcome.chain_lengths);
  } else {
    answer.numbers = std::move(outcome.numbers);
    answer.errors = std::move(outcome.errors);
    answer.ess = std::move(outcome.ess);
    answer.r_hat = std::move(outcome.r_hat);
    if (request.kind == Request::Kind::marginals) about(query.kind).finish(question, answer);
  }
  return answer;
}

}  // namespace sepset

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
  switch (query.kind) {
    case Query::Kind::marginals:
    case Query::Kind::mpm:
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

std::vector<Target> targets_of(const Model& model, const Evidence& evidence, const Query& query) {
  if (!query.targets.empty() || query.event || query.kind == Query::Kind::log_z)
    return query.targets;
  const Request::Kind kind = request_kind(query);
  const bool discrete = kind == Request::Kind::marginals || kind == Request::Kind::joint;
  std::vector<Target> targets;
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const Variable& variable = model.variables[i];
    if (!evidence.wholly_observed(variable) && (!discrete || variable.domain.finite()))
      targets.push_back({i, std::nullopt});
  }
  return targets;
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

bool has_hidden_numbers(const Model& model, const Evidence& evidence, const Query& query) {
  const auto is_hidden = [&](const IndexColumn& column, std::size_t count) {
    const Variable& variable = model.variable_of(column[0]);
    if (variable.domain.kind() < Domain::Kind::real || evidence.wholly_observed(variable))
      return false;
    for (std::size_t i = 0; i < count; ++i) {
      if (std::isnan(evidence.value(variable, column[i]))) return true;
    }
    return false;
  };
  const auto reads_hidden = [&](const Term& term) {
    return std::ranges::any_of(std::span(term.scope).first(term.first_child()),
                               [&](const IndexColumn& c) { return is_hidden(c, term.count); });
  };
  const auto is_number = [&](const Target& target) {
    return model.variables[target.variable].domain.kind() >= Domain::Kind::real;
  };
  const auto quantity_reads_hidden = [&](const std::shared_ptr<const Quantity>& quantity) {
    return std::ranges::any_of(quantity->elements, reads_hidden, &Quantity::Elements::term) ||
           std::ranges::any_of(quantity->sums, [&](const std::vector<Term>& terms) {
             return std::ranges::any_of(terms, reads_hidden);
           });
  };
  return query.kind == Query::Kind::covariance || std::ranges::any_of(query.targets, is_number) ||
         (query.event && reads_hidden(*query.event)) ||
         std::ranges::any_of(query.quantities, quantity_reads_hidden) ||
         std::ranges::any_of(model.terms, reads_hidden);
}

Answer answer_continuous(const Question& question, Stats& stats) {
  const auto& [model, evidence, asked, context] = question;
  const Query query = asked.event ? as_mean_of_event(asked) : asked;
  Request request{.kind = request_kind(query), .count = query.count, .stream = stream_of(query)};
  const bool has_rows = request.kind == Request::Kind::map || request.kind == Request::Kind::sample;
  Answer answer{.name = query.name, .kind = asked.kind, .quantities = query.quantities};
  if (query.quantities.empty()) answer.targets = targets_of(model, evidence, query);
  DensityTargets wanted{.variables = answer.targets,
                        .as_numbers = request.kind <= Request::Kind::covariance,
                        .infer_all = request.kind == Request::Kind::map};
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
    if (query.kind == Query::Kind::mpm) about(query.kind).finish(question, answer);
  }
  return answer;
}

}  // namespace sepset

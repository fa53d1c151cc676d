#include "compiler/api/continuous_query.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/composite.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/lowering/density_errors.hpp"
#include "compiler/lowering/filtering.hpp"
#include "runtime/dispatch/continuous.hpp"
#include "runtime/engines/gaussian/gaussian.hpp"
#include "runtime/engines/mcmc/mcmc.hpp"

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
    case Query::Kind::filtered:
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
void take_rows(const Model& model, Buffer<double> numbers, Answer& answer) {
  std::size_t reals = 0;
  std::size_t width = 0;
  for (const Target& target : answer.targets) {
    width += model.range_of(target).count;
    if (!model.variables[target.variable].domain.finite()) reals += model.range_of(target).count;
  }
  if (reals == width && width > 0) {
    answer.count = numbers.size() / width;
    answer.numbers = std::move(numbers);
    return;
  }
  std::span<const double> rows = numbers;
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

// A question in the runtime's terms.
struct Posed {
  Request request;
  std::vector<Target> targets;  // the answer's, unless it has quantities
  LoweredDensity lowered;
};

Posed pose(const Question& question, std::span<const double> centre = {}) {
  const auto& [model, evidence, asked, context] = question;
  const Query query = asked.event ? as_mean_of_event(asked) : asked;
  Posed posed{{.kind = request_kind(query), .count = query.count, .stream = stream_of(query)}};
  Request& request = posed.request;
  if (query.quantities.empty()) posed.targets = query.targets;
  if (query.kind == Query::Kind::joint) posed.targets = single_variables(model, query.targets);
  const bool filters = query.kind == Query::Kind::filtered;
  if (filters && model.variables[query.targets.front().variable].domain.finite()) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   "with hidden numbers, filtered gives only summaries of numbers; ask for the "
                   "marginals, with the evidence up to one step");
  }
  DensityTargets wanted{.variables = posed.targets,
                        .as_numbers = request.kind <= Request::Kind::covariance,
                        .infer_all = request.kind == Request::Kind::map || filters,
                        .start = &asked.start,
                        .centre = centre};
  for (const auto& quantity : query.quantities) wanted.quantities.push_back(quantity.get());
  posed.lowered = lower_density(model, evidence, wanted, context);
  request.targets = posed.lowered.targets;
  if (filters) request.timeline = timeline_of(model, evidence, query, posed.lowered, context);
  return posed;
}

// Quadratics that are multiplied out about the posterior's mean keep their digits there.
Posed pose_centred(const Question& question) {
  std::vector<double> centre;
  {
    Posed posed = pose(question);
    const continuous::Density& density = posed.lowered.density;
    Request means{.kind = Request::Kind::mean};
    if (!posed.lowered.has_quadratics || continuous::why_not_gaussian(density, means)) return posed;
    for (VarId v = 0; v < density.variable_count(); ++v) {
      if (density.roles[v] == continuous::Role::hidden) append_variable(means.targets, v);
    }
    for (const continuous::Terms& terms : density.definitions) {
      for (std::size_t i = 0; i < terms.count; ++i)
        append_variable(means.targets, terms.scope.back()[i]);
    }
    const continuous::Outcome found = in_model_terms(
        question.model, posed.lowered, question.context,
        [&] { return continuous::solve_gaussian(density, means, question.context); });
    centre.resize(density.variable_count());
    const double* next = found.numbers.data();
    for_each_variable(means.targets, [&](VarId v) { centre[v] = *next++; });
  }
  return pose(question, centre);
}

// What `work` throws, in the model's names; or nothing.
std::string refusal_of(const Question& question, const Posed& posed, FunctionRef<void()> work) {
  try {
    in_model_terms(question.model, posed.lowered, question.context, [&] {
      work();
      return continuous::Outcome();
    });
  } catch (const NoAnswer& error) {
    using enum NoAnswer::Reason;
    if (error.reason() == impossible || error.reason() == stopped) throw;
    return error.what();
  }
  return {};
}

// "NUTS: mu, tau and theta"
std::string step_text(const Model& model, const continuous::SweepStep& step) {
  std::vector<std::size_t> arrays;
  for (const VarId v : step.variables) {
    if (v < model.variable_count() &&
        (arrays.empty() || !model.variables[arrays.back()].range.contains(v))) {
      arrays.push_back(model.declaration_of(v));
    }
  }
  const auto name = [&](std::size_t i) { return model.variables[arrays[i]].name; };
  return fmt::format("{}: {}", step.method, list_some(arrays.size(), name));
}

}  // namespace

QueryPlan plan_continuous(const Question& question) {
  QueryPlan plan;
  std::optional<Posed> posed;
  try {
    posed = pose(question);
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::unsupported) throw;
    plan.hidden_numbers = 0;
    plan.refusal = error.what();
    return plan;
  }
  const continuous::Density& density = posed->lowered.density;
  plan.hidden_numbers = std::ranges::count(density.roles, continuous::Role::hidden) +
                        std::ranges::count(density.roles, continuous::Role::predicted);
  std::optional<continuous::Failure> obstacle;
  plan.refusal = refusal_of(question, *posed, [&] {
    obstacle = continuous::why_not_gaussian(density, posed->request);
    plan.engine =
        continuous::choose_engine(posed->request, {}, about(question.query.kind).name, obstacle);
    if (plan.engine != GibbsOptions::kName) return;
    for (const continuous::SweepStep& step : continuous::describe_mcmc(density, question.context))
      plan.structure.push_back(step_text(question.model, step));
  });
  if (!plan.refusal.empty()) return plan;
  plan.why = plan.engine == GaussianOptions::kName
                 ? "exact, since every term is quadratic in them"
                 : "approximate, since " + refusal_of(question, *posed, [&] {
                     throw continuous::Failure(obstacle.value());
                   });
  if (plan.engine == GaussianOptions::kName && continuous::may_need_draws(density, posed->request))
    plan.why += "; but a target without a closed form is estimated from draws";
  return plan;
}

Answer answer_continuous(const Question& question, Stats& stats) {
  const Model& model = question.model;
  const Query& query = question.query;
  const Posed posed = timed(stats.compile_seconds, [&] { return pose_centred(question); });
  const Request& request = posed.request;
  const LoweredDensity& lowered = posed.lowered;
  Answer answer{.name = query.name,
                .kind = query.kind,
                .continuous = true,
                .targets = posed.targets,
                .quantities = query.quantities};

  const Stopwatch watch(stats.inference_seconds);
  continuous::Outcome outcome = in_model_terms(model, lowered, question.context, [&] {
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
  if (query.event) {
    answer.value = outcome.numbers[0];
  } else if (request.kind == Request::Kind::map || request.kind == Request::Kind::sample) {
    take_rows(model, std::move(outcome.numbers), answer);
    answer.chain_lengths = std::move(outcome.chain_lengths);
  } else {
    answer.numbers = std::move(outcome.numbers);
    answer.errors = std::move(outcome.errors);
    answer.ess = std::move(outcome.ess);
    answer.r_hat = std::move(outcome.r_hat);
    answer.long_tail = outcome.long_tail;
    if (request.kind == Request::Kind::marginals) about(query.kind).finish(question, answer);
  }
  return answer;
}

}  // namespace sepset

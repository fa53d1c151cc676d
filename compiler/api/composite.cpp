#include "compiler/api/composite.hpp"

#include "compiler/api/information.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/lowering/filtering.hpp"
#include "compiler/lowering/gaussian_kernels.hpp"
#include "compiler/model/quantity.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

Lowered lower_by_first_way_that_fits(const Model& model, const Evidence& evidence,
                                     const Query& query, const Context& context) {
  const auto with_rounding = [&](const Term* event) {
    return lower(model, evidence, {.event = event, .rounds_sums = true}, context);
  };
  // The other engines need a table or a chain for the mean too.
  const bool draws = std::holds_alternative<AutoOptions>(query.engine) ||
                     std::holds_alternative<GibbsOptions>(query.engine);
  // Each way is tried where those before it are too large.
  std::vector<std::function<Lowered()>> ways{
      [&] { return lower_query(model, evidence, query, context); }};
  if (query.event && draws) ways.emplace_back([&] { return lower(model, evidence, {}, context); });
  if (query.kind != Query::Kind::filtered) {
    ways.emplace_back([&] { return with_rounding(query.event.get()); });
    if (query.event && draws) ways.emplace_back([&] { return with_rounding(nullptr); });
  }
  for (std::size_t k = 0; k + 1 < ways.size(); ++k) {
    try {
      return within_limit(context, std::cref(ways[k]));
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::too_large) throw;
    }
  }
  return within_limit(context, std::cref(ways.back()));
}

SharedBuffer<State> starting_states(const Model& model, const Evidence& start,
                                    const Lowered& lowered) {
  Buffer<State> states;
  for (std::size_t i = 0; i < model.variables.size(); ++i) {
    const std::span<const double> values = start.values(model.variables[i]);
    const std::optional<VarId> first = lowered.first[i];
    if (values.empty() || !first) continue;
    states.resize(lowered.graph.variable_count(), kFree);
    for (VarId k = 0; k < values.size(); ++k) {
      if (!std::isnan(values[k]) && lowered.graph.clamp_of(*first + k) == kFree)
        states[*first + k] = static_cast<State>(values[k]);
    }
  }
  return states.empty() ? nullptr : share(std::move(states));
}

}  // namespace

bool filters_pairs(const Model& model, const Query& query) {
  const std::optional<Task::Kind> task = about(query.kind).task;
  return (std::holds_alternative<AutoOptions>(query.engine) ||
          std::holds_alternative<MeanFieldOptions>(query.engine)) &&
         (task == Task::Kind::marginals || task == Task::Kind::log_z) && !is_composite(query) &&
         query.kind != Query::Kind::filtered &&
         std::ranges::any_of(model.terms, semantics::is_dense_term);
}

Lowered lower_for_answer(const Model& model, const Evidence& evidence, const Query& query,
                         const Context& context) {
  Lowered lowered = filters_pairs(model, query)
                        ? lower(model, evidence, {.filters_pairs = true}, context)
                        : lower_by_first_way_that_fits(model, evidence, query, context);
  lowered.graph.start = starting_states(model, query.start, lowered);
  return lowered;
}

void note_rounding(const Question& question, const Lowered& lowered, Answer& answer) {
  answer.rounding = rounding_in(question, lowered);
  if (answer.rounding == 0) return;
  answer.summary.exact = false;
  answer.lower_bound.reset();
  answer.upper_bound.reset();
}

Query as_mean_of_event(const Query& query) {
  Query mean = query;
  mean.kind = Query::Kind::mean;
  mean.event = nullptr;
  mean.quantities = {std::make_shared<const Quantity>(
      Quantity{.name = std::string(query.event->span.text()),
               .span = query.event->span,
               .elements = {{*query.event, IndexColumn::single(0)}}})};
  return mean;
}

Answer answer_composite(const Question& question, const Lowered& lowered) {
  if (const auto& [model, evidence, query, context] = question; query.event) {
    const Answer mean =
        answer_composite({model, evidence, as_mean_of_event(query), context}, lowered);
    return {
        .name = query.name, .kind = query.kind, .summary = mean.summary, .value = mean.numbers[0]};
  }
  require_ability(question.query.engine, lowered.graph, {.kind = Task::Kind::marginals});
  return question.query.about.empty() ? answer_quantities(question, lowered)
                                      : answer_information(question, lowered);
}

std::optional<RowPlan> plan_composite(const Question& question, const Lowered& lowered,
                                      std::span<const VarId> observable) {
  return question.query.about.empty() ? plan_quantities(question, lowered, observable)
                                      : plan_information(question, lowered, observable);
}

}  // namespace sepset

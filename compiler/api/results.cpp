#include "compiler/api/results.hpp"

#include "compiler/model/quantity.hpp"

namespace sepset {
namespace {

TargetResult describe_target(const Model& model, const Target& target) {
  const Variable& variable = model.variables[target.variable];
  return {.name = model.name_of(target),
          .domain = &variable.domain,
          .axes = target.element ? std::span<const Axis>() : variable.axes,
          .range = model.range_of(target)};
}

TargetResult describe_target(const Quantity& quantity) {
  static const Domain numbers = Domain::real();
  return {.name = quantity.name,
          .domain = &numbers,
          .axes = quantity.axes,
          .range = {0, static_cast<VarId>(quantity.size())},
          .is_expression = true};
}

}  // namespace

std::vector<TargetResult> describe_targets(const Model& model, const Answer& answer) {
  std::vector<TargetResult> results;
  results.reserve(answer.targets.size() + answer.quantities.size());
  for (const Target& target : answer.targets) results.push_back(describe_target(model, target));
  for (const std::shared_ptr<const Quantity>& quantity : answer.quantities) {
    results.push_back(quantity->target ? describe_target(model, *quantity->target)
                                       : describe_target(*quantity));
  }
  return results;
}

std::string TargetResult::name_of(const Model& model, std::size_t element) const {
  if (domain->finite()) return model.name_of(range.first + static_cast<VarId>(element));
  if (axes.empty()) return name;
  const bool compound = is_expression && name.find_first_of(" +-*/%^<>=") != std::string::npos;
  return element_name(compound ? "(" + name + ")" : name, axes, element);
}

std::string statistic_name(std::size_t k) {
  return k == 0 ? "mean" : k == 1 ? "sd" : format_number(kQuantiles[k - 2]);
}

std::optional<TargetResult::Form> form_by_target(Query::Kind kind) {
  using Form = QueryKind::Form;
  switch (about(kind).form) {
    case Form::distributions:
      return TargetResult::Form::distribution;
    case Form::numbers:
      return TargetResult::Form::number;
    case Form::summaries:
      return TargetResult::Form::summary;
    case Form::states:
    case Form::optimum:
    case Form::draws:
      return TargetResult::Form::state;
    case Form::joint_table:
    case Form::matrix:
    case Form::probability:
    case Form::number:
    case Form::separation:
    case Form::variables:
      break;
  }
  return std::nullopt;
}

std::vector<TargetResult> results_by_target(const Model& model, const Answer& answer,
                                            std::size_t draw) {
  using Form = TargetResult::Form;
  std::optional<Form> form = form_by_target(answer.kind);
  if (!form) return {};
  if (about(answer).form == QueryKind::Form::summaries) form = Form::summary;

  std::vector<TargetResult> results = describe_targets(model, answer);
  std::size_t next_state = draw * (answer.states.size() / answer.count);
  std::size_t at = draw * (answer.numbers.size() / answer.count);
  std::size_t elements = 0;
  for (TargetResult& result : results) {
    const std::size_t count = result.range.count;
    const std::size_t size = count * (form == Form::distribution ? result.domain->size()
                                      : form == Form::summary    ? kSummarySize
                                                                 : 1);
    result.form = form == Form::state && !result.domain->finite() ? Form::number : *form;
    if (result.form == Form::state) {
      result.states = std::span(answer.states).subspan(next_state, size);
      next_state += size;
    } else {
      result.numbers = std::span(answer.numbers).subspan(at, size);
      at += size;
    }
    const auto part_of = [&](std::span<const double> all) {
      return all.empty() ? all : all.subspan(elements, count);
    };
    result.errors = part_of(answer.errors);
    result.ess = part_of(answer.ess);
    result.r_hat = part_of(answer.r_hat);
    elements += count;
  }
  return results;
}

void to_next_row(std::span<TargetResult> results, const Answer& answer) {
  const std::size_t states = answer.states.size() / answer.count;
  const std::size_t numbers = answer.numbers.size() / answer.count;
  for (TargetResult& result : results) {
    if (result.form == TargetResult::Form::state) {
      result.states = {result.states.data() + states, result.states.size()};
    } else {
      result.numbers = {result.numbers.data() + numbers, result.numbers.size()};
    }
  }
}

std::vector<std::string> element_names(const Model& model, const Answer& answer) {
  std::vector<std::string> names;
  for (const TargetResult& result : describe_targets(model, answer)) {
    for (VarId i = 0; i < result.range.count; ++i) names.push_back(result.name_of(model, i));
  }
  return names;
}

std::vector<State> joint_states(const Model& model, const Answer& answer, std::size_t row) {
  std::vector<State> states(answer.targets.size());
  for (std::size_t t = states.size(); t-- > 0;) {
    const State size = model.variables[answer.targets[t].variable].domain.size();
    states[t] = static_cast<State>(row % size);
    row /= size;
  }
  return states;
}

}  // namespace sepset

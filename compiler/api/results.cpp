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
          .range = {0, static_cast<VarId>(quantity.size())}};
}

}  // namespace

std::string TargetResult::name_of(const Model& model, std::size_t element) const {
  if (domain->finite()) return model.name_of(range.first + static_cast<VarId>(element));
  if (axes.empty()) return name;
  const bool compound = name.find_first_of(" +-*/%^<>=") != std::string::npos;
  return element_name(compound ? "(" + name + ")" : name, axes, element);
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
  const std::optional<Form> form = form_by_target(answer.kind);
  if (!form) return {};

  std::vector<TargetResult> results;
  results.reserve(answer.targets.size() + answer.quantities.size());
  std::size_t next_state = draw * (answer.states.size() / answer.count);
  std::size_t at = draw * (answer.numbers.size() / answer.count);
  std::size_t elements = 0;
  const auto add = [&](TargetResult result) {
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
    if (!answer.errors.empty()) result.errors = std::span(answer.errors).subspan(elements, count);
    elements += count;
    results.push_back(std::move(result));
  };
  for (const Target& target : answer.targets) add(describe_target(model, target));
  for (const std::shared_ptr<const Quantity>& quantity : answer.quantities) {
    add(quantity->target ? describe_target(model, *quantity->target) : describe_target(*quantity));
  }
  return results;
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

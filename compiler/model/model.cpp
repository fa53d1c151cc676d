#include "compiler/model/model.hpp"

#include <algorithm>
#include <utility>

namespace sepset {
namespace {

// A variable called `x[0]` keeps its backticks where the model has an array x too.
std::string whole_name(const Model& model, const Variable& variable) {
  const std::string& name = variable.name;
  const std::optional<std::size_t> array =
      name.ends_with(']') ? model.find(name.substr(0, name.find('['))) : std::nullopt;
  return array && !model.variables[*array].axes.empty() ? "`" + name + "`" : name;
}

}  // namespace

std::string element_name(std::string array, std::span<const Axis> axes, std::size_t position) {
  std::size_t stride = 1;
  for (const Axis& axis : axes) stride *= axis.size;
  char lead = '[';
  for (const Axis& axis : axes) {
    stride /= axis.size;
    const std::size_t index = position / stride;
    position %= stride;
    array += std::exchange(lead, ',');
    array += axis.labels ? axis.labels->text(static_cast<State>(index)) : std::to_string(index);
  }
  return array + "]";
}

std::size_t Model::add_variable(Variable variable) {
  std::size_t count = 1;
  for (const Axis& axis : variable.axes) count *= axis.size;
  variable.range = {variable_count(), static_cast<VarId>(count)};
  positions.emplace(variable.name, variables.size());
  variables.push_back(std::move(variable));
  return variables.size() - 1;
}

double Model::count_entries() const {
  double entries = 0;
  for (const Term& term : terms) {
    auto size = static_cast<double>(term.count);
    for (std::size_t c = 0; c < term.scope.size() && term.count > 0; ++c) {
      const IndexColumn& column = term.scope[c];
      size *=
          std::max(variable_of(on_every_pair(column) ? column.first : column[0]).domain.size(), 1);
    }
    entries += size;
  }
  return entries;
}

std::optional<std::size_t> Model::find(const std::string& variable_name) const {
  const auto found = positions.find(variable_name);
  if (found == positions.end()) return std::nullopt;
  return found->second;
}

std::size_t Model::declaration_of(VarId v) const {
  // In a network of scalars, the two numberings are one.
  if (v < variables.size() && variables[v].range.contains(v)) return v;
  const auto at = std::ranges::partition_point(
      variables, [v](const Variable& one) { return one.range.end() <= v; });
  return static_cast<std::size_t>(at - variables.begin());
}

VarRange Model::range_of(const Target& target) const {
  return target.element ? VarRange{*target.element, 1} : variables[target.variable].range;
}

std::string Model::name_of(VarId v) const {
  const Variable& variable = variable_of(v);
  if (variable.axes.empty()) return whole_name(*this, variable);
  return element_name(variable.name, variable.axes, v - variable.range.first);
}

std::string Model::name_of_number(std::size_t index) const {
  const Parameter& parameter = *std::ranges::partition_point(
      parameters, [index](const Parameter& one) { return one.block.end() <= index; });
  if (parameter.axes.empty()) return parameter.name;
  return element_name(parameter.name, parameter.axes, index - parameter.block.first);
}

std::string Model::name_of(const Target& target) const {
  return target.element ? name_of(*target.element) : whole_name(*this, variables[target.variable]);
}

}  // namespace sepset

#include "compiler/api/layer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/column_values.hpp"
#include "compiler/api/program.hpp"
#include "compiler/api/settings.hpp"
#include "compiler/checking/value.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/formats/formats.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

class LayerBuilder {
 public:
  LayerBuilder(const Program& program, const SettingReader& reader, Evidence& layer)
      : model_(program.model()), below_(program.evidence()), reader_(reader), layer_(layer) {}

  void add(const Observation& given, bool intervening) {
    place_.file = intervening ? vocabulary().intervene : vocabulary().observe;
    std::vector<Target> targets;
    reader_.add_targets(given.values.name, targets, place_);
    if (targets.empty()) return;
    const Variable& variable = model_.variables[targets[0].variable];
    std::vector<VarId> elements;
    for (const Target& target : targets)
      for_each_variable({model_.range_of(target)}, [&](VarId v) { elements.push_back(v); });
    if (!given.weights.empty()) return add_likelihood(given, variable, elements, intervening);

    const ColumnValues values(variable, given.values, place_.file);
    const bool one = given.shape.empty() && given.values.size() == 1;
    const bool withdraws = one && !intervening && values.withdraws(0);
    if (!withdraws && !(one && std::isnan(values.at(0))))
      require_shape(given, targets, elements.size());
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const VarId v = elements[i];
      const double value = withdraws ? Evidence::kUnobserved : value_at(values, one ? 0 : i, v);
      const bool sound = !std::isnan(value) ? (intervening ? layer_.intervene(variable, v, value)
                                                           : layer_.observe(variable, v, value))
                         : withdraws || (!intervening && below_.mentions(variable, v))
                             ? layer_.withdraw(variable, v)
                             : true;
      if (!sound) refuse_conflict(v);
    }
  }

 private:
  [[noreturn]] void refuse(std::string message, std::string hint = {}) const {
    throw InputError(error_at(place_, std::move(message), std::move(hint)));
  }
  [[noreturn]] void refuse_conflict(VarId v) const {
    refuse(fmt::format("'{}' is given two different values", model_.name_of(v)));
  }

  [[nodiscard]] double value_at(const ColumnValues& values, std::size_t i, VarId v) const {
    try {
      return values.at(i);
    } catch (const InputError& refusal) {
      Diagnostic error = refusal.errors().front();
      error.notes.push_back("for " + model_.name_of(v));
      throw InputError(std::move(error));
    }
  }

  void require_shape(const Observation& given, std::span<const Target> targets,
                     std::size_t count) const {
    const Variable& variable = model_.variables[targets[0].variable];
    std::vector<std::size_t> shape;
    shape.reserve(variable.axes.size());
    for (const Axis& axis : variable.axes) shape.push_back(axis.size);
    const bool is_part = targets[0].element.has_value();
    if (given.values.size() == count && (is_part || given.shape == shape)) return;
    const auto describe = [](std::span<const std::size_t> sizes) {
      return sizes.empty() ? "one value" : "the shape " + semantics::format_shape(sizes);
    };
    refuse(fmt::format("'{}' takes {}, but is given {}", given.values.name,
                       is_part ? counted(count, "value") : describe(shape), describe(given.shape)));
  }

  void add_likelihood(const Observation& given, const Variable& variable,
                      std::span<const VarId> elements, bool intervening) {
    const std::string& name = given.values.name;
    if (intervening)
      refuse(fmt::format("'{}' can be set to a value, but not to a likelihood", name));
    if (elements.size() != 1 || !variable.domain.finite()) {
      refuse(
          fmt::format("'{}' is not one variable with a list of states, so it cannot take a "
                      "likelihood",
                      name));
    }
    const ColumnValues states(variable, given.values, place_.file);
    std::vector<double> weights(variable.domain.size(), -1);
    for (std::size_t i = 0; i < given.values.size(); ++i) {
      const double state = states.at(i);
      const double weight = given.weights.at(i);
      if (std::isnan(state) || weights[static_cast<std::size_t>(state)] >= 0)
        refuse(fmt::format("the likelihood of '{}' has a blank state, or one twice", name));
      if (!std::isfinite(weight) || weight < 0)
        refuse(fmt::format("the likelihood of '{}' needs a number from 0 up for each state", name));
      weights[static_cast<std::size_t>(state)] = weight;
    }
    for (double& weight : weights) weight = std::max(weight, 0.0);
    if (std::ranges::max(weights) == 0)
      refuse(fmt::format("the likelihood of '{}' is 0 in every state", name));
    if (!layer_.set_likelihood(variable, elements[0], std::move(weights)))
      refuse_conflict(elements[0]);
  }

  const Model& model_;
  const Evidence& below_;
  const SettingReader& reader_;
  Evidence& layer_;
  Location place_;
};

}  // namespace

void Program::observe_values(const Layer& layer) {
  if (layer.file) observe_layer(parse_evidence(*layer.file, model_));
  const SettingReader reader(model_, environment_.get(), context_);
  Evidence evidence = reader.evidence(layer.settings, layer.interventions);
  LayerBuilder builder(*this, reader, evidence);
  for (const Observation& one : layer.intervened) builder.add(one, true);
  for (const Observation& one : layer.observed) builder.add(one, false);
  observe_layer(evidence);
}

}  // namespace sepset

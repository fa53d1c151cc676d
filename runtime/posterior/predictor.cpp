#include "runtime/posterior/predictor.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/density/request.hpp"
#include "runtime/distributions/draws.hpp"
#include "runtime/distributions/laws.hpp"

namespace sepset::continuous {
namespace {

constexpr std::size_t kEntriesAtOnce = 1U << 14;

}  // namespace

Predictor::Predictor(const Density& density, const Context& context)
    : variables_(density.variable_count()) {
  constexpr double kWorkOfDraw = 20;
  constexpr double kWorkOfEntry = 8;
  constexpr double kWorkOfStretch = 40;
  std::vector<const Terms*> all = pointers_to(density.predictions);
  for (const Terms* terms : all) {
    const Array& array = density.array_of(terms->scope.back()[0]);
    Group group{.terms = terms, .positive = array.support == Support::positive};
    const auto count = static_cast<double>(terms->count);
    if (array.support == Support::finite) {
      const StateTape::Axis child{static_cast<std::uint32_t>(terms->scope.size() - 1), array.size};
      work_ += group.states.emplace(*terms, terms->formula, std::span(&child, 1), context).work() +
               count * array.size * kWorkOfEntry;
      energies_.resize(
          std::max({energies_.size(), kEntriesAtOnce, static_cast<std::size_t>(array.size)}));
    } else {
      std::vector<Scalar> outputs{terms->which_law};
      for (const Terms::Named& named : terms->laws)
        outputs.insert(outputs.end(), named.parameters.begin(), named.parameters.end());
      work_ += group.tape.emplace(*terms, outputs, context).work() + count * kWorkOfDraw;
    }
    groups_.push_back(std::move(group));
  }
  for (const Terms& terms : density.outputs) {
    all.push_back(&terms);
    Tape tape(terms, {&terms.formula, 1}, context);
    work_ += tape.work() + static_cast<double>(terms.count);
    groups_.push_back({.terms = &terms, .tape = std::move(tape), .is_output = true});
  }
  schedule_ = std::make_shared<const std::vector<Stretch>>(schedule(all, variables_));
  work_ += kWorkOfStretch * static_cast<double>(schedule_->size());
}

void Predictor::complete(double* point, Random& random) {
  for (const Group& group : groups_) {
    if (group.terms->adds) point[group.terms->scope.back()[0]] = 0;
  }
  for (const Stretch stretch : *schedule_) {
    Group& group = groups_[stretch.group];
    if (group.states) draw_states(*group.terms, *group.states, stretch, point, random);
    if (!group.tape) continue;
    Tape& tape = *group.tape;
    tape.run(point, stretch.begin, stretch.end, [&] {
      if (group.is_output) return define(*group.terms, tape, point);
      draw_numbers(group, tape, point, random);
    });
  }
}

void Predictor::refuse(const Terms& terms, std::size_t row, const double* point) const {
  throw Undefined(terms, row, {point, variables_});
}

void Predictor::define(const Terms& terms, Tape& tape, double* point) const {
  const formula::Lanes values = tape[0];
  const std::span<const VarId> children = tape.variables(terms.scope.back());
  for (std::size_t i = 0; i < children.size(); ++i) {
    double& child = point[children[i]];
    child = terms.adds ? child + values[i] : values[i];
    if (std::isnan(child)) refuse(terms, tape.begin() + i, point);
  }
}

void Predictor::draw_numbers(const Group& group, Tape& tape, double* point, Random& random) const {
  constexpr std::size_t kMostParameters = 4;
  const Terms& terms = *group.terms;
  const std::span<const VarId> children = tape.variables(terms.scope.back());
  std::array<double, kMostParameters> parameters{};
  for (std::size_t i = 0; i < children.size(); ++i) {
    double& child = point[children[i]];
    child = 1;  // any number, so that the blame for an error goes to a parameter
    if (std::isnan(tape[0][i])) refuse(terms, tape.begin() + i, point);
    const auto which = static_cast<std::size_t>(tape[0][i]);
    std::size_t first = 1;
    for (std::size_t k = 0; k < which; ++k) first += terms.laws[k].parameters.size();
    const Terms::Named& named = terms.laws[which];
    for (std::size_t k = 0; k < named.parameters.size(); ++k) {
      parameters[k] = tape[first + k][i];
      if (!std::isfinite(parameters[k])) refuse(terms, tape.begin() + i, point);
    }
    child = named.law->draw(random, {parameters.data(), named.parameters.size()});
    if (group.positive) child = std::max(child, std::numeric_limits<double>::min());
  }
}

void Predictor::draw_states(const Terms& terms, StateTape& states, Stretch stretch, double* point,
                            Random& random) {
  const std::size_t size = states.entries();
  const std::size_t at_once = std::max<std::size_t>(kEntriesAtOnce / size, 1);
  for (std::size_t begin = stretch.begin; begin < stretch.end; begin += at_once) {
    const std::size_t end = std::min<std::size_t>(begin + at_once, stretch.end);
    states.run(point, begin, end,
               [&](std::size_t state, std::size_t first, formula::Lanes values, std::size_t count) {
                 for (std::size_t i = 0; i < count; ++i)
                   energies_[(first - begin + i) * size + state] = values[i];
               });
    for (std::size_t row = begin; row < end; ++row) {
      const std::span<double> energies(&energies_[(row - begin) * size], size);
      double& child = point[terms.scope.back()[row]];
      const auto wrong =
          std::ranges::find_if_not(energies, [](double e) { return e > -kInfinity; });
      if (wrong != energies.end() || std::ranges::min(energies) == kInfinity) {
        child = wrong == energies.end() ? 0 : static_cast<double>(wrong - energies.begin());
        refuse(terms, row, point);
      }
      child = static_cast<double>(distributions::draw_by_energy(random, energies));
    }
  }
}

}  // namespace sepset::continuous

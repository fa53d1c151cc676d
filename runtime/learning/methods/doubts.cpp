#include "runtime/learning/methods/doubts.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/learning/methods/coordinates.hpp"

namespace sepset::learning {

std::vector<Doubt> find_uninformed(std::span<const ParameterBlock> blocks,
                                   std::span<const double> reach) {
  constexpr double kNothing = 1e-60;  // forward-backward leaves traces of 1e-100
  std::vector<Doubt> doubts;
  for (const ParameterBlock& block : blocks) {
    for (std::size_t i = block.first; i < block.end() && block.freedom() > 0; i += block.width()) {
      if (std::ranges::all_of(reach.subspan(i, block.width()),
                              [](double x) { return x < kNothing; }))
        doubts.push_back({Doubt::Kind::uninformed, i});
    }
  }
  return doubts;
}

std::vector<Doubt> find_unbounded(const Likelihood& likelihood, const Ascent& ascent,
                                  std::span<const double> probe, std::span<const double> reach,
                                  const Context& context) {
  std::vector<bool> numeric = likelihood.closed();
  numeric.flip();
  std::vector<bool> has_prior(numeric.size());
  const Plan& plan = likelihood.plan();
  for (std::size_t f = 0; f < plan.forms.size(); ++f) {
    const Scalar energy = plan.forms[f].energy();
    if (!plan.uses[f].is_prior) continue;
    for (const std::uint32_t b : blocks_in({&energy, 1})) has_prior[b] = true;
  }
  const Coordinates coordinates(likelihood.blocks(), numeric);
  const std::vector<double> units = coordinates.units(probe, reach);
  const std::vector<double> before = coordinates.of(ascent.landmark);
  const std::vector<double> x = coordinates.of(ascent.values);
  std::vector<double> further = x;
  for (std::size_t k = 0, b = 0; k < x.size(); ++k) {
    while (likelihood.blocks()[b].end() <= coordinates.place(k)) ++b;
    const ParameterBlock::Space space = likelihood.blocks()[b].space;
    const double moved = x[k] - before[k];
    const bool outwards = space == ParameterBlock::Space::real ||
                          (space == ParameterBlock::Space::positive && moved > 0);
    if (outwards && !has_prior[b] && std::abs(moved) > std::max(units[k], 0.02 * std::abs(x[k])))
      further[k] += 3 * moved;
  }
  if (further == x) return {};

  Ascent out{ascent.values};
  coordinates.set(further, out.values);
  ascend_by_lbfgs(likelihood, numeric, out, {60, 1e-12}, context);
  const double slack = 1e-6 + 1e-10 * std::abs(ascent.score.objective());
  if (out.failure || out.score.objective() < ascent.score.objective() - slack) return {};
  const std::vector<double> ended = coordinates.of(out.values);
  std::vector<Doubt> doubts;
  for (std::size_t k = 0; k < x.size(); ++k) {
    if (further[k] != x[k] && (ended[k] - x[k]) / (further[k] - x[k]) > 0.5) {
      doubts.push_back({Doubt::Kind::unbounded, coordinates.place(k)});
    }
  }
  return doubts;
}

}  // namespace sepset::learning

#include "runtime/engines/mcmc/basins.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace sepset::continuous {

bool Basin::is_apart_from(const Basin& other) const {
  constexpr double kDeviations = 5;
  for (std::size_t k = 0; k < means.size(); ++k) {
    if (std::abs(means[k] - other.means[k]) >
        kDeviations * std::sqrt(variances[k] + other.variances[k]))
      return true;
  }
  return false;
}

Surveyor::Surveyor(const Density& density, const Unknowns& unknowns, const Context& context)
    : density_(density),
      unknowns_(unknowns),
      summed_(unknowns.discrete.empty() ? std::vector<VarId>() : summable_variables(density)),
      point_(density.values),
      summer_(density, summed_, point_, builder_, context) {
  for (const Terms& terms : summer_.others())
    tapes_.emplace_back(terms, std::span(&terms.formula, 1), context);
}

Basin Surveyor::basin_of(std::span<const Buffer<double>> trail) {
  constexpr double kLeast = std::numeric_limits<double>::min();
  // A normal's entropy is half the logarithm of this times its variance.
  constexpr double kWidth = 2 * std::numbers::pi * std::numbers::e;
  const auto count = static_cast<double>(trail.size());
  Basin basin;
  for (const Buffer<double>& point : trail) {
    std::ranges::copy(point, point_.begin());
    basin.energy += summer_.weigh(point_.data()) / count;
    for (Tape& tape : tapes_) tape.run(point_.data(), [&] { basin.energy += tape.sum(0) / count; });
  }
  basin.free_energy = basin.energy;
  // Returns the variance.
  const auto measure = [&](VarId v) {
    const Support support = density_.array_of(v).support;
    double mean = 0;
    double squares = 0;
    for (double seen = 0; const Buffer<double>& point : trail) {
      double u = point[v];
      if (support >= Support::positive) {
        const double rest = support == Support::probability ? std::log(std::max(1 - u, kLeast)) : 0;
        u = std::log(std::max(u, kLeast));
        basin.free_energy -= (u + rest) / count;
        u -= rest;
      }
      const double step = u - mean;
      mean += step / ++seen;
      squares += step * (u - mean);
    }
    basin.means.push_back(mean);
    return basin.variances.emplace_back(squares / count);
  };
  for (const VarId v : unknowns_.numbers)
    basin.free_energy -= std::log(std::max(kWidth * measure(v), kLeast)) / 2;
  for (const VarId v : unknowns_.discrete) {
    const double variance = measure(v);
    if (!std::ranges::binary_search(summed_, v))
      basin.free_energy -= std::log1p(kWidth * variance) / 2;
  }
  return basin;
}

}  // namespace sepset::continuous

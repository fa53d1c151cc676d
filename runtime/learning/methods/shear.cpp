#include "runtime/learning/methods/shear.hpp"

#include <cmath>
#include <ranges>

namespace sepset::learning {

// M may be singular or indefinite. A coordinate without a clear pivot is left as it is.
Shear::Shear(const Likelihood& likelihood, const Coordinates& coordinates,
             std::span<const double> values, const Context& context) {
  const Integrals& integrals = likelihood.plan().integrals;
  if (integrals.empty() || integrals.read_few(likelihood.blocks())) return;
  const Buffer<double> couplings = likelihood.couplings(values, context);
  stretches_.assign(coordinates.size(), 1.0);
  constexpr double kClear = 1e-12;
  constexpr std::size_t kBand = GaussianForm::kCouplingBand;
  std::vector<double> pivots(coordinates.size());
  std::vector<std::size_t> starts{0};
  std::vector<double> scaled(coordinates.size());  // the row in hand, of L D
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const auto entry = [&](std::size_t j) {
      const std::size_t apart = coordinates.place(i) - coordinates.place(j);
      return apart < kBand ? couplings[coordinates.place(i) * kBand + apart] : 0;
    };
    const std::size_t first = i < kBand ? 0 : i - kBand;
    double pivot = entry(i);
    for (std::size_t j = first; j < i && entry(i) > 0; ++j) {
      scaled[j] = pivots[j] > 0 ? entry(j) : 0;
      for (std::size_t e = starts[j]; e < starts[j + 1]; ++e) {
        if (below_[e].column >= first) scaled[j] -= scaled[below_[e].column] * below_[e].value;
      }
      if (scaled[j] == 0) continue;
      below_.push_back({i, j, scaled[j] / pivots[j]});
      pivot -= scaled[j] * below_.back().value;
    }
    if (pivot > kClear * std::abs(entry(i)) && std::isfinite(pivot)) {
      pivots[i] = pivot;
      stretches_[i] = std::sqrt(entry(i) / pivot);
    } else {
      below_.resize(starts.back());
    }
    starts.push_back(below_.size());
  }
}

void Shear::apply(std::span<double> step) const {
  for (std::size_t k = 0; k < stretches_.size(); ++k) step[k] *= stretches_[k];
  for (const Entry& entry : below_ | std::views::reverse)
    step[entry.column] -= entry.value * step[entry.row];
}

void Shear::pull_back(std::span<double> gradient) const {
  for (const Entry& entry : below_) gradient[entry.row] -= entry.value * gradient[entry.column];
  for (std::size_t k = 0; k < stretches_.size(); ++k) gradient[k] *= stretches_[k];
}

}  // namespace sepset::learning

#pragma once

#include <string>
#include <vector>

#include "compiler/lowering/density.hpp"
#include "runtime/engines/mcmc/conditionals/conditionals.hpp"

namespace sepset::test {

// A model, with the updates for all its hidden variables and a chain.
class Rig {
 public:
  enum class Use : std::uint8_t { best, slices, predictions };

  explicit Rig(const std::string& text, Use use = Use::best);

  // "a b: Gaussian block; s: slice", sorted.
  [[nodiscard]] std::string methods() const;
  void sweep();
  // Of a function of the point, after a burn-in.
  double mean_of(FunctionRef<double(const double*)> function, std::size_t sweeps);
  // Holds the first two moments of the chain, on a bounded scale, to a sum over a grid of all the
  // hidden variables. Counts have to lie in 0..15, reals in [-6, 6], and the logarithms of the rest
  // in [-9, 4].
  void check_against_grid();

  Model model;
  LoweredDensity lowered;
  std::vector<VarId> hidden;
  continuous::Updates updates;
  continuous::Chain chain{.random = Random(1), .burn_in = 200};
};

}  // namespace sepset::test

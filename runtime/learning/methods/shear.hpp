#pragma once

#include <span>
#include <vector>

#include "runtime/learning/likelihood/likelihood.hpp"
#include "runtime/learning/methods/coordinates.hpp"

namespace sepset::learning {

// A change of coordinates that takes apart real numbers that make up for each other, as centring a
// predictor does for its slope and the intercept. With second derivatives M = L D L', a step s
// becomes L'^-1 sqrt(diag M / D) s.
class Shear {
 public:
  Shear() = default;  // it changes nothing
  // Only for many numbers that hidden ones depend on, which have no closed form to fall back on.
  Shear(const Likelihood& likelihood, const Coordinates& coordinates,
        std::span<const double> values, const Context& context);

  void apply(std::span<double> step) const;
  // The transpose, for a gradient.
  void pull_back(std::span<double> gradient) const;

 private:
  struct Entry {
    std::size_t row;
    std::size_t column;
    double value;
  };

  std::vector<Entry> below_;  // of L, by rows
  std::vector<double> stretches_;
};

}  // namespace sepset::learning

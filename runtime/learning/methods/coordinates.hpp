#pragma once

#include <span>
#include <vector>

#include "runtime/learning/parameter_block.hpp"

namespace sepset::learning {

// Free coordinates x for some blocks, as many as they have numbers:
//   real         x
//   positive     exp(x)
//   probability  sin(x)^2
//   simplex      x^2 / sum(x^2)
//   covariance   L L', where x has L's lower triangle, and the logarithms of its diagonal
// In square roots a count's information is the same everywhere, and 0 is an ordinary point.
class Coordinates {
 public:
  // `chosen` has a flag per block.
  Coordinates(std::span<const ParameterBlock> blocks, const std::vector<bool>& chosen);

  [[nodiscard]] std::size_t size() const { return places_.size(); }
  // Which number of all the parameters a coordinate stands in for, and its block.
  [[nodiscard]] std::size_t place(std::size_t k) const { return places_[k]; }
  [[nodiscard]] const ParameterBlock& block_of(std::size_t k) const;
  [[nodiscard]] bool is_logarithm(std::size_t k) const;

  [[nodiscard]] std::vector<double> of(std::span<const double> values) const;
  // Leaves the other blocks' values alone.
  void set(std::span<const double> x, std::span<double> values) const;
  // The gradient in x, from that in the values.
  [[nodiscard]] std::vector<double> pull_back(std::span<const double> x,
                                              std::span<const double> gradient) const;
  // A step of about one standard error in each coordinate, from Want::curvature.
  [[nodiscard]] std::vector<double> units(std::span<const double> values,
                                          std::span<const double> curvature) const;

 private:
  // Calls visit(block, first coordinate, first number) for each parameter.
  template <class Visit>
  void for_each_parameter(Visit visit) const;

  std::vector<ParameterBlock> blocks_;
  std::vector<std::size_t> places_;
};

// The block that has number `index`.
const ParameterBlock& block_at(std::span<const ParameterBlock> blocks, std::size_t index);
// The first number of the parameter that has number `index`.
inline std::size_t parameter_at(const ParameterBlock& block, std::size_t index) {
  return index - (index - block.first) % block.width();
}

}  // namespace sepset::learning

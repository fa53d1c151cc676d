#pragma once

#include <cstddef>
#include <cstdint>

namespace sepset::learning {

// `count` parameters from one space. Their numbers are consecutive among those of all blocks.
struct ParameterBlock {
  enum class Space : std::uint8_t { real, positive, probability, simplex, covariance };

  Space space = Space::real;
  std::size_t first = 0;
  std::size_t count = 1;
  std::size_t order = 1;   // K of simplex(K), n of covariance(n)
  double pseudocount = 0;  // a simplex has the prior Dirichlet(1 + pseudocount)

  [[nodiscard]] bool holds_chances() const {
    return space == Space::probability || space == Space::simplex;
  }
  // The numbers in one parameter. A matrix is stored whole, by rows.
  [[nodiscard]] std::size_t width() const {
    return space == Space::covariance ? order * order : order;
  }
  // How many of those can vary apart.
  [[nodiscard]] std::size_t freedom() const {
    return space == Space::simplex ? order - 1 : order * (order + 1) / 2;
  }
  [[nodiscard]] std::size_t size() const { return count * width(); }
  [[nodiscard]] std::size_t end() const { return first + size(); }
};

}  // namespace sepset::learning

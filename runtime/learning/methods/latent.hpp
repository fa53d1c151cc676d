#pragma once

#include "runtime/learning/methods/case_sample.hpp"
#include "runtime/learning/methods/k_means.hpp"
#include "runtime/support/context.hpp"

namespace sepset::learning {

// The arrays that the cases hardly ever observe, and the observed neighbours of their variables.
// Clustering those gives the hidden states a first meaning.
class LatentArrays {
 public:
  enum class Order : std::uint8_t { rising, falling, shuffled };  // of the clusters, as states

  // Borrows the problem.
  LatentArrays(const Problem& problem, const CaseSample& sample, const Context& context);

  [[nodiscard]] bool empty() const { return arrays_.empty(); }
  // Some of the cases with these arrays filled in; and again, lightly weighted, with random states.
  [[nodiscard]] CaseSample completed(bool careful, Order order, Random random) const;

 private:
  struct Neighbours;
  struct Array {
    State states;
    std::vector<VarId> variables;
    Points points;               // per case and variable: its neighbours' values, standardized
    std::vector<float> ranking;  // per coordinate: how much it says that a point is high
  };

  [[nodiscard]] double value(std::size_t row, VarId v) const;
  void describe(Array& array, const Neighbours& neighbours, const Context& context) const;

  const Problem& problem_;
  CaseSample cases_;
  std::vector<std::uint32_t> column_of_;  // per variable
  std::vector<Array> arrays_;
};

}  // namespace sepset::learning

#pragma once

#include "runtime/formula/builder.hpp"
#include "runtime/learning/methods/case_sample.hpp"
#include "tests/support/random_graphs.hpp"

namespace sepset::test {

// The scopes of a random graph, with tables of every kind that a fit knows, and cases with blanks.
struct RandomProblem {
  // With `only_tables`, every conditional is a simplex per row and nothing is given.
  RandomProblem(std::uint64_t seed, const GraphRecipe& recipe, bool only_tables = false);

  // By enumeration, case by case.
  [[nodiscard]] double log_likelihood(std::span<const double> values) const;
  [[nodiscard]] double log_pseudolikelihood(std::span<const double> values) const;
  [[nodiscard]] FactorGraph graph_at(std::span<const double> values) const;

  learning::Problem problem;
  learning::CaseSample sample;

 private:
  learning::Scalar add_table(learning::ParameterBlock::Space space, std::span<const State> shape);
  learning::Scalar add_curve(learning::Factors& factors);

  formula::Builder builder_;
};

}  // namespace sepset::test

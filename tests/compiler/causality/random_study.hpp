#pragma once

#include <bit>
#include <vector>

#include "compiler/causality/problem.hpp"
#include "runtime/support/random.hpp"

namespace sepset::test {

using Mask = std::uint32_t;  // a set of nodes, or a state of them all

inline bool in(Mask set, Index n) { return (set >> n & 1) != 0; }
Mask mask_of(const std::vector<Index>& nodes);
std::vector<Index> members(Mask set);
std::vector<Mask> subsets(Mask set);

// A small graph with a question, and all that follows from the definitions by enumeration.
struct Study {
  // Some of the variables are unobserved. Each of the `hidden` further nodes has two children.
  Study(Random& random, Index variables, Index hidden);

  [[nodiscard]] causality::Problem problem() const;
  [[nodiscard]] Mask others() const { return observed & ~exposures & ~outcomes; }
  // Through the nodes of `within` only.
  [[nodiscard]] Mask ancestors(Mask set, Mask within = ~0U) const;
  [[nodiscard]] Mask descendants(Mask set) const;
  // In the graph of `within`.
  [[nodiscard]] bool separated(Mask a, Mask b, Mask given, Mask within = ~0U) const;
  [[nodiscard]] bool is_hedge(Mask forest, Mask subforest) const;

  std::vector<Mask> parents;
  Mask observed = 0;
  Mask exposures = 0;
  Mask outcomes = 0;
  structure::Dag dag;
};

// Random tables for a study's nodes, which are binary.
class World {
 public:
  // A share of the tables' rows is certain of its state.
  World(const Study& study, Random& random, double certain = 0);

  // The probability of each state of the observed variables, with `fixed` set as in `state`.
  [[nodiscard]] std::vector<double> distribution(Mask fixed = 0, Mask state = 0) const;

 private:
  const Study& study_;
  std::vector<std::vector<double>> chances_;  // of a 1, by node and by its parents' state
};

// Indexed by the states of `set`, with 0 for all other variables.
std::vector<double> marginal(const std::vector<double>& distribution, Mask set);

}  // namespace sepset::test

#pragma once

#include <limits>

#include "runtime/learning/structure/counts.hpp"
#include "runtime/learning/structure/regression.hpp"

namespace sepset::structure {

inline constexpr double kNoScore = -std::numeric_limits<double>::infinity();
inline constexpr double kLargestTable = 1 << 22;  // entries, of any family that is learned

// A network's score is the sum of its families' scores. A discrete child has a table over discrete
// parents. A measured child has, for each joint state of its discrete parents, a normal density
// whose mean is linear in the others (the conditional Gaussian of Lauritzen and Wermuth).
class Scores {
 public:
  // Borrows the sample, which has no blanks, and no measurements if the score is BDeu.
  Scores(const Sample& sample, StructureScore score, const Context& context);

  // kNoScore if the likelihood is unbounded, as in a cell with too few rows for its regression.
  double of(Index child, const Set& parents);
  // The scores with each of `candidates` as one more parent.
  std::vector<double> with_each(Index child, const Set& parents, const Set& candidates);

  [[nodiscard]] const Sample& sample() const { return sample_; }
  [[nodiscard]] double free_parameters(Index child, const Set& parents) const;
  // BIC's k/2 ln n, or 0 for BDeu.
  [[nodiscard]] double penalty(Index child, const Set& parents) const {
    return cost_ * free_parameters(child, parents);
  }
  [[nodiscard]] double work() const { return sums_.work() + work_; }

 private:
  double log_likelihood(Index child, const Set& parents);
  std::vector<Moments> moments_by_cell(const Set& discrete, const Set& measured);

  const Sample& sample_;
  double cost_;  // of a parameter
  CellSums sums_;
  Set measured_;
  std::vector<Index> place_;                                        // in measured_, per column
  std::unordered_map<Set, std::vector<Moments>, SetHash> moments_;  // of measured_, per cell
  std::size_t numbers_kept_ = 0;
  double work_ = 0;
};

}  // namespace sepset::structure

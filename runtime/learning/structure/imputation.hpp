#pragma once

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/random.hpp"

namespace sepset::structure {

// Fills blanks by stochastic EM: a network is fitted to the filled rows, and each blank is drawn
// again given the rest of its row. That is right if cells are missing at random.
class Imputation {
 public:
  // A row with blanks is split into copies, about `budget` in all, that are filled independently.
  // Each column has a cell that is not blank. The first draws come from the column alone.
  Imputation(const Sample& sample, double budget, const Context& context);

  // Fits and draws `sweeps` times.
  void redraw(const ParentSets& dag, int sweeps);
  [[nodiscard]] Sample completed() const { return merge_equal_rows(filled_); }

 private:
  class Network;

  void fill_from_margins(Index v);

  const Context& context_;
  Sample filled_;
  std::vector<std::vector<Index>> blanks_;  // the rows, per column
  Random random_;
};

}  // namespace sepset::structure

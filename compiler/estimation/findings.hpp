#pragma once

#include <map>

#include "compiler/estimation/readout.hpp"

namespace sepset {

// What the runs for one query have found, quantity by quantity.
class Findings {
 public:
  explicit Findings(const Query& query) : stride_(numbers_per_element(query)) {}

  // Null if there is nothing yet.
  [[nodiscard]] const Estimates* of(const Quantity* quantity) const;

  void keep(Quantities group, const Estimates& found);
  // Draws replace what marginals gave only where they have settled, agree and are closer.
  void keep_if_better(Quantities group, const Estimates& drawn);
  // These are summaries, and `means` has some of their means by another method, as `theirs`.
  void adopt_means(const Findings& means, Quantities own, Quantities theirs);

  [[nodiscard]] Estimates gathered(Quantities all) const;

 private:
  [[nodiscard]] std::vector<Estimates> split(Quantities group, const Estimates& found) const;

  std::size_t stride_;
  std::map<const Quantity*, Estimates> found_;
  double clique_entries_ = 0;
};

}  // namespace sepset

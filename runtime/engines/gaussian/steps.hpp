#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/engines/gaussian/posterior.hpp"

namespace sepset::continuous::gaussian {

// A value, and its probability.
struct Atom {
  double value;
  double probability;
};

// The outputs that depend on the hidden numbers only through comparisons of one linear form with
// some bounds, as `a - b > 0` and `abs(x) < 1` do. Their distributions follow from the normal's.
class Steps {
 public:
  explicit Steps(const Density& density);

  // Each comparison's left side less its right, as new variables up to end().
  [[nodiscard]] std::span<const Terms> differences() const { return differences_; }
  [[nodiscard]] VarId end() const { return end_; }

  // `variances` has those of the differences.
  void find_atoms(const Posterior& posterior, std::span<const double> variances,
                  const Context& context);
  // Ascending. Empty unless the variable is such an output.
  [[nodiscard]] std::span<const Atom> atoms(VarId v) const;

 private:
  struct Group {
    Terms outcome;  // of the comparisons' truths, which are in columns after the child's
    std::size_t child;
    VarId first;               // difference; they are comparison by comparison
    std::vector<bool> strict;  // per comparison
  };

  void add(const Terms& output);

  std::unique_ptr<formula::Builder> builder_ = std::make_unique<formula::Builder>();
  std::vector<Group> groups_;
  std::vector<Terms> differences_;
  VarId end_;
  ListsOf<Atom> atoms_;
  Buffer<Index> lists_;  // per variable, if there is a group
};

}  // namespace sepset::continuous::gaussian

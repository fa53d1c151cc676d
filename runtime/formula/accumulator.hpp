#pragma once

#include <memory>
#include <span>

#include "runtime/formula/space.hpp"

namespace sepset::formula {

struct Addend {
  Scalar value;
  Scalar index;
};

class StraightLine;

// Weighted sums of formulas over a space, in Quick arithmetic: gradients and sufficient statistics.
// It borrows the nodes, and may run on several threads at once.
class Accumulator {
 public:
  // Every space that it runs on has the axes of this one.
  Accumulator(std::span<const Addend> addends, const Space& space);

  // sums[index] += weights[point] * value, for each addend and point. Nothing is added where the
  // weight is 0 or the index is NaN. `weights` has room for one vector more.
  void run(const Space& space, const double* weights, std::span<double> sums) const;

 private:
  std::shared_ptr<const StraightLine> program_;
};

}  // namespace sepset::formula

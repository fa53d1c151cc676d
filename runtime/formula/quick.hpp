#pragma once

#include <memory>
#include <span>

#include "runtime/formula/space.hpp"
#include "runtime/support/context.hpp"

// Formulas for the inner loops of fitting: in plain doubles throughout, and with vector forms of
// exp and log that may be off in the last digit. They borrow the nodes, and may run on several
// threads at once, on any space that has the axes of the one that they were made for.
namespace sepset::formula {

class StraightLine;

class Filler {
 public:
  Filler(Scalar formula, const Space& space);

  // Roughly in nanoseconds: for each instance, and once for each call.
  [[nodiscard]] double work(const Space& space) const;
  [[nodiscard]] double setup(const Space& space) const;
  // Writes every value. Returns false if one is NaN or -inf.
  bool run(const Space& space, double* values, const Context& context) const;

 private:
  std::shared_ptr<const StraightLine> program_;
};

struct Addend {
  Scalar value;
  Scalar index;
};

// Weighted sums over a space: gradients and sufficient statistics.
class Accumulator {
 public:
  Accumulator(std::span<const Addend> addends, const Space& space);

  // sums[index] += weights[point] * value, for each addend and point. Nothing is added where the
  // weight is 0 or the index is NaN. `weights` has room for one vector more.
  void run(const Space& space, const double* weights, std::span<double> sums) const;

 private:
  std::shared_ptr<const StraightLine> program_;
};

}  // namespace sepset::formula

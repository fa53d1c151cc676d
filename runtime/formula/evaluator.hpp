#pragma once

#include <memory>
#include <span>

#include "runtime/formula/formula.hpp"
#include "runtime/formula/space.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::formula {

// What a value is wanted for, and so how much care it takes.
enum class Need : std::uint8_t {
  validation,  // only to check another: where that fails, the point is done again with more care
  rough,       // doubles will do, as for an energy
  size,        // doubles will do unless they cancel or leave their range, as for a weight
  exact,       // its last digit matters, as to a comparison
};

// The values from point instance * entries + entry on.
struct Run {
  std::size_t point;
  std::span<const double> values;
  std::span<const double> rests;  // none, if all are 0
};
using Sink = FunctionRef<void(const Run&)>;

class StraightLine;

// A formula, compiled once for any instances, inputs and parameters. It borrows the nodes, and may
// run on several threads at once.
class Evaluator {
 public:
  // Every space that it runs on has the axes of this one.
  Evaluator(Scalar formula, const Space& space, Need need);

  [[nodiscard]] double operations(const Space& space) const;
  // Hands the values to `take` in runs, from several threads. What depends only on the instance, or
  // only on the entry, is computed once for it.
  void run(const Space& space, const Context& context, Sink take) const;
  // All the values, NaN included. `check` sees each run first.
  [[nodiscard]] Numbers table(const Space& space, const Context& context, Sink check) const;

 private:
  std::shared_ptr<const StraightLine> program_;
};

}  // namespace sepset::formula

#pragma once

#include <span>
#include <vector>

#include "runtime/formula/builder.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::learning {

// Some factors of a group: their places in it, and what they observe.
struct Items {
  Buffer<Index> instances;
  Buffer<double> values;  // for each, those of its observed columns
};

// The largest parts of some formulas that depend only on data. They are worked out once.
class Features {
 public:
  // The formulas read the group's inputs, and then the items' values. In those that it returns,
  // Op::input reads a feature.
  std::vector<Scalar> cut(std::span<const Scalar> formulas, formula::Builder& builder);

  [[nodiscard]] std::size_t size() const { return formulas_.size(); }
  // Calls take(item, row) in order. The row has `width` numbers, of which the first are features.
  void tabulate(const Factors& factors, const Items& items, std::size_t width,
                const Context& context,
                FunctionRef<void(std::size_t, std::span<double>)> take) const;

 private:
  std::vector<Scalar> formulas_;
};

}  // namespace sepset::learning

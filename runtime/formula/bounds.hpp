#pragma once

#include <limits>
#include <vector>

#include "runtime/formula/builder.hpp"

namespace sepset::formula {

// Where a formula's value lies, if it has one. The ends are included.
struct Bounds {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

// Those of an Op::parameter or of a leaf: {} if nothing is known, {0, 1} for a probability.
using KnownBounds = FunctionRef<Bounds(const Node&)>;

// The bounds of every node of a formula, as far as its signs and its checks need them.
class Enclosure {
 public:
  Enclosure(Scalar formula, KnownBounds known);

  Bounds operator()(Scalar scalar) const;
  [[nodiscard]] const Order& order() const { return order_; }

 private:
  [[nodiscard]] Bounds enclose(const Node& node) const;

  Order order_;
  std::vector<Bounds> bounds_;
};

// The same formula, without the checks that cannot fail and the clamps that cannot bind.
// An error in something that only such a check reads goes with it.
Scalar without_idle_checks(Builder& builder, Scalar formula, KnownBounds known);

}  // namespace sepset::formula

#pragma once

#include <span>
#include <vector>

#include "runtime/formula/builder.hpp"

namespace sepset::formula {

struct Adjoint {
  Scalar node;
  Scalar value;  // d f / d node
};

// Reverse mode. Given the adjoints of the `seeds`, those of the nodes at which `stop` holds (a seed
// may be one), and of each Op::parameter reached without passing one. Only nodes that depend on
// kParameter are followed, and a node that nothing but steps and conditions read is left out.
//
// A branch that is not taken contributes exactly 0, even if it has no value. So does a seed whose
// value is 0 at a point. A kink has the slope of one side, and abs and roots have slope 0 at 0.
std::vector<Adjoint> adjoints(Builder& builder, std::span<const Adjoint> seeds,
                              FunctionRef<bool(const Node&)> stop);

}  // namespace sepset::formula

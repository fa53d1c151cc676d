#pragma once

#include <optional>
#include <vector>

#include "compiler/evaluation/arena.hpp"
#include "compiler/model/model.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::semantics {

struct ParameterProduct {
  Scalar coefficient;  // mentions no parameter
  Scalar factor;       // mentions nothing else
};

// A few products that add up to the formula, if there are any. `typical` gives some value that a
// coefficient takes: what is squared is centred on it, so that the products do not cancel.
std::optional<std::vector<ParameterProduct>> as_parameter_products(
    Arena& arena, Scalar formula, const Model& model, FunctionRef<double(Scalar)> typical);

}  // namespace sepset::semantics

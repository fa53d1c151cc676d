#pragma once

#include <functional>
#include <vector>

#include "compiler/lowering/graph_builder.hpp"
#include "compiler/model/quantity.hpp"

namespace sepset::semantics {

// Part of a quantity: for each instance, its value at each state of a few of the graph's variables.
struct ValueTables {
  std::size_t count = 1;
  std::vector<IndexColumn> scope;
  std::vector<State> shape;
  std::size_t size = 1;
  Buffer<double> values;  // one table, or one for each instance
  IndexColumn places;     // the element of the quantity that each instance adds to
  // Why an entry is not a finite number. It is set if there is such an entry.
  std::function<Error(std::size_t instance, std::size_t entry)> fault;

  [[nodiscard]] std::span<const double> table(std::size_t instance) const {
    return {values.data() + (values.size() == size ? 0 : instance * size), size};
  }
};

struct Tabling {
  std::string_view engine;  // for a refusal to name
  bool split = false;   // into addends, which is enough for a mean; else an instance is an element
  bool chains = false;  // a wide sum may become a chain of helpers
  double most_entries = 0;  // in one table
};

// The tables borrow the quantity and the builder. Throws NoAnswer (too_large), perhaps after adding
// some helpers, and Error if it depends on a variable that cannot be summed over.
std::vector<ValueTables> tabulate_quantity(const Quantity& quantity, const Tabling& tabling,
                                           GraphBuilder& builder);

// Gives each instance a helper variable that determines its value, and makes that the scope.
// False, with nothing changed, if the helpers' table would be too large.
bool add_value_helpers(ValueTables& tables, GraphBuilder& builder);

// The model's variables that the quantities depend on and that are not observed, ascending. Throws
// Error for one that cannot be summed over.
VarRanges free_variables(std::span<const Quantity* const> quantities, const Model& model,
                         const Evidence& evidence);

// For a value that is not finite, at a point whose state is possible.
Error undefined_value(const Quantity& quantity, Scalar formula, const Space& space,
                      std::size_t instance, std::size_t entry);

}  // namespace sepset::semantics

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/model/model.hpp"

namespace sepset {

// A number, or an array of numbers, that depends on the variables: a target of `mean` or `summary`.
struct Quantity {
  // Each instance of the term is one element, whose position `places` has.
  struct Elements {
    Term term;
    IndexColumn places;
  };

  std::string name;
  std::optional<Target> target;  // if it is just that
  std::vector<Axis> axes;
  Span span;
  // In their formulas, an Op::axis stands for the sum of that slot.
  std::vector<Elements> elements;
  // The long sums, which stay plates. Each is over all the instances of its terms.
  std::vector<std::vector<Term>> sums;
  // The elements with those sums written out, if they are short enough for a chain of factors.
  std::vector<Elements> written_out;
  bool is_condition = false;  // a single one, whose mean is its probability

  [[nodiscard]] std::size_t size() const {
    std::size_t count = 1;
    for (const Axis& axis : axes) count *= axis.size;
    return count;
  }
};

}  // namespace sepset

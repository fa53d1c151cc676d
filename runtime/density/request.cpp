#include "runtime/density/request.hpp"

namespace sepset::continuous {

Undefined::Undefined(Terms group, std::size_t row, std::span<const double> point)
    : NoAnswer(Reason::impossible, "a term has no value"), terms(std::move(group)), instance(row) {
  for (const IndexColumn& column : terms.scope) values.push_back(point[column[row]]);
  terms.laws.clear();
  terms.which_law = {};
  terms.formula =
      owner->rewrite(terms.formula, [&](const formula::Node& node, std::span<const Scalar> in) {
        formula::Node copy = node;
        copy.operands = in;
        copy.text = owner->keep(node.text);
        return owner->make(copy);
      });
}

}  // namespace sepset::continuous

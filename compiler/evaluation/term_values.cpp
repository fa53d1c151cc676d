#include "compiler/evaluation/term_values.hpp"

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/evaluation/term_expression.hpp"

namespace sepset {

Buffer<double> values_by_state(const Model& model, const Term& term, const Context& context) {
  using namespace semantics;
  const TermExpression& expression = *term.expression;
  Space space = expression.instances;
  space.parameters = model.fitted;
  for (std::uint32_t c = 0; c < term.scope.size(); ++c)
    space.axes.push_back({c, model.variable_of(term.scope[c][0]).domain.size()});
  Arena arena;
  const Scalar formula =
      arena.rewrite(expression.formula, [&](const Node& node, std::span<const Scalar> operands) {
        return node.op == Op::variable ? arena.leaf(Op::axis, expression.columns.at(&node))
                                       : arena.remake(node, operands);
      });
  return evaluate_all(formula, space, context).values;
}

}  // namespace sepset

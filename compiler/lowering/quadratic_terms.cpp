#include "compiler/lowering/quadratic_terms.hpp"

#include <map>

#include "compiler/evaluation/term_expression.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

using distributions::Quadratic;

// Each column stays inside one declaration.
class QuadraticTerms {
 public:
  QuadraticTerms(const Model& model, Span span, std::span<const VarId> variables,
                 const Quadratic& quadratic)
      : model_(model), span_(span), variables_(variables), quadratic_(quadratic) {}

  void append_to(std::vector<Term>& terms) const {
    terms.push_back(plate({}, [&](Arena&, auto) { return Scalar(quadratic_.constant); }));
    std::map<std::size_t, Selection> declarations;
    for (std::uint32_t j = 0; j < variables_.size(); ++j)
      declarations[model_.declaration_of(variables_[j])].push_back(j);
    for (const auto& [declaration, own] : declarations) {
      terms.push_back(singles(own));
      for (const auto& [other, others] : declarations) append_pairs(own, others, terms);
    }
  }

 private:
  using Deviations = std::span<const formula::Symbol>;

  [[nodiscard]] double hessian(std::size_t i, std::size_t j) const {
    return quadratic_.hessian[j * variables_.size() + i];
  }

  static Scalar per_instance(Arena& arena, std::size_t count,
                             FunctionRef<double(std::size_t)> number) {
    Numbers numbers;
    numbers.values.resize(count);
    for (std::size_t r = 0; r < count; ++r) numbers.values[r] = number(r);
    return arena.gather(std::move(numbers), arena.leaf(Op::input, 0));
  }

  [[nodiscard]] Term singles(const Selection& own) const {
    return plate({&own}, [&](Arena& arena, Deviations d) {
      const Scalar half = per_instance(arena, own.size(),
                                       [&](std::size_t r) { return hessian(own[r], own[r]) / 2; });
      const Scalar slope = per_instance(arena, own.size(),
                                        [&](std::size_t r) { return quadratic_.gradient[own[r]]; });
      return ((d[0] * d[0].with(half) + d[0].with(slope)) * d[0]).value;
    });
  }

  void append_pairs(const Selection& own, const Selection& others, std::vector<Term>& terms) const {
    Selection columns;
    Selection rows;
    for (const std::uint32_t j : own) {
      for (const std::uint32_t i : others) {
        if (i <= j || hessian(i, j) == 0) continue;
        columns.push_back(j);
        rows.push_back(i);
      }
    }
    if (rows.empty()) return;
    terms.push_back(plate({&columns, &rows}, [&](Arena& arena, Deviations d) {
      const Scalar weight = per_instance(
          arena, rows.size(), [&](std::size_t r) { return hessian(rows[r], columns[r]); });
      return (d[0].with(weight) * d[0] * d[1]).value;
    }));
  }

  // `places` has, for each column, the instances' places among the variables.
  [[nodiscard]] Term plate(std::initializer_list<const Selection*> places,
                           FunctionRef<Scalar(Arena&, Deviations)> energy) const {
    const auto arena = std::make_shared<Arena>();
    Term made{.count = std::empty(places) ? 1 : (*places.begin())->size(), .span = span_};
    TermExpression expression{.meaning = TermExpression::Meaning::energy, .span = span_};
    std::vector<formula::Symbol> deviations;
    for (const Selection* own : places) {
      Selection column(made.count);
      for (std::size_t r = 0; r < made.count; ++r) column[r] = variables_[(*own)[r]];
      const Scalar mark = static_cast<double>(made.scope.size());  // tells the leaves apart
      const Scalar leaf =
          arena->make({.op = Op::variable,
                       .slot = static_cast<std::uint32_t>(model_.declaration_of(column[0])),
                       .operands = {&mark, 1},
                       .origin = origin_of(span_)});
      expression.columns.emplace(leaf.node, made.scope.size());
      made.scope.push_back(select_rows(IndexColumn::affine(0, 1), column));
      const formula::Symbol x(*arena, leaf, origin_of(span_));
      deviations.push_back(x - x.with(per_instance(*arena, made.count, [&](std::size_t r) {
        return quadratic_.centre[(*own)[r]];
      })));
    }
    expression.formula = energy(*arena, deviations);
    expression.instances.count = made.count;
    expression.instances.inputs = {{IndexColumn::affine(0, 1)}};
    expression.arenas = {arena};
    made.expression = std::make_shared<const TermExpression>(std::move(expression));
    return made;
  }

  const Model& model_;
  Span span_;
  std::span<const VarId> variables_;
  const Quadratic& quadratic_;
};

}  // namespace

void append_quadratic(const distributions::Quadratic& quadratic, std::span<const VarId> variables,
                      const Model& model, Span span, std::vector<Term>& terms) {
  QuadraticTerms(model, span, variables, quadratic).append_to(terms);
}

}  // namespace sepset::semantics

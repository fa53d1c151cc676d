#include "compiler/api/finite_covariance.hpp"

#include <algorithm>
#include <map>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/model/quantity.hpp"

namespace sepset {
namespace {

using semantics::Op, semantics::Scalar;

// One element of a quantity.
struct Deviation {
  const Quantity* quantity;
  VarId place;
  double mean;
};

// Builds one term from single instances of others.
class ProductTerm {
 public:
  // The sums of its quantity are numbered from `first_sum`.
  void multiply(const Deviation& factor, std::span<const Quantity::Elements> list,
                std::size_t first_sum) {
    for (const auto& [term, places] : list) {
      for (std::size_t i = 0; i < term.count; ++i) {
        if (places[i] != factor.place) continue;
        const Scalar distance = arena_->make(Op::subtract, {bind(term, i, first_sum), factor.mean});
        expression_.formula = arena_->make(Op::multiply, {expression_.formula, distance});
        expression_.span = term_.span = term.span;
      }
    }
  }

  std::vector<Quantity::Elements> finish() && {
    expression_.arenas.push_back(arena_);
    term_.expression = std::make_shared<const TermExpression>(std::move(expression_));
    return {{std::move(term_), IndexColumn::single(0)}};
  }

 private:
  Scalar bind(const Term& term, std::size_t instance, std::size_t first_sum) {
    const TermExpression& own = *term.expression;
    expression_.arenas.insert(expression_.arenas.end(), own.arenas.begin(), own.arenas.end());
    return arena_->rewrite(own.formula, [&](const formula::Node& node, std::span<const Scalar> in) {
      if (node.op == Op::input) return Scalar(own.instances.leaf_at(node, instance, 0));
      if (node.op == Op::axis) return arena_->leaf(Op::axis, first_sum + node.slot);
      if (node.op != Op::variable) return arena_->remake(node, in);
      return leaf_for(node, term.scope[own.columns.at(&node)][instance]);
    });
  }

  Scalar leaf_for(formula::Node mention, VarId v) {
    const auto [known, fresh] = leaves_.try_emplace(v);
    if (!fresh) return known->second;
    const Scalar mark = static_cast<double>(v);
    mention.operands = {&mark, 1};
    known->second = arena_->make(mention);
    expression_.columns.emplace(known->second.node, term_.scope.size());
    term_.scope.push_back(IndexColumn::single(v));
    return known->second;
  }

  std::shared_ptr<semantics::Arena> arena_ = std::make_shared<semantics::Arena>();
  TermExpression expression_{.formula = 1.0, .meaning = TermExpression::Meaning::energy};
  Term term_;
  std::map<VarId, Scalar> leaves_;
};

std::shared_ptr<const Quantity> product_of(const Deviation& x, const Deviation& y) {
  Quantity product{.name = x.quantity->name, .span = x.quantity->span, .sums = x.quantity->sums};
  const std::size_t later_sums = x.quantity == y.quantity ? 0 : product.sums.size();
  if (x.quantity != y.quantity)
    product.sums.insert(product.sums.end(), y.quantity->sums.begin(), y.quantity->sums.end());
  const auto multiplied = [&](const auto& of_x, const auto& of_y) {
    ProductTerm term;
    term.multiply(x, of_x, 0);
    term.multiply(y, of_y, later_sums);
    return std::move(term).finish();
  };
  product.elements = multiplied(x.quantity->elements, y.quantity->elements);
  const auto in_full = [](const Quantity& q) -> const std::vector<Quantity::Elements>& {
    return q.sums.empty() ? q.elements : q.written_out;
  };
  if (!product.sums.empty() && !in_full(*x.quantity).empty() && !in_full(*y.quantity).empty())
    product.written_out = multiplied(in_full(*x.quantity), in_full(*y.quantity));
  return std::make_shared<const Quantity>(std::move(product));
}

}  // namespace

Answer finite_covariance(const Question& question, Stats& stats) {
  const auto& [model, evidence, asked, context] = question;
  Query query = asked;
  query.kind = Query::Kind::mean;
  query.targets.clear();
  const Answer means = answer_finite({model, evidence, query, context}, stats);
  std::vector<Deviation> elements;
  for (const auto& quantity : asked.quantities) {
    for (VarId place = 0; place < quantity->size(); ++place)
      elements.push_back({quantity.get(), place, means.numbers[elements.size()]});
  }
  const std::size_t n = elements.size();
  Answer answer{.name = asked.name,
                .kind = asked.kind,
                .summary = means.summary,
                .rounding = means.rounding,
                .quantities = asked.quantities,
                .numbers = Buffer<double>(n * n, 0.0)};
  if (n == 0) return answer;
  query.quantities.clear();
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j <= i; ++j)
      query.quantities.push_back(product_of(elements[i], elements[j]));
  }
  const Answer products = answer_finite({model, evidence, query, context}, stats);
  for (std::size_t i = 0, k = 0; i < n; ++i) {
    for (std::size_t j = 0; j <= i; ++j, ++k)
      answer.numbers[i * n + j] = answer.numbers[j * n + i] = products.numbers[k];
  }
  if (means.summary.exact || (!products.summary.exact && !means.summary.unsettled()))
    answer.summary = products.summary;
  return answer;
}

}  // namespace sepset

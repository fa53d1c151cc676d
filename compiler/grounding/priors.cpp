#include "compiler/grounding/priors.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/distributions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/parameters.hpp"
#include "compiler/grounding/plates.hpp"
#include "compiler/grounding/terms.hpp"
#include "runtime/learning/parameter_bounds.hpp"

namespace sepset::semantics {
namespace {

// The declaration of the parameter, fixed or not, that a reference starts with.
const Global* parameter_named(const Specializer& s, const ast::Expr& reference) {
  const ast::Expr* base = &reference;
  while (const auto* index = std::get_if<ast::Index>(&base->node)) base = index->base.get();
  const auto* word = std::get_if<ast::Identifier>(&base->node);
  if (word == nullptr || std::ranges::count(s.indices(), word->name, &Local::name) > 0)
    return nullptr;
  const Global* global = s.session.find(word->name);
  const bool declared =
      global != nullptr && std::holds_alternative<ast::ParamDecl>(global->statement->node);
  return declared ? global : nullptr;
}

}  // namespace

bool PriorBuilder::add(Specializer& s, const ast::Conditional& statement, Span span) {
  const Global* global = parameter_named(s, statement.child);
  if (global == nullptr) return false;
  const Value child = evaluate(s, statement.child, s.locals());
  const Value distribution = evaluate(s, statement.distribution, s.locals());
  for (const Value* side : {&child, &distribution}) {
    if ((dependence_of(*side) & kState) == 0) continue;
    fail(side->span, "a parameter's prior cannot depend on a variable",
         "what depends on a variable is a 'var' itself");
  }
  // The prior of a fixed parameter is a constant factor, unless it has parameters of its own.
  if (((dependence_of(child) | dependence_of(distribution)) & kParameter) == 0) return true;
  if (shape_of(s, child).size() > 1) {
    fail(child.span, "a prior is over one number or one row, but this is " + describe(child),
         "put the statement in a plate, and index the array");
  }
  std::vector<Scalar> numbers;
  for_each_leaf(s, child, [&](const Value& one) { numbers.push_back(as_number(s, one)); });
  const formula::Bounds space =
      bounds_of(space_named(std::get<ast::ParamDecl>(global->statement->node).space));
  const Scalar energy = prior_energy(s, distribution, numbers, space.low, space.high, child.span);
  Term prior = ground_energy(s, energy, span, statement.distribution.span);
  for (const Scalar number : numbers) claim(s, number, child.span);
  model_.priors.push_back(std::move(prior));
  return true;
}

void PriorBuilder::claim(Specializer& s, Scalar number, Span span) {
  if (!number.is(Op::parameter)) return;
  const Scalar index = number.node->operands[0];
  require_known(index.depends(), span, "which parameter has a prior");
  has_prior_.resize(model_.parameters.back().block.end());
  const IndexColumn indices = column_of(s, index, 0);
  for (std::size_t i = 0; i < s.frame()->space.count; ++i) {
    if (has_prior_[indices[i]]) {
      Error error(
          error_at(span, fmt::format("'{}' has two priors", model_.name_of_number(indices[i]))),
          true);
      error.instance = i;
      throw Error(error);
    }
    has_prior_[indices[i]] = true;
  }
}

}  // namespace sepset::semantics

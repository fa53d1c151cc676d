#include "compiler/lowering/fitting_sums.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/lowering/formula_terms.hpp"
#include "compiler/lowering/parameter_products.hpp"
#include "compiler/lowering/part.hpp"
#include "runtime/formula/bounds.hpp"
#include "runtime/learning/parameter_bounds.hpp"

namespace sepset::semantics {
namespace {

using learning::Factors;
using Meaning = TermExpression::Meaning;

class FactorSummer {
 public:
  FactorSummer(const Model& model, const Evidence& evidence, const Term& term, Arena& arena,
               const Context& context)
      : model_(model), evidence_(evidence), term_(term), arena_(arena), context_(context) {}

  std::optional<std::vector<Factors>> run() && {
    const TermExpression& expression = *term_.expression;
    if (!on_parameter(expression.formula)) {
      lower_constraints();
      return add(term_, 1.0) ? std::optional(std::move(made_)) : std::nullopt;
    }
    if (expression.truncated) return std::nullopt;
    const auto products =
        as_parameter_products(arena_, energy(), model_, [&](Scalar s) { return typical_value(s); });
    if (!products) return std::nullopt;
    lower_constraints();
    for (const auto& [coefficient, factor] : *products) {
      if (!add(as_energy(coefficient), factor)) return std::nullopt;
    }
    return std::move(made_);
  }

 private:
  // With the child as one more variable.
  Scalar energy() {
    const std::array element{Scalar(0.0)};
    child_ = arena_.make({.op = Op::variable, .slot = ~0U, .operands = element});
    Scalar formula = arena_.rewrite(term_.expression->formula,
                                    [&](const Node& node, std::span<const Scalar> in) {
                                      if (node.op <= Op::failure)
                                        return node.op == Op::child ? child_ : Scalar(&node);
                                      Node copy = node;
                                      copy.operands = in;
                                      return arena_.make(copy);
                                    });
    formula = formula::without_idle_checks(arena_, formula, [&](const Node& node) {
      return node.op == Op::parameter
                 ? learning::bounds_of(model_.parameters[node.slot].block.space)
                 : formula::Bounds();
    });
    if (term_.expression->meaning >= Meaning::energy) return formula;
    return arena_.make(Op::negate, {arena_.make(Op::log, {formula})});
  }

  [[nodiscard]] Term as_energy(Scalar formula) const {
    const TermExpression& whole = *term_.expression;
    TermExpression expression{.formula = formula,
                              .meaning = Meaning::energy,
                              .span = whole.span,
                              .columns = whole.columns,
                              .instances = whole.instances,
                              .name_indices = whole.name_indices};
    expression.columns.emplace(child_.node, term_.scope.size() - 1);
    Term term = term_;
    term.kind = Term::Kind::undirected;
    term.expression = std::make_shared<const TermExpression>(std::move(expression));
    return term;
  }

  // In the first row, with each hidden variable in its middle state.
  double typical_value(Scalar formula) {
    const auto columns = as_energy(formula).expression;
    const Scalar value = arena_.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
      if (node.op == Op::input) return Scalar(columns->instances.leaf_at(node, 0, 0));
      if (node.op != Op::variable) return arena_.remake(node, in);
      const VarId v = term_.scope[columns->columns.at(&node)][0];
      const double seen = evidence_.value(model_.variable_of(v), v);
      return Scalar(std::isnan(seen) ? std::floor(model_.variable_of(v).domain.size() / 2.0)
                                     : seen);
    });
    return value.constant() ? value.value : kNaN;
  }

  // Those that may order the variables of thresholds.
  void lower_constraints() {
    GraphBuilder builder(model_, evidence_, context_);
    const auto is_parent = [&](const IndexColumn& column) {
      return std::ranges::any_of(term_.scope, [&](const IndexColumn& own) {
        return model_.declaration_of(own[0]) == model_.declaration_of(column[0]);
      });
    };
    for (const Term& term : model_.terms) {
      if (term.expression && term.expression->meaning == Meaning::condition &&
          !on_parameter(term.expression->formula) && std::ranges::all_of(term.scope, is_parent))
        add_formula_term(term, false, builder);
    }
    constraints_ = std::move(builder.graph().groups);
    std::erase_if(constraints_, [&](const FactorGroup& group) {
      return group.arity() != 2 || std::ranges::any_of(group.scope, [&](const IndexColumn& column) {
               return builder.graph().block_of(column[0]).role != VariableBlock::Role::declared;
             });
    });
  }

  // Adds the term's energies times `factor`.
  bool add(const Term& term, Scalar factor) {
    GraphBuilder builder(model_, evidence_, context_);
    for (const FactorGroup& group : constraints_) builder.add(group);
    const std::size_t groups = builder.graph().groups.size();
    const VarId variables = builder.graph().variable_count();
    add_formula_term(term, false, builder);
    const Lowered lowered = builder.finish();
    if (lowered.graph.variable_count() > variables) return false;
    std::map<VarId, VarId> firsts;  // of the declarations: in the graph, and in the model
    for (std::size_t d = 0; d < lowered.first.size(); ++d) {
      if (lowered.first[d]) firsts[*lowered.first[d]] = model_.variables[d].range.first;
    }
    const FactorGroup constant{
        .tables = Tables::shared(Tables::Scale::energy, {lowered.graph.constant_energy})};
    return add_group(constant, factor, firsts) &&
           std::ranges::all_of(
               std::span(lowered.graph.groups).subspan(groups),
               [&](const FactorGroup& group) { return add_group(group, factor, firsts); });
  }

  bool add_group(const FactorGroup& group, Scalar factor, const std::map<VarId, VarId>& firsts) {
    const std::size_t size = group.tables.size;
    context_.require_memory(static_cast<double>(group.count * size * sizeof(double)),
                            "the fit's tables");
    Buffer<double> sums(group.count * size);
    for (std::size_t k = 0; k < sums.size(); ++k) sums[k] = group.tables.energy(k / size, k % size);
    if (std::ranges::all_of(sums, [](double sum) { return sum == 0; })) return true;
    if (!factor.is(1.0) && std::ranges::count(sums, kInfinity) > 0) return false;

    Factors factors{.count = group.count, .inputs = {{IndexColumn::affine(0, 1)}}};
    Scalar entry = group.count == 1 ? 0.0 : arena_.leaf(Op::input, 0);
    std::vector<VarId> key;
    for (std::size_t c = 0; c < group.arity(); ++c) {
      IndexColumn& column = factors.scope.emplace_back(group.scope[c]);
      const auto [in_graph, in_model] = *std::prev(firsts.upper_bound(column[0]));
      column.first += in_model - in_graph;
      for (std::size_t i = 0; i < group.count; ++i) key.push_back(column[i]);
      entry = arena_.make(Op::step,
                          {entry, arena_.leaf(Op::axis, c), static_cast<double>(group.shape[c])});
    }
    key.push_back(static_cast<VarId>(group.count));
    const auto [at, fresh] = by_scope_.try_emplace(std::move(key), made_.size());
    if (fresh) made_.push_back(std::move(factors));
    // A parameter may reach the edge of its space, where 0 ln 0 is 0.
    const Scalar sum = arena_.gather({std::move(sums)}, entry);
    const Scalar product = arena_.make(Op::select, {arena_.make(Op::equal, {sum, 0.0}), 0.0,
                                                    arena_.make(Op::multiply, {sum, factor})});
    Scalar& energy = made_[at->second].energy;
    energy = arena_.make(Op::add, {energy, factor.is(1.0) ? sum : product});
    return true;
  }

  const Model& model_;
  const Evidence& evidence_;
  const Term& term_;
  Arena& arena_;
  const Context& context_;
  Scalar child_;
  std::vector<FactorGroup> constraints_;
  std::vector<Factors> made_;
  std::map<std::vector<VarId>, std::size_t> by_scope_;
};

}  // namespace

bool has_shared_parents(const Term& term, const learning::Problem& problem) {
  constexpr double kManyNumbers = 1U << 20;
  constexpr double kFewRows = 8;  // for each choice of parents
  if (term.kind != Term::Kind::conditional || term.row != 1 || term.count < kFewRows) return false;
  const auto rows = static_cast<double>(term.count);
  double entries = 1;
  double choices = 1;
  for (const IndexColumn& column : std::span(term.scope).first(term.first_child())) {
    if (on_edges(column)) return false;
    std::vector<VarId> hidden;
    for (std::size_t i = 0; i < instances_to_visit(column, term.count); ++i) {
      if (std::isnan(problem.evidence[column[i]])) hidden.push_back(column[i]);
    }
    if (hidden.empty()) continue;
    std::ranges::sort(hidden);
    entries *= problem.cardinality[hidden[0]];
    choices = std::max(choices,
                       static_cast<double>(std::ranges::unique(hidden).begin() - hidden.begin()));
  }
  return entries > 1 && rows * entries > kManyNumbers && kFewRows * choices <= rows;
}

std::optional<std::vector<Factors>> summed_factors(const Model& model, const Evidence& evidence,
                                                   const Term& term, Arena& arena,
                                                   const Context& context) {
  try {
    return FactorSummer(model, evidence, term, arena, context).run();
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::stopped) throw;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // the plain factors will say what is wrong
  }
}

}  // namespace sepset::semantics

#include "compiler/lowering/fitting_helpers.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/lowering/chains.hpp"
#include "compiler/lowering/formula_terms.hpp"
#include "runtime/graph/columns.hpp"

namespace sepset::semantics {
namespace {

using learning::Factors, learning::Problem;

// One for each of `count` instances.
IndexColumn new_helpers(Problem& problem, std::size_t count, State size, VariableBlock::Role role) {
  const auto first = static_cast<VarId>(problem.cardinality.size());
  problem.arrays.push_back({{first, static_cast<VarId>(count)}, size, 0, role});
  problem.cardinality.resize(first + count, size);
  problem.evidence.resize(first + count, kNaN);
  problem.given.resize(first + count, false);
  return IndexColumn::affine(first, 1);
}

// Gives the factors `energy`, over those of `columns` that it mentions and any `child`, in order.
void restrict_to(Factors& factors, Scalar energy, std::span<const IndexColumn> columns,
                 std::optional<std::uint32_t> child, Arena& arena) {
  std::vector<std::uint32_t> slots;
  for (const Node* leaf : leaves_of(energy, Op::axis)) {
    if (leaf->slot != child) slots.push_back(leaf->slot);
  }
  std::ranges::sort(slots);
  if (child) slots.push_back(*child);
  factors.scope.clear();
  for (const std::uint32_t slot : slots) factors.scope.push_back(columns[slot]);
  factors.energy = arena.rewrite(energy, [&](const Node& node, std::span<const Scalar> operands) {
    if (node.op != Op::axis) return arena.remake(node, operands);
    return arena.leaf(Op::axis, std::ranges::find(slots, node.slot) - slots.begin());
  });
}

// 1 - exp(log_miss), and the strength itself where there is one.
Scalar chance_of(Scalar log_miss, Arena& arena) {
  if (log_miss.is(Op::select) && log_miss.node->operands[2].is(0.0)) {
    const std::span<const Scalar> in = log_miss.node->operands;
    return arena.make(Op::select, {in[0], chance_of(in[1], arena), 0.0});
  }
  if (log_miss.is(Op::log1p) && log_miss.node->operands[0].is(Op::negate)) {
    return log_miss.node->operands[0].node->operands[0];
  }
  return arena.make(Op::negate, {arena.make(Op::expm1, {log_miss})});
}

// The same links for each instance. The group's variables are positions in `columns`.
Factors for_all_instances(const FactorGroup& links, std::span<const IndexColumn> columns,
                          std::size_t count) {
  Factors factors{.count = links.count * count, .children = 1, .tables = links.tables};
  for (const IndexColumn& slots : links.scope) {
    Buffer<VarId> variables(factors.count);
    for (std::size_t k = 0; k < links.count; ++k) {
      columns[slots[k]].read(0, std::span(variables).subspan(k * count, count));
    }
    factors.scope.push_back(compact_column(0, std::move(variables)));
  }
  return factors;
}

// One chain that suits all instances. With `must_suffice`, none unless it leaves a narrow factor.
bool add_common_chain(const Factors& wide, bool must_suffice, Span span, Arena& arena,
                      Problem& problem, const Context& context, std::vector<Factors>& made) {
  std::vector<State> sizes;
  sizes.reserve(wide.scope.size());
  for (const IndexColumn& column : wide.scope) sizes.push_back(problem.cardinality[column[0]]);
  std::optional<std::uint32_t> child;
  if (wide.children > 0) child = static_cast<std::uint32_t>(sizes.size() - 1);

  // To the chains, a real variable is one more input.
  const std::size_t inputs = wide.inputs.size();
  const Scalar finite =
      arena.rewrite(wide.energy, [&](const Node& node, std::span<const Scalar> in) {
        const bool real = node.op == Op::axis && sizes[node.slot] == 0;
        return real ? arena.leaf(Op::input, inputs + node.slot) : arena.remake(node, in);
      });
  HelperChains chains(arena, sizes, child && sizes.back() > 0 ? child : std::nullopt, span,
                      context);
  const Scalar narrow = chains.narrow_at_any_cost(finite);
  if (chains.empty()) return false;
  const Space left{.axes = chains.axes_of(narrow)};
  if (must_suffice && is_wide(left)) return false;

  const FactorGraph links = chains.as_graph();
  context.require_memory(
      static_cast<double>(wide.count * links.variable_count()) * 8 * sizeof(VarId),
      "a chain of factors for each instance of a term");
  std::vector<IndexColumn> columns = wide.scope;
  for (const VariableBlock& helper : std::span(links.blocks).subspan(sizes.size())) {
    columns.push_back(new_helpers(problem, wide.count, helper.cardinality, helper.role));
  }
  for (const FactorGroup& group : links.groups)
    made.push_back(for_all_instances(group, columns, wide.count));
  const Scalar energy = arena.rewrite(narrow, [&](const Node& node, std::span<const Scalar> in) {
    const bool real = node.op == Op::input && node.slot >= inputs;
    return real ? arena.leaf(Op::axis, node.slot - inputs) : arena.remake(node, in);
  });
  Factors& last = made.emplace_back(wide);
  last.multi_normal.reset();
  restrict_to(last, energy, columns, child, arena);
  return true;
}

Factors one_instance(const Factors& all, std::size_t i, Arena& arena) {
  Factors one{.children = all.children, .normalize = all.normalize};
  for (const IndexColumn& column : all.scope) one.scope.push_back(IndexColumn::single(column[i]));
  const Space space{all.count, all.inputs};
  one.energy = arena.rewrite(all.energy, [&](const Node& node, std::span<const Scalar> operands) {
    return node.op == Op::input ? Scalar(space.leaf_at(node, i, 0)) : arena.remake(node, operands);
  });
  return one;
}

}  // namespace

// Each link is on if the one before it is, and otherwise with its own cause's chance.
std::vector<Factors> noisy_or_chain(const Factors& wide, TermExpression::Off off, Arena& arena,
                                    Problem& problem) {
  std::vector<Scalar> misses;
  Scalar rest = off.log_probability;
  for (; rest.is(Op::noisy_add); rest = rest.node->operands[0])
    misses.push_back(rest.node->operands[1]);
  if (!rest.is(0.0) || misses.empty()) misses.push_back(rest);
  std::ranges::reverse(misses);

  std::vector<IndexColumn> columns = wide.scope;
  std::vector<Factors> links;
  Scalar before = 0.0;
  for (std::size_t k = 0; k < misses.size(); ++k) {
    const bool last = k + 1 == misses.size();
    if (!last)
      columns.push_back(new_helpers(problem, wide.count, 2, VariableBlock::Role::noisy_helper));
    const auto slot = static_cast<std::uint32_t>((last ? wide.scope.size() : columns.size()) - 1);
    const Scalar state = arena.leaf(Op::axis, slot);
    const Scalar on = last && off.state == 1 ? arena.make(Op::equal, {state, 0.0}) : state;
    const Scalar log_chance = arena.make(Op::log, {chance_of(misses[k], arena)});
    const Scalar own =
        arena.make(Op::negate, {arena.make(Op::select, {on, log_chance, misses[k]})});
    const Scalar energy =
        arena.make(Op::select, {before, arena.make(Op::select, {on, 0.0, kInfinity}), own});
    links.push_back({.count = wide.count, .children = 1, .inputs = wide.inputs});
    restrict_to(links.back(), energy, columns, slot, arena);
    before = on;
  }
  return links;
}

std::vector<Factors> helper_chains(const Factors& wide, Span span, Arena& arena, Problem& problem,
                                   const Context& context) {
  std::vector<Factors> made;
  const bool varies = (wide.energy.depends() & kInstance) != 0;
  if (add_common_chain(wide, varies, span, arena, problem, context, made) || !varies) return made;
  for (std::size_t i = 0; i < wide.count; ++i) {
    context.throw_if_stopped();
    const auto own = std::make_shared<Arena>();
    const Factors one = one_instance(wide, i, *own);
    if (!add_common_chain(one, false, span, *own, problem, context, made)) {
      if (i == 0) break;
      made.push_back(one);
    }
    problem.owners.push_back(own);
  }
  return made;
}

}  // namespace sepset::semantics

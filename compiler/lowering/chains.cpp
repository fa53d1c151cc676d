#include "compiler/lowering/chains.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/evaluation/explain.hpp"
#include "compiler/limits.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/formula/decimal.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

constexpr double kSmall = 64;              // entries that are not worth a helper
constexpr double kMostParents = 1U << 20;  // states of a helper's parents
constexpr double kMostEntries = 1U << 26;  // in a helper's table
constexpr std::size_t kMostAxes = 64;

bool is_arithmetic(Op op) { return op == Op::add || op == Op::subtract || op == Op::multiply; }

// Their sums are exact (decimal.hpp), so equal totals share a state.
bool is_short_decimal(double x) {
  constexpr double kScale = 1e6;
  return std::round(x * kScale) / kScale == x;
}

// A few entries show that most sums of arbitrary numbers have no short values.
bool has_long_value(Scalar formula, const Space& space) {
  constexpr std::size_t kProbes = 7;
  const auto entries = static_cast<std::size_t>(space.entries());
  for (std::size_t k = 1; k <= kProbes && entries > kProbes * kProbes; ++k) {
    const std::size_t entry = (entries - 1) * k / kProbes;
    const double value = formula::evaluate_at(formula, [&](const Node& leaf) {
                           return space.leaf_at(leaf, 0, entry);
                         }).value;
    if (std::isfinite(value) && !formula::is_whole(value) && !is_short_decimal(value)) return true;
  }
  return false;
}

bool accumulates(Scalar formula) {
  if (formula.constant()) return false;
  const Op op = formula.node->op;
  return is_arithmetic(op) || op == Op::noisy_add || (op >= Op::minimum && op <= Op::any);
}

// Numbers that differ only in their rests need different states. Numbers them in the order first
// seen, and returns them in that order.
Numbers replace_with_ranks(Numbers& numbers) {
  Numbers distinct;
  std::map<std::pair<double, double>, double> ranks;
  for (std::size_t k = 0; k < numbers.values.size(); ++k) {
    const Precise number = numbers[k];
    if (std::isnan(number.value)) continue;
    const auto [at, fresh] = ranks.try_emplace({number.value, number.rest}, ranks.size());
    if (fresh) distinct.push_back(number);
    numbers.values[k] = at->second;
  }
  return distinct;
}

// The operation whose operands a node helps to gather, in any order.
std::optional<Op> family_of(const Node& node) {
  if ((node.depends & kState) == 0) return std::nullopt;
  if (node.op == Op::add || node.op == Op::subtract || node.op == Op::negate) return Op::add;
  if (node.op == Op::minimum || node.op == Op::maximum) return node.op;
  return std::nullopt;
}

}  // namespace

// Narrows the nodes from the leaves up. A sum, a minimum or a maximum waits for its last node, and
// is then taken as a whole.
class HelperChains::Pass {
 public:
  Pass(HelperChains& chains, Scalar formula)
      : chains_(chains),
        formula_(formula),
        order_(formula, kState),
        inner_(order_.nodes.size()),
        results_(order_.nodes.size()) {
    const std::vector<std::uint32_t> uses = order_.uses();
    for (const Node* node : order_.nodes) {
      for (const Scalar operand : node->inputs()) {
        if (!operand.on_state() || !family_of(*node)) continue;
        const std::uint32_t at = order_[operand.node];
        inner_[at] = uses[at] == 1 && family_of(*operand.node) == family_of(*node);
      }
    }
  }

  Scalar run() && {
    for (std::uint32_t at = 0; at < order_.nodes.size(); ++at) {
      if (inner_[at]) continue;
      if (family_of(*order_.nodes[at])) {
        narrow_whole(at);
      } else {
        narrow_one(at);
      }
    }
    return result_of(formula_);
  }

 private:
  [[nodiscard]] Scalar result_of(Scalar old) const {
    return old.on_state() ? results_[order_[old.node]] : old;
  }

  void narrow_one(std::uint32_t at) {
    const Node& node = *order_.nodes[at];
    std::vector<Scalar> operands;
    for (const Scalar operand : node.inputs()) operands.push_back(result_of(operand));
    results_[at] = chains_.narrow_node(node, operands);
    chains_.reach_of(results_[at]);  // now, so that asking later never recurses far
  }

  void narrow_whole(std::uint32_t root) {
    const Node& last = *order_.nodes[root];
    std::vector<std::uint32_t> nodes;
    std::vector<Scalar> written;
    std::vector<SumOperand> operands;
    for (std::vector<std::pair<Scalar, bool>> pending{{Scalar(&last), false}}; !pending.empty();) {
      const auto [next, negative] = pending.back();
      pending.pop_back();
      if (next.node != &last && !(next.on_state() && inner_[order_[next.node]])) {
        written.push_back(next);
        operands.push_back({result_of(next), negative, chains_.parents_for(result_of(next))});
        continue;
      }
      nodes.push_back(order_[next.node]);
      const std::span<const Scalar> in = next.node->operands;
      pending.emplace_back(in.back(), negative != (next.is(Op::subtract) || next.is(Op::negate)));
      if (in.size() == 2) pending.emplace_back(in[0], negative);
    }
    const auto limit = chains_.limits_.find(&last);
    const Op op = family_of(last).value();
    const std::optional<std::vector<SumOperand>> left = chains_.sums_->narrow(
        op, operands, limit == chains_.limits_.end() ? std::nullopt : std::optional(limit->second),
        [&](std::size_t k) { return interval_of(written[k]); });
    if (!left) {
      std::ranges::sort(nodes);
      for (const std::uint32_t at : nodes) narrow_one(at);
      return;
    }
    Scalar& result = results_[root] = left->front().formula;
    for (const SumOperand& operand : std::span(*left).subspan(1)) {
      chains_.reach_of(result);
      result = chains_.arena_.make(operand.negative ? Op::subtract : op, {result, operand.formula},
                                   span_of(last));
    }
    chains_.reach_of(result);
  }

  [[nodiscard]] Interval interval_of(Scalar operand) const {
    return Intervals(operand, [&](const Node& leaf) {
      return leaf.op == Op::axis ? Interval::of_states(chains_.links_.sizes()[leaf.slot])
                                 : Interval();
    })(operand);
  }

  HelperChains& chains_;
  Scalar formula_;
  Order order_;
  std::vector<bool> inner_;
  std::vector<Scalar> results_;
};

const HelperChains::Reach& HelperChains::reach_of(Scalar formula) {
  static const Reach none;
  if (!formula.on_state()) return none;
  if (const auto known = reaches_.find(formula.node); known != reaches_.end()) return known->second;
  const std::uint32_t slot = formula.node->slot;
  Reach reach = formula.is(Op::axis) ? Reach{{slot}, static_cast<double>(links_.sizes()[slot])}
                                     : reach_of(formula.node->operands);
  return reaches_[formula.node] = std::move(reach);
}

HelperChains::Reach HelperChains::reach_of(std::span<const Scalar> formulas) {
  Reach all;
  for (const Scalar formula : formulas) {
    const Reach& reach = reach_of(formula);
    for (const std::uint32_t slot : reach.slots) {
      const auto at = std::lower_bound(all.slots.begin(), all.slots.end(), slot);
      if (at != all.slots.end() && *at == slot) continue;
      all.slots.insert(at, slot);
      all.entries *= links_.sizes()[slot];
    }
    if (std::isinf(reach.entries) || all.slots.size() > kMostAxes) return {{}, kInfinity};
  }
  return all;
}

bool HelperChains::has_child(const Reach& reach) const {
  return child_ && std::binary_search(reach.slots.begin(), reach.slots.end(), *child_);
}

std::vector<Space::Axis> HelperChains::parents_for(Scalar formula) {
  const Reach& reach = reach_of(formula);
  std::vector<Space::Axis> axes;
  if (formula.depends() != kState || reach.entries > kMostParents || has_child(reach)) return axes;
  for (const std::uint32_t slot : reach.slots) axes.push_back({slot, links_.sizes()[slot]});
  return axes;
}

std::optional<Scalar> HelperChains::make_helper(Scalar formula, bool must_be_whole) {
  const Space space{.axes = parents_for(formula)};
  if (space.axes.size() < 2) return std::nullopt;
  if (formula.is(Op::noisy_add)) {
    // The term is linear in P(off), so a helper that is off with that probability can replace it.
    Numbers log_off = tabulate(formula, space, context_);
    for (std::size_t k = 0; k < log_off.rests.size(); ++k) {
      const Precise value = log_off[k];
      if (value.out_of_range()) log_off.values[k] = -formula::precise::log(-value).value;
    }
    const Scalar on =
        arena_.leaf(Op::axis, links_.add_noisy(space.axes, std::move(log_off.values)).slot);
    return arena_.make(Op::select, {on, -kInfinity, 0.0});
  }

  if (must_be_whole && has_long_value(formula, space)) return std::nullopt;
  Numbers numbers = evaluate_all(formula, space, context_);
  const Numbers ranked = numbers.rests.empty() ? Numbers() : replace_with_ranks(numbers);
  Buffer<double>& values = numbers.values;
  const auto is_nan = [](double value) { return std::isnan(value); };
  Buffer<double> distinct = values;
  std::erase_if(distinct, is_nan);
  if (must_be_whole &&
      !(numbers.rests.empty() && std::ranges::all_of(distinct, formula::is_whole))) {
    if (!numbers.rests.empty() || !std::ranges::all_of(distinct, is_short_decimal))
      return std::nullopt;
    met_decimals_ = true;
    if (!decimals_) return std::nullopt;
  }
  std::stable_sort(distinct.begin(), distinct.end());  // they come in ascending runs
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());

  // An error gets a state of its own, so that a guard further up can still make it harmless.
  const auto failed =
      static_cast<std::size_t>(std::ranges::find_if(values, is_nan) - values.begin());
  const bool fails = failed < values.size();
  const auto size = static_cast<double>(distinct.size() + (fails ? 1 : 0));
  if (size >= space.entries()) return std::nullopt;
  if (size * space.entries() > kMostEntries) {
    if (outgrown_ == 0) outgrown_ = size;
    return std::nullopt;
  }
  for (double& value : values) {
    const auto at =
        is_nan(value) ? distinct.end() : std::lower_bound(distinct.begin(), distinct.end(), value);
    value = static_cast<double>(at - distinct.begin());
  }
  const Scalar state = arena_.leaf(
      Op::axis,
      links_.add_determined(space.axes, static_cast<State>(size), std::move(values)).slot);
  const Scalar value =
      arena_.gather(ranked.values.empty() ? Numbers{std::move(distinct)} : ranked, state);
  if (!fails) return value;
  const Error error =
      explain_at(formula, [&](const Node& leaf) { return space.leaf_at(leaf, 0, failed); });
  return arena_.make(Op::select,
                     {arena_.make(Op::equal, {state, size - 1}), arena_.failure(error), value});
}

std::optional<Scalar> HelperChains::summarize(Scalar formula, bool must_be_whole) {
  if (formula.constant()) return std::nullopt;
  if (const auto known = summaries_.find(formula.node); known != summaries_.end())
    return known->second;
  return summaries_[formula.node] = make_helper(formula, must_be_whole);
}

// x[z] = (z == n - 1 ? x[n - 1] : z == n - 2 ? x[n - 2] : ...), from the inside out.
Scalar HelperChains::narrow_choice(std::span<const Scalar> operands) {
  const Scalar index = summarize(operands[0], false).value_or(operands[0]);
  const Scalar safe = arena_.make(Op::select, {arena_.make(Op::valid, {index}), index, 0.0});
  Scalar chosen = operands[1];
  for (std::size_t k = 2; k < operands.size(); ++k) {
    const Scalar option = summarize(operands[k], false).value_or(operands[k]);
    const Scalar here = arena_.make(Op::equal, {safe, static_cast<double>(k - 1)});
    if (reach_of(std::array{chosen, option}).slots.size() > reach_of(chosen).slots.size()) {
      chosen = summarize(chosen, false).value_or(chosen);
    }
    chosen = arena_.make(Op::select, {here, option, chosen});
    reach_of(chosen);
  }
  chosen = summarize(chosen, false).value_or(chosen);
  // Where the index is NaN, so is the result.
  return arena_.make(Op::select, {arena_.make(Op::equal, {index, index}), chosen, chosen});
}

Scalar HelperChains::narrow_node(const Node& node, std::span<const Scalar> operands) {
  const Reach all = reach_of(operands);
  if (all.entries <= kSmall) return arena_.remake(node, operands);
  if (node.op == Op::choose) {
    const Reach& index = reach_of(operands[0]);
    const bool wide = all.entries > kSmall * index.entries && !has_child(index) &&
                      (all.slots.empty() || all.slots.size() > index.slots.size() + 2);
    return wide && operands[0].on_state() ? narrow_choice(operands) : arena_.remake(node, operands);
  }
  std::vector<Scalar> narrowed(operands.begin(), operands.end());
  for (std::size_t k = 0; k < narrowed.size(); ++k) {
    Scalar operand = operands[k];
    if (!accumulates(operand) || reach_of(operand).slots.size() == all.slots.size()) continue;
    const bool arithmetic = is_arithmetic(operand.node->op);
    if (const auto limit = limits_.find(node.operands[k].node); limit != limits_.end()) {
      operand = arena_.make(limit->second.op, {operand, limit->second.by});
    }
    narrowed[k] = summarize(operand, arithmetic).value_or(operands[k]);
  }
  return arena_.remake(node, narrowed);
}

double HelperChains::entries_of(Scalar formula) const {
  double entries = 1;
  for (const Node* leaf : leaves_of(formula, Op::axis)) entries *= links_.sizes()[leaf->slot];
  return entries;
}

Scalar HelperChains::narrow(Scalar formula, LongSums::Resort resort) {
  links_ = no_links_;
  reaches_.clear();
  summaries_.clear();
  outgrown_ = 0;
  decimals_ = resort == LongSums::Resort::any_cost;
  sums_.emplace(arena_, links_, setting_, resort);
  limits_ = find_sum_limits(formula, links_.sizes());
  const Scalar narrowed = Pass(*this, formula).run();
  // As in Normal(x + y, x * y), the helpers' parents may all be needed beside them.
  if (outgrown_ > 0 || entries_of(narrowed) < entries_of(formula)) return narrowed;
  links_ = no_links_;
  reaches_.clear();
  sums_->forget();
  return formula;
}

Scalar HelperChains::narrow(Scalar formula) { return narrow(formula, LongSums::Resort::cheap); }

Scalar HelperChains::narrow_at_any_cost(Scalar formula) {
  constexpr double kWorthRounding = 1U << 22;  // entries
  const bool rounds = setting_.rounding_states > 0;
  const Scalar narrowed = narrow(formula);
  if (!met_decimals_ && !sums_->held_back()) return narrowed;
  if (entries_of(narrowed) <= (rounds ? kWorthRounding : limits::kTableEntries)) return narrowed;
  return narrow(formula, rounds ? LongSums::Resort::rounding : LongSums::Resort::any_cost);
}

std::vector<Space::Axis> HelperChains::axes_of(Scalar formula) const {
  std::vector<Space::Axis> axes;
  for (const Node* leaf : leaves_of(formula, Op::axis)) {
    if (leaf->slot != child_) axes.push_back({leaf->slot, links_.sizes()[leaf->slot]});
  }
  if (child_) axes.push_back({*child_, links_.sizes()[*child_]});
  if (outgrown_ > 0 && Space{.axes = axes}.entries() > limits::kTableEntries) {
    links_.refuse(
        fmt::format("has a running value with {} states or more, too many for a chain of factors",
                    format_count(outgrown_)));
  }
  return axes;
}

FactorGraph HelperChains::as_graph() const {
  FactorGraph graph;
  std::vector<IndexColumn> columns;
  for (const State size : links_.sizes())
    columns.push_back(IndexColumn::single(graph.add_block(1, std::max(size, 1))));
  for (const Link& link : links()) graph.blocks[link.own.slot].role = link.role;
  graph.groups = groups_of(links(), columns, 1);
  return graph;
}

std::optional<std::size_t> HelperChains::find_possible(std::span<const Space::Axis> axes,
                                                       Buffer<double> marks) const {
  FactorGraph graph = as_graph();
  for (VariableBlock& block : graph.blocks) block.role = VariableBlock::Role::declared;
  std::vector<VarId> scope;
  for (const Space::Axis& axis : axes) scope.push_back(axis.slot);
  graph.add_factor(scope, Tables::Scale::weight, std::move(marks));

  const Task any_state{Task::Kind::map, {{0, graph.variable_count()}}};
  try {
    const std::vector<State> states = solve_ve(graph, {&any_state, 1}, {}, context_)[0].states;
    std::size_t entry = 0;
    for (const Space::Axis& axis : axes) entry = entry * axis.size + states[axis.slot];
    return entry;
  } catch (const NoAnswer& none) {
    if (none.reason() != NoAnswer::Reason::impossible) throw;
    return std::nullopt;
  }
}

void HelperChains::commit(std::vector<IndexColumn>& columns, std::size_t count,
                          GraphBuilder& builder) const {
  const std::size_t first = links_.first_slot();
  columns.resize(links_.sizes().size());
  std::vector<bool> exists(links().size());
  for (const auto& [key, total] : sums_->totals()) {
    const auto known = builder.sums().find(key);
    if (known == builder.sums().end()) continue;
    for (std::size_t k = total.begin; k < total.end; ++k) exists[k] = true;
    columns[first + total.end - 1] = IndexColumn::single(known->second.helper);
  }
  builder.price(links_.stored() + static_cast<double>(2 * count * links().size()));
  std::vector<Link> added;
  for (const Link& link : links()) {
    if (exists[link.own.slot - first]) continue;
    const VarId helpers =
        builder.graph().add_block(static_cast<VarId>(count), link.own.size, 0, link.role);
    columns[link.own.slot] = IndexColumn::affine(helpers, 1);
    added.push_back(link);
  }
  for (FactorGroup& group : groups_of(added, columns, count)) builder.add(std::move(group));
  for (const auto& [key, total] : sums_->totals())
    builder.sums().try_emplace(key, KnownSum{columns[first + total.end - 1][0], total.tree});
  for (const LongSums::Rounding& rounding : roundings()) builder.note_rounding(rounding.bound);
}

void HelperChains::commit(std::vector<VarId>& places, GraphBuilder& builder) const {
  std::vector<IndexColumn> columns;
  columns.reserve(links_.sizes().size());
  for (const VarId v : places) columns.push_back(IndexColumn::single(v));
  commit(columns, 1, builder);
  for (std::size_t slot = places.size(); slot < columns.size(); ++slot)
    places.push_back(columns[slot][0]);
}

}  // namespace sepset::semantics

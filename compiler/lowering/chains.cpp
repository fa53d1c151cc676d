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
constexpr double kCopiesOfRows = 4;  // that making and planning the links may hold at once

bool is_arithmetic(Op op) { return op == Op::add || op == Op::subtract || op == Op::multiply; }

// Their sums are exact (decimal.hpp), so equal totals share a state.
bool is_short_decimal(double x) {
  constexpr double kScale = 1e6;
  return std::round(x * kScale) / kScale == x;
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

VariableBlock::Role role_of(const Link& link) {
  return link.noisy ? VariableBlock::Role::noisy_helper : VariableBlock::Role::determined_helper;
}

}  // namespace

void HelperChains::refuse(const std::string& reason) const {
  const Location place = locate(span_);
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("the term at {}:{}:{} {}; a sum needs less if it has fewer different "
                             "values, or is only compared with a constant, as in 'sum(x) >= 3'",
                             place.file, place.line, place.column, reason));
}

void HelperChains::require_room(double entries, std::string_view amount) const {
  const double bytes = entries * sizeof(double);
  const auto limit = static_cast<double>(context_.memory_bytes);
  if (bytes <= limit) return;
  refuse(fmt::format("needs {}{} for its chain of factors, past the memory limit of {}", amount,
                     format_bytes(bytes), format_bytes(limit)));
}

const HelperChains::Reach& HelperChains::reach_of(Scalar formula) {
  static const Reach none;
  if (!formula.on_state()) return none;
  if (const auto known = reaches_.find(formula.node); known != reaches_.end()) return known->second;
  const std::uint32_t slot = formula.node->slot;
  Reach reach = formula.is(Op::axis) ? Reach{{slot}, static_cast<double>(sizes_[slot])}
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
      all.entries *= sizes_[slot];
    }
    if (std::isinf(reach.entries) || all.slots.size() > kMostAxes) return {{}, kInfinity};
  }
  return all;
}

bool HelperChains::has_child(const Reach& reach) const {
  return child_ && std::binary_search(reach.slots.begin(), reach.slots.end(), *child_);
}

Scalar HelperChains::add_helper(std::vector<Space::Axis> parents, State size, bool noisy,
                                Buffer<double> values) {
  rows_ += static_cast<double>(values.size());
  require_room(kCopiesOfRows * rows_, "more than ");
  const auto slot = static_cast<std::uint32_t>(sizes_.size());
  sizes_.push_back(size);
  links_.push_back({std::move(parents), {slot, size}, noisy, std::move(values)});
  return arena_.leaf(Op::axis, slot);
}

std::optional<Scalar> HelperChains::make_helper(Scalar formula, bool must_be_whole) {
  const Reach& reach = reach_of(formula);
  if (formula.depends() != kState || reach.slots.size() < 2 || reach.entries > kMostParents ||
      has_child(reach))
    return std::nullopt;
  Space space;
  for (const std::uint32_t slot : reach.slots) space.axes.push_back({slot, sizes_[slot]});
  if (formula.is(Op::noisy_add)) {
    // The term is linear in P(off), so a helper that is off with that probability can replace it.
    Numbers log_off = tabulate(formula, space, context_);
    for (std::size_t k = 0; k < log_off.rests.size(); ++k) {
      const Precise value = log_off[k];
      if (value.out_of_range()) log_off.values[k] = -formula::precise::log(-value).value;
    }
    const Scalar on = add_helper(space.axes, 2, true, std::move(log_off.values));
    return arena_.make(Op::select, {on, -kInfinity, 0.0});
  }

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
  if (size >= reach.entries) return std::nullopt;
  if (size * reach.entries > kMostEntries) {
    if (outgrown_ == 0) outgrown_ = size;
    return std::nullopt;
  }
  for (double& value : values) {
    const auto at =
        is_nan(value) ? distinct.end() : std::lower_bound(distinct.begin(), distinct.end(), value);
    value = static_cast<double>(at - distinct.begin());
  }
  const Scalar state = add_helper(space.axes, static_cast<State>(size), false, std::move(values));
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

// Decimals make long chains, which engines like less than one table. So they are the last resort.
Scalar HelperChains::narrow_at_any_cost(Scalar formula) {
  const std::size_t slots = sizes_.size();
  const Scalar narrowed = narrow(formula);
  if (!met_decimals_ || reach_of(narrowed).entries <= limits::kTableEntries) return narrowed;
  decimals_ = true;
  sizes_.resize(slots);
  reaches_.clear();
  summaries_.clear();
  links_.clear();
  rows_ = outgrown_ = 0;
  return narrow(formula);
}

Scalar HelperChains::narrow(Scalar formula) {
  limits_ = find_sum_limits(formula, sizes_);
  return arena_.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
    const Scalar result = narrow_node(node, operands);
    reach_of(result);  // now, so that asking later never recurses far
    return result;
  });
}

std::vector<Space::Axis> HelperChains::axes_of(Scalar formula) const {
  std::vector<Space::Axis> axes;
  for (const Node* leaf : leaves_of(formula, Op::axis)) {
    if (leaf->slot != child_) axes.push_back({leaf->slot, sizes_[leaf->slot]});
  }
  if (child_) axes.push_back({*child_, sizes_[*child_]});
  if (outgrown_ > 0 && Space{.axes = axes}.entries() > limits::kTableEntries) {
    refuse(
        fmt::format("has a running value with {} states or more, too many for a chain of factors",
                    format_count(outgrown_)));
  }
  return axes;
}

FactorGraph HelperChains::as_graph(std::span<const Space::Axis> axes) const {
  const LinkTables tables(links_, sizes_, axes, context_);
  require_room(tables.entries(), "");
  FactorGraph graph;
  std::vector<VarId> places;
  places.reserve(sizes_.size());
  for (std::uint32_t slot = 0; slot < sizes_.size(); ++slot)
    places.push_back(graph.add_block(1, std::max(tables.size_of(slot), 1)));
  for (const Link& link : links_) graph.blocks[link.own.slot].role = role_of(link);
  graph.groups = tables.groups(places);
  return graph;
}

std::optional<std::size_t> HelperChains::find_possible(std::span<const Space::Axis> axes,
                                                       Buffer<double> marks) const {
  FactorGraph graph = as_graph(axes);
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

void HelperChains::commit(std::span<const Space::Axis> axes, std::vector<VarId>& places,
                          GraphBuilder& builder) const {
  const LinkTables tables(links_, sizes_, axes, context_);
  require_room(tables.entries(), "");
  builder.price(tables.entries());
  for (const Link& link : links_) {
    places.push_back(builder.add_helper(tables.size_of(link.own.slot), role_of(link)));
  }
  for (FactorGroup& group : tables.groups(places)) builder.add(std::move(group));
}

}  // namespace sepset::semantics

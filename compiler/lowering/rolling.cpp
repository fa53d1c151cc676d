#include "compiler/lowering/rolling.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "compiler/evaluation/explain.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/listing.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/support/distinct.hpp"

namespace sepset::semantics {
namespace {

bool are_alike(Scalar a, Scalar b) {
  if (a.constant() || b.constant()) return a.constant() == b.constant();
  const Node& x = *a.node;
  const Node& y = *b.node;
  if (x.inputs().empty()) return a == b;
  return x.op == y.op && x.slot == y.slot && x.detail == y.detail &&
         x.operands.size() == y.operands.size() && x.text == y.text;
}

// Anti-unification (Plotkin 1970): one formula that is item k where `index` is k.
class Roller {
 public:
  Roller(Arena& arena, Scalar index, std::size_t count)
      : arena_(arena), index_(index), count_(count) {}

  // None if the items have too little in common.
  std::optional<Scalar> roll(std::span<const Scalar> items) {
    std::vector<Index> places(items.size());
    std::iota(places.begin(), places.end(), 0);
    const Scalar rolled = roll(items, places);
    return gave_up_ ? std::nullopt : std::optional(rolled);
  }

 private:
  // What stands at other places than these does not matter.
  Scalar roll(std::span<const Scalar> items, std::span<const Index> places) {
    constexpr std::size_t kMostNodes = 500;
    if (std::ranges::count(items, items[0]) == std::ssize(items)) return items[0];
    std::vector<std::uint64_t> key;
    for (std::size_t k = 0; k < items.size(); ++k) {
      key.push_back(items[k].constant() ? mix_bits(std::bit_cast<std::uint64_t>(items[k].value)) +
                                              std::bit_cast<std::uint64_t>(items[k].rest)
                                        : std::bit_cast<std::uintptr_t>(items[k].node));
      if (items.size() < count_) key.push_back(places[k]);
    }
    const Index seen = keys_.add(key);
    if (seen < made_.size()) return made_[seen];
    made_.emplace_back();
    gave_up_ = gave_up_ || made_.size() > std::min(kMostNodes, 4 * count_);
    if (gave_up_) return {};
    const bool alike = std::ranges::all_of(items, [&](Scalar s) { return are_alike(s, items[0]); });
    const Scalar made = alike ? roll_alike(items, places) : roll_kinds(items, places);
    return made_[seen] = made;
  }

  Scalar roll_alike(std::span<const Scalar> items, std::span<const Index> places) {
    if (items[0].constant()) return look_up(items, places);
    std::vector<Scalar> operands;
    std::vector<Scalar> column(items.size());
    for (std::size_t c = 0; c < items[0].node->operands.size() && !gave_up_; ++c) {
      for (std::size_t k = 0; k < items.size(); ++k) column[k] = items[k].node->operands[c];
      operands.push_back(roll(column, places));
    }
    return gave_up_ ? Scalar() : arena_.remake(*items[0].node, operands);
  }

  // Folding has made some items simpler than the rest.
  Scalar roll_kinds(std::span<const Scalar> items, std::span<const Index> places) {
    constexpr std::size_t kMostKinds = 8;
    std::vector<std::pair<std::vector<Scalar>, std::vector<Index>>> kinds;
    std::vector<Scalar> numbers;
    for (std::size_t k = 0; k < items.size() && !gave_up_; ++k) {
      std::size_t kind = 0;
      while (kind < kinds.size() && !are_alike(kinds[kind].first[0], items[k])) ++kind;
      if (kind == kinds.size()) kinds.emplace_back();
      kinds[kind].first.push_back(items[k]);
      kinds[kind].second.push_back(places[k]);
      numbers.emplace_back(static_cast<double>(kind));
      gave_up_ = kinds.size() > kMostKinds;
    }
    if (gave_up_) return {};
    std::vector<Scalar> operands{look_up(numbers, places)};
    for (const auto& [own, at] : kinds) operands.push_back(roll(own, at));
    return gave_up_ ? Scalar() : arena_.make({.op = Op::choose, .operands = operands});
  }

  // A gap repeats its neighbour, which keeps bounds tight.
  Scalar look_up(std::span<const Scalar> constants, std::span<const Index> places) {
    Numbers numbers;
    for (std::size_t k = 0, next = 0; k < count_; ++k) {
      if (places[next] < k && next + 1 < places.size()) ++next;
      numbers.push_back(constants[next].precise());
    }
    return arena_.gather(std::move(numbers), index_);
  }

  Arena& arena_;
  Scalar index_;
  std::size_t count_;
  DistinctLists<std::uint64_t> keys_;
  std::vector<Scalar> made_;
  bool gave_up_ = false;
};

bool is_reduction(Op op) { return op == Op::add || op == Op::maximum || op == Op::minimum; }

// a op b op c ..., from the left. An item that is a sum itself may come apart, at no harm.
std::vector<Scalar> items_of(const Node& last) {
  std::vector<Scalar> items;
  Scalar rest(&last);
  for (; rest.is(last.op) && rest.on_state(); rest = rest.node->operands[0])
    items.push_back(rest.node->operands[1]);
  items.push_back(rest);
  std::ranges::reverse(items);
  return items;
}

// For each row of the table, `node`'s operation over its entries. None if it is too large.
std::optional<Numbers> reduce_rows(const Node& node, Scalar item, const Space& space,
                                   const Context& context) {
  constexpr double kMostVisited = 1U << 25;
  const auto size = static_cast<std::size_t>(space.axes.back().size);
  const auto rows = static_cast<std::size_t>(space.entries()) / size;
  const auto join = [&](Precise a, Precise b) { return formula::apply(node, a, b, {}); };
  Numbers totals;
  if (const std::optional<Listing> listing =
          list_entries(item, space, Need::exact, nullptr, context)) {
    for (std::size_t row = 0, k = 1; row < rows; ++row) {
      const std::size_t first = k;
      while (k < listing->entries.size() && listing->entries[k] < (row + 1) * size) ++k;
      const auto others = static_cast<double>(size - (k - first));
      std::size_t next = first;
      Precise total = others == 0 ? listing->values[next++] : listing->values[0];
      if (others > 0 && node.op == Op::add) total = total * Precise{others};
      while (next < k) total = join(total, listing->values[next++]);
      totals.push_back(total);
    }
    return totals;
  }
  if (space.entries() > kMostVisited) return std::nullopt;
  const Numbers all = evaluate_all(item, space, context);
  for (std::size_t row = 0; row < rows; ++row) {
    context.throw_if_stopped();
    Precise total = all[row * size];
    for (std::size_t k = 1; k < size; ++k) total = join(total, all[row * size + k]);
    totals.push_back(total);
  }
  return totals;
}

// A reduction as a table: a row for each state of the axes that it depends on, and a last axis
// for its items.
struct Reduction {
  Scalar item;
  Space table;
  Space rows;
  Scalar row = 0.0;
};

std::optional<Reduction> as_table(Arena& arena, const Node& last, const Space& space) {
  const std::vector<Scalar> items = items_of(last);
  if (items.size() < kLongList) return std::nullopt;
  constexpr std::uint32_t kItemSlot = std::numeric_limits<std::uint32_t>::max();
  const std::optional<Scalar> item =
      Roller(arena, arena.leaf(Op::axis, kItemSlot), items.size()).roll(items);
  if (!item) return std::nullopt;
  const std::vector<const Node*> mentioned = leaves_of(*item, Op::axis);
  Reduction made{.item = *item};
  for (const Space::Axis& axis : space.axes) {
    if (std::ranges::find(mentioned, axis.slot, &Node::slot) == mentioned.end()) continue;
    const Scalar state = arena.leaf(Op::axis, axis.slot);
    made.row = made.rows.axes.empty()
                   ? state
                   : arena.make(Op::step, {made.row, state, static_cast<double>(axis.size)});
    made.rows.axes.push_back(axis);
  }
  if (made.rows.axes.empty() || made.rows.entries() > limits::kStates) return std::nullopt;
  made.table = {space.count, space.inputs, made.rows.axes};
  made.table.axes.push_back({kItemSlot, static_cast<State>(items.size())});
  return made;
}

// `original` is the reduction as it was written, which explains its own errors.
std::optional<Scalar> worked_out(Arena& arena, const Node& original, const Reduction& reduction,
                                 const Context& context) {
  std::optional<Numbers> totals =
      reduce_rows(original, reduction.item, {.axes = reduction.table.axes}, context);
  if (!totals) return std::nullopt;
  auto array = std::make_shared<NumberArray>(NumberArray{*std::move(totals)});
  array->why = [&original, rows = reduction.rows](std::size_t at, Span /*span*/) {
    return explain_at(Scalar(&original),
                      [&](const Node& leaf) { return rows.leaf_at(leaf, 0, at); })
        .diagnostic;
  };
  return arena.make(Op::gather, array, reduction.row);
}

// The usual item times their number, and for each j the j-th of the row's other items.
std::optional<Scalar> shortened(Arena& arena, const Reduction& sum, BoxSearch::Given given,
                                const Context& context) {
  const auto common = common_entries(sum.item, sum.table, kInfinity, given, context);
  if (!common) return std::nullopt;
  const auto rows = static_cast<std::size_t>(sum.rows.entries());
  const Space::Axis items = sum.table.axes.back();
  Numbers usual{Buffer<double>(rows, items.size)};
  std::vector<Numbers> columns;  // per j and row; -1 where it has fewer
  for (const std::size_t entry : std::span(common->entries).subspan(1)) {
    const std::size_t row = entry / items.size;
    const auto j = static_cast<std::size_t>(items.size - usual.values[row]--);
    if (j >= 4 * kLongList) return std::nullopt;
    if (j == columns.size()) columns.push_back({Buffer<double>(rows, -1.0)});
    columns[j].values[row] = static_cast<double>(entry % items.size);
  }
  Scalar total = 0.0;
  if (!common->background.is_point() || common->background.low != 0) {
    const Scalar item = arena.rewrite(sum.item, [&](const Node& node, std::span<const Scalar> in) {
      if (node.op != Op::axis || !has_axis(sum.table, node.slot)) return arena.remake(node, in);
      return Scalar(sum.table.leaf_at(node, 0, common->entries[0]));
    });
    total = arena.make(Op::scale, {arena.gather(std::move(usual), sum.row), item});
  }
  for (Numbers& column : columns) {
    const Scalar k = arena.gather(std::move(column), sum.row);
    const Scalar item = arena.rewrite(sum.item, [&](const Node& node, std::span<const Scalar> in) {
      return node.op == Op::axis && node.slot == items.slot ? k : arena.remake(node, in);
    });
    total = arena.make(
        Op::add, {total, arena.make(Op::select, {arena.make(Op::less, {k, 0.0}), 0.0, item})});
  }
  return total;
}

}  // namespace

Scalar with_lists_rolled(Arena& arena, Scalar formula, const Space& space, const Context& context,
                         BoxSearch::Given given) {
  const Order order(formula);
  const bool has_list =
      std::ranges::any_of(order.nodes, [](const Node* node) { return is_long_list(*node); });
  if (space.axes.empty() || order.nodes.size() < kLongList) return formula;
  std::vector<bool> continued(order.nodes.size());  // a link in a longer reduction
  for (const Node* node : order.nodes) {
    if (is_reduction(node->op) && node->operands[0].is(node->op))
      continued[order[node->operands[0].node]] = true;
  }
  return arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
    if (is_long_list(node) && !operands[0].constant()) {
      const std::span<const Scalar> items = operands.subspan(1);
      if (const std::optional<Scalar> one = Roller(arena, operands[0], items.size()).roll(items)) {
        if (operands[0].is(Op::axis)) return *one;
        // An index that has no value must not be lost in a branch.
        return arena.make(Op::select, {arena.make(Op::less, {operands[0], 0.0}), 0.0, *one});
      }
    }
    const Scalar made = arena.remake(node, operands);
    if (!is_reduction(node.op) || !made.on_state() || !made.is(node.op) || continued[order[&node]])
      return made;
    const std::optional<Reduction> reduction = as_table(arena, *made.node, space);
    if (!reduction || (!has_list && reduction->rows.axes.size() == space.axes.size())) return made;
    if (is_fixed(reduction->item, reduction->table) && node.depends == kState)
      return worked_out(arena, node, *reduction, context).value_or(made);
    return node.op == Op::add ? shortened(arena, *reduction, given, context).value_or(made) : made;
  });
}

}  // namespace sepset::semantics

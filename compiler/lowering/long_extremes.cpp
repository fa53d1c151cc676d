#include "compiler/lowering/long_extremes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "compiler/lowering/links.hpp"
#include "compiler/lowering/sweep_order.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kMostKindsOfItem = 64;
constexpr std::size_t kMostRanks = 16;

class LongExtreme {
 public:
  explicit LongExtreme(Part& part) : part_(part), term_(part.term), builder_(part.builder) {}

  bool add() {
    if (!find_extreme() || !sort_items()) return false;
    std::vector<Instance> instances(term_.count);
    for (std::uint32_t i = 0; i < term_.count; ++i) {
      if (!rank_values(i, instances[i])) return false;
    }
    for (std::uint32_t i = 0; i < term_.count; ++i) add_chain(i, instances[i]);
    return true;
  }

 private:
  struct Item {
    std::uint32_t column;
    std::size_t kind;
  };
  // An item, moved to the first variable of its declaration that the extreme has.
  struct Kind {
    Scalar formula;
    std::uint32_t column;
  };
  // A value that wins has the higher rank.
  struct Instance {
    std::vector<Buffer<double>> ranks;  // by kind and state
    Buffer<double> energies;            // of the whole term, by rank
  };

  [[nodiscard]] Op op() const { return path_.back()->op; }

  // Goes down while only one operand has variables.
  bool find_extreme() {
    for (Scalar at = part_.formula; at.on_state();) {
      path_.push_back(at.node);
      const std::span<const Scalar> in = at.node->inputs();
      if (std::ranges::count_if(in, &Scalar::on_state) != 1)
        return op() == Op::maximum || op() == Op::minimum;
      at = *std::ranges::find_if(in, &Scalar::on_state);
    }
    return false;
  }

  bool sort_items() {
    std::vector<Scalar> items;
    for (std::vector pending{Scalar(path_.back())}; !pending.empty();) {
      const Scalar next = pending.back();
      pending.pop_back();
      if (next.is(op()) && std::ranges::all_of(next.node->operands, &Scalar::on_state)) {
        pending.insert(pending.end(), {next.node->operands[1], next.node->operands[0]});
      } else {
        items.push_back(next);
      }
      if (items.size() > part_.scope.size()) return false;
    }
    return std::ranges::all_of(items, [&](Scalar item) { return add_item(item); });
  }

  bool add_item(Scalar item) {
    std::vector<const Node*> leaves;
    const Scalar moved =
        part_.arena.rewrite(item, [&](const Node& node, std::span<const Scalar> in) {
          if (node.op != Op::variable) return part_.arena.remake(node, in);
          leaves.push_back(&node);
          return Scalar(first_leaves_.try_emplace(node.slot, &node).first->second);
        });
    if (leaves.size() != 1) return false;
    const auto& columns = term_.expression->columns;
    const auto kind =
        static_cast<std::size_t>(std::ranges::find(kinds_, moved, &Kind::formula) - kinds_.begin());
    if (kind == kinds_.size())
      kinds_.push_back({moved, columns.at(first_leaves_[leaves[0]->slot])});
    items_.push_back({columns.at(leaves[0]), kind});
    return kinds_.size() <= kMostKindsOfItem;
  }

  // Any fault is left to the general way, which knows whether it can happen.
  bool rank_values(std::uint32_t i, Instance& instance) try {
    const double sign = op() == Op::maximum ? 1 : -1;
    std::map<double, double> ranks;
    for (const Kind& kind : kinds_) {
      Part own(term_, kind.formula, {kind.column}, builder_);
      const Bound bound = own.bind({1, {i}, {false}});
      Numbers numbers = tabulate(bound.formula, bound.space, builder_.context());
      if (!numbers.rests.empty()) return false;
      for (const double value : instance.ranks.emplace_back(std::move(numbers.values)))
        ranks[sign * value];
      if (ranks.size() > kMostRanks) return false;
    }
    for (auto& [value, rank] : ranks) {
      rank = static_cast<double>(instance.energies.size());
      instance.energies.push_back(energy_at(i, sign * value));
    }
    for (double& value : instance.ranks | std::views::join) value = ranks[sign * value];
    return true;
  } catch (const Error&) {
    return false;
  }

  double energy_at(std::uint32_t i, Scalar extreme) {
    for (const Node* node : path_ | std::views::reverse | std::views::drop(1)) {
      std::vector operands(node->operands.begin(), node->operands.end());
      std::ranges::replace_if(operands, &Scalar::on_state, extreme);
      extreme = part_.arena.remake(*node, operands);
    }
    Part own(term_, extreme, {}, builder_);
    const Slice one{1, {i}, {}};
    return own.values(own.bind(one), one).as_energies().values[0];
  }

  // Helper k is the highest rank among the observed items and the first k of the others.
  void add_chain(std::uint32_t i, const Instance& instance) {
    builder_.context().throw_if_stopped();
    std::vector<VarId> hidden;
    std::vector<std::size_t> kinds;
    double seen = 0;
    for (const auto [column, kind] : items_) {
      const VarId v = term_.scope[column][i];
      if (const double state = builder_.value_of(v); !std::isnan(state)) {
        seen = std::max(seen, instance.ranks[kind][static_cast<std::size_t>(state)]);
      } else {
        hidden.push_back(v);
        kinds.push_back(kind);
      }
    }
    if (hidden != ordered_) order_ = sweep_order(ordered_ = hidden, builder_);

    const auto size = static_cast<State>(instance.energies.size());
    const auto count = static_cast<VarId>(hidden.size());
    builder_.price(2.0 * count);
    const VarId first =
        builder_.graph().add_block(count + 1, size, 0, VariableBlock::Role::determined_helper);
    Buffer<double> start(size, 0.0);
    start[static_cast<std::size_t>(seen)] = 1;
    builder_.add({.scope = {IndexColumn::single(first)},
                  .shape = {size},
                  .tables = Tables::shared(Tables::Scale::weight, std::move(start)),
                  .conditional = true});
    std::vector<std::array<Buffer<VarId>, 3>> links(kinds_.size());
    for (VarId k = 0; k < count; ++k) {
      const std::size_t item = order_.empty() ? k : order_[k];
      auto& [before, variables, after] = links[kinds[item]];
      before.push_back(first + k);
      variables.push_back(builder_.place_of(hidden[item]));
      after.push_back(first + k + 1);
    }
    for (std::size_t kind = 0; kind < links.size(); ++kind)
      add_links(std::move(links[kind]), instance.ranks[kind], size);
    builder_.add({.scope = {IndexColumn::single(first + count)},
                  .shape = {size},
                  .tables = Tables::shared(Tables::Scale::energy, instance.energies)});
  }

  void add_links(std::array<Buffer<VarId>, 3> scope, std::span<const double> ranks, State size) {
    if (scope[0].empty()) return;
    std::vector<double> states;
    for (State before = 0; before < size; ++before) {
      for (const double rank : ranks) states.push_back(std::max<double>(before, rank));
    }
    FactorGroup group{.count = scope[0].size(),
                      .shape = {size, static_cast<State>(ranks.size()), size},
                      .conditional = true};
    builder_.price(static_cast<double>(states.size()) * size);
    group.tables = determined_table(group.shape, states);
    for (Buffer<VarId>& column : scope) group.scope.push_back(compact_column(0, std::move(column)));
    builder_.add(std::move(group));
  }

  Part& part_;
  const Term& term_;
  GraphBuilder& builder_;
  std::vector<const Node*> path_;                      // from the formula's root to the extreme
  std::map<std::uint32_t, const Node*> first_leaves_;  // by declaration
  std::vector<Kind> kinds_;
  std::vector<Item> items_;
  std::vector<VarId> ordered_;  // the variables that `order_` is for
  std::vector<Index> order_;
};

}  // namespace

bool add_long_extreme(Part& part) {
  // HelperChains takes several binary items into each link, which is worth some time.
  constexpr std::size_t kLong = 512;
  constexpr std::size_t kLongIfBinary = 16384;
  const std::size_t items = part.scope.size();
  return !part.child && items >= kLong && (part.sizes[0] > 2 || items >= kLongIfBinary) &&
         LongExtreme(part).add();
}

}  // namespace sepset::semantics

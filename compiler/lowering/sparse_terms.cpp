#include "compiler/lowering/sparse_terms.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/listing.hpp"
#include "compiler/lowering/rolling.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/support/distinct.hpp"

namespace sepset::semantics {
namespace {

std::vector<State> shape_of(const Space& space) {
  std::vector<State> shape;
  shape.reserve(space.axes.size());
  for (const Space::Axis& axis : space.axes) shape.push_back(axis.size);
  return shape;
}

bool is_worth_listing(const Part& part, const Space& space, std::size_t count) {
  return part.builder.makes_sparse_tables() &&
         is_large_table(shape_of(space), count, std::ranges::any_of(part.scope, on_edges));
}

// The instances, in sets that agree on all that the formula takes from them.
std::vector<Selection> equal_instances(const Bound& bound, std::size_t count,
                                       const Context& context) {
  Buffer<Index> set_of(count, 0);
  Index sets = 1;
  const Space instances{.count = bound.space.count, .inputs = bound.space.inputs};
  for (const Node* node : Order(bound.formula, kState).nodes) {
    for (const Scalar operand : node->inputs()) {
      if (operand.depends() != kInstance || sets == count) continue;
      const Numbers values = evaluate_all(operand, instances, context);
      DistinctLists<double> finer;
      for (std::size_t i = 0; i < count; ++i) {
        set_of[i] =
            finer.add(std::array{static_cast<double>(set_of[i]), values[i].value, values[i].rest});
      }
      sets = finer.size();
    }
  }
  std::vector<Selection> members(sets);
  for (std::uint32_t i = 0; i < count; ++i) members[set_of[i]].push_back(i);
  return members;
}

// The tables of some instances: for each, the background and then the listed entries.
struct ListedTables {
  Buffer<std::size_t> entries;
  Entries numbers;
};

bool has_least_background(const Entries& tables, std::size_t width) {
  const bool weights = tables.scale == Tables::Scale::weight;
  for (std::size_t begin = 0; begin < tables.values.size(); begin += width) {
    const std::span<const double> table(&tables.values[begin], width);
    if ((weights ? std::ranges::min(table) : std::ranges::max(table)) != table[0]) return false;
  }
  return true;
}

std::optional<ListedTables> checked(const Part& part, const Bound& bound, const Slice& slice,
                                    Listing listing, std::size_t first) {
  std::optional<Entries> numbers =
      part.listed_values(bound, slice, listing.entries, std::move(listing.values), first);
  if (!numbers || !has_least_background(*numbers, listing.entries.size())) return std::nullopt;
  return ListedTables{std::move(listing.entries), *std::move(numbers)};
}

std::optional<ListedTables> listed_table(const Part& part, const Bound& bound, const Slice& slice,
                                         std::size_t instance) {
  const Context& context = part.builder.context();
  Arena arena;
  Scalar formula = bound.formula;
  if ((formula.depends() & kInstance) != 0) {
    formula = arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
      return node.op == Op::input ? Scalar(bound.space.leaf_at(node, instance, 0))
                                  : arena.remake(node, operands);
    });
    formula = with_lists_rolled(arena, formula, bound.space, context);
  }
  const Bounds bounds = part.bounds();
  std::optional<Listing> listing =
      list_entries(formula, {.axes = bound.space.axes}, bounds.need, &bounds, context);
  return listing ? checked(part, bound, slice, *std::move(listing), instance) : std::nullopt;
}

Tables in_runs(const ListedTables& listed, const Space& space, GraphBuilder& builder) {
  Tables tables = sparse_tables(shape_of(space), std::span(listed.entries).subspan(1),
                                listed.numbers.scale, listed.numbers.values);
  builder.price_sparse(tables);
  return tables;
}

class SparseGroups {
 public:
  SparseGroups(const Part& part, const Bound& bound, const Slice& slice)
      : part_(part), bound_(bound), slice_(slice), builder_(part.builder) {}

  // For instances that have one table.
  void add_equal(const Selection& members, const std::optional<ListedTables>& listed) const {
    const bool picks = part_.picks_child(slice_);
    if (listed) {
      return add(members,
                 picks ? picked(members, *listed) : in_runs(*listed, bound_.space, builder_));
    }
    for (std::size_t k = 0; k < (picks ? members.size() : 1); ++k) {
      const Selection one{members[k]};
      const Slice piece = piece_for(one);
      Part own = part_.afresh();
      Entries table = own.values(own.bind(piece), piece);
      builder_.price(static_cast<double>(table.values.size()));
      add(picks ? one : members, Tables::shared(table.scale, std::move(table.values)));
    }
  }

  // For all instances, if they differ in their numbers and hardly in where those stand.
  [[nodiscard]] bool add_alike(const ListedTables& first) const {
    constexpr std::size_t kNumbersAtOnce = 1U << 20;
    const Context& context = builder_.context();
    const std::optional<CommonEntries> common =
        common_entries(bound_.formula, bound_.space,
                       3.0 * static_cast<double>(first.entries.size()), nothing_given, context);
    if (!common) return false;
    const Buffer<std::size_t>& entries = common->entries;
    const std::size_t step = std::max<std::size_t>(kNumbersAtOnce / entries.size(), 16);
    for (std::size_t begin = 0; begin < slice_.count; begin += step) {
      Selection members(std::min(step, slice_.count - begin));
      std::iota(members.begin(), members.end(), begin);
      Numbers values = values_at(bound_.formula, bound_.space.select(members), entries,
                                 part_.bounds().need, context);
      if (const auto listed = checked(part_, bound_, slice_, {entries, std::move(values)}, begin)) {
        add(members, in_runs(*listed, bound_.space, builder_));
        continue;
      }
      for (const std::uint32_t i : members) add_equal({i}, listed_table(part_, bound_, slice_, i));
    }
    return true;
  }

 private:
  [[nodiscard]] Slice piece_for(const Selection& members) const {
    if (members.size() == slice_.count) return slice_;
    Slice piece{members.size(), members, slice_.folded, slice_.blanks};
    for (std::uint32_t& row : piece.rows) row = static_cast<std::uint32_t>(slice_.row(row));
    return piece;
  }

  // The entries at each instance's observed child.
  [[nodiscard]] Tables picked(const Selection& members, const ListedTables& listed) const {
    const auto states = static_cast<std::size_t>(part_.sizes.back());
    const std::size_t size = static_cast<std::size_t>(bound_.space.entries()) / states;
    builder_.price(static_cast<double>(members.size()) * static_cast<double>(size));
    const Lists by_state(states, [&](auto visit) {
      for (Index k = 1; k < listed.entries.size(); ++k)
        visit(static_cast<Index>(listed.entries[k] % states), k);
    });
    Buffer<double> tables(members.size() * size, listed.numbers.values[0]);
    for (std::size_t i = 0; i < members.size(); ++i) {
      const double state = builder_.value_of(part_.scope.back()[slice_.row(members[i])]);
      for (const Index k : by_state[static_cast<Index>(state)])
        tables[i * size + listed.entries[k] / states] = listed.numbers.values[k];
    }
    return members.size() == 1 ? Tables::shared(listed.numbers.scale, std::move(tables))
                               : Tables::packed(listed.numbers.scale, size, std::move(tables));
  }

  void add(const Selection& members, Tables tables) const {
    const Slice piece = piece_for(members);
    FactorGroup group{.count = piece.count,
                      .tables = std::move(tables),
                      .conditional = part_.child && !piece.folded.back() && part_.sizes.back() > 0};
    for (const Space::Axis& axis : bound_.space.axes) {
      if (piece.folded[axis.slot]) continue;
      group.scope.push_back(builder_.place_of(piece.of(part_.scope[axis.slot]), piece.count));
      group.shape.push_back(axis.size);
    }
    if (part_.term.has_child() && builder_.notes_children())
      builder_.note_children(piece.of(part_.term.scope.back()));
    builder_.add(std::move(group));
  }

  const Part& part_;
  const Bound& bound_;
  const Slice& slice_;
  GraphBuilder& builder_;
};

}  // namespace

bool may_be_sparse(const Part& part, const Bound& bound) {
  return is_worth_listing(part, bound.space, part.term.count) &&
         looks_sparse(bound.formula, {.axes = bound.space.axes}, part.builder.context());
}

bool has_few_rows(const Space& space) {
  constexpr double kFewChoices = 256;
  std::vector<State> shape = shape_of(space);
  std::ranges::sort(shape, std::greater());
  return space.entries() <= kFewChoices * shape[0] * shape[1];
}

bool add_sparse(Part& part, const Bound& bound, const Slice& slice) {
  constexpr std::size_t kFewSets = 8;
  if (!is_worth_listing(part, bound.space, slice.count)) return false;
  const std::optional<ListedTables> first = listed_table(part, bound, slice, 0);
  const bool picks = part.picks_child(slice);
  const bool scales = part.term.expression->meaning == TermExpression::Meaning::energy &&
                      separate(part.arena, bound.formula);
  if (!first && (picks || scales || bound.space.count == 1)) return false;
  const std::vector<Selection> sets = equal_instances(bound, slice.count, part.builder.context());
  const bool shared = 4 * sets.size() <= slice.count;
  if (!first && !shared) return false;
  const SparseGroups groups(part, bound, slice);
  if (!shared && sets.size() > kFewSets && !picks && groups.add_alike(*first)) return true;
  groups.add_equal(sets[0], first);
  for (const Selection& members : std::span(sets).subspan(1))
    groups.add_equal(members, listed_table(part, bound, slice, members[0]));
  return true;
}

}  // namespace sepset::semantics

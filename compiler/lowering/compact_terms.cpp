#include "compiler/lowering/compact_terms.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/limits.hpp"
#include "compiler/lowering/branches.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/formula_terms.hpp"
#include "compiler/lowering/multiplexers.hpp"
#include "compiler/lowering/row_sums.hpp"
#include "compiler/lowering/thresholds.hpp"

namespace sepset::semantics {
namespace {

constexpr double kFewNumbers = 4096;  // in the tables of all rows, which are then left as they are

double entries_over(std::span<const Space::Axis> axes) {
  return Space{.axes = {axes.begin(), axes.end()}}.entries();
}

// A child that is observed, or a number that integrates to 1, leaves no conditional to keep.
bool has_free_child(const Part& part, const Slice& slice) {
  return part.child && part.sizes.back() > 0 && !slice.folded.back();
}

class Compactor {
 public:
  Compactor(Part& part, const Slice& slice)
      : part_(part), slice_(slice), builder_(part.builder), allowed_(builder_.graph()) {
    for (std::uint32_t c = 0; c < part.scope.size(); ++c) {
      if (!slice.folded[c] && part.sizes[c] > 0) free_.push_back({c, part.sizes[c]});
    }
  }

  bool add() {
    const double entries = entries_over(free_);
    if (free_.empty() || rows() * entries <= kFewNumbers) return false;
    constexpr double kManyNumbers = 1U << 18;
    const bool large = entries > kFewNumbers || (entries >= 32 && rows() * entries > kManyNumbers);
    if (!large && !repeats_enough()) return false;
    whole_ = part_.bind(slice_);
    whole_.space.count = slice_.count;
    if (is_barren()) return check_parameters();
    if (large && add_branches()) return true;
    if (!repeats_enough() || !suits_one_table(free_) || has_cheap_layout()) return false;
    commit({summed(whole_, free_)});
    return true;
  }

 private:
  [[nodiscard]] double rows() const { return static_cast<double>(slice_.count); }

  [[nodiscard]] bool is_barren() const {
    return part_.child &&
           std::count(slice_.folded.end() - part_.term.row, slice_.folded.end(), true) == 0;
  }

  // Nothing depends on the child, so the rows are summed only to find a wrong number.
  bool check_parameters() {
    if (is_wide(whole_.space)) return false;
    Buffer<Index> one_group(slice_.count, 0);
    std::ignore = sum_rows(part_, whole_, slice_, Lists::by_key(one_group, 1));
    return true;
  }

  // The rows, by their variables on these axes. A filter takes each child at its own step.
  const Lists& groups_over(std::span<const Space::Axis> axes) {
    std::vector<std::uint32_t> varying;
    for (const Space::Axis axis : axes) {
      if (!is_single(part_.scope[axis.slot])) varying.push_back(axis.slot);
    }
    const auto [at, fresh] = groups_.try_emplace(varying);
    if (!fresh) return at->second;
    RowClasses classes(slice_.count);
    if (stay_apart(axes)) {
      std::iota(classes.of.begin(), classes.of.end(), 0);
      classes.count = static_cast<Index>(slice_.count);
    }
    Buffer<double> variables(slice_.count);
    for (const std::uint32_t c : varying) {
      if (classes.count == slice_.count) break;
      for (std::size_t i = 0; i < slice_.count; ++i) variables[i] = part_.scope[c][slice_.row(i)];
      classes.refine(variables);
    }
    return at->second = Lists::by_key(classes.of, classes.count);
  }

  [[nodiscard]] bool stay_apart(std::span<const Space::Axis> axes) const {
    return (part_.child && builder_.notes_children()) || slice_.count == 1 ||
           std::ranges::any_of(axes, [&](Space::Axis axis) {
             const IndexColumn& column = part_.scope[axis.slot];
             return column.kind != IndexColumn::Kind::listed && !is_single(column);
           });
  }

  double count_groups(std::span<const Space::Axis> axes) {
    return stay_apart(axes) ? rows() : groups_over(axes).size();
  }

  // Small tables on the listed edges of a graph are not worth the search for equal edges.
  bool repeats_enough() {
    const auto listed = std::ranges::count_if(
        free_, [&](Space::Axis axis) { return !is_single(part_.scope[axis.slot]); });
    return (listed < 2 || entries_over(free_) >= 16) && 2 * count_groups(free_) <= rows();
  }

  // Over many variables, a few rows may do better with a chain of helpers each.
  bool suits_one_table(std::span<const Space::Axis> axes) {
    constexpr std::size_t kFewAxes = 6;
    return axes.size() <= kFewAxes || entries_over(axes) <= kFewNumbers ||
           (entries_over(axes) <= limits::kTableEntries &&
            rows() >= static_cast<double>(axes.size()) * count_groups(axes));
  }

  // Whether all the rows can share one table, so that a table for each group would be more.
  bool has_cheap_layout() {
    if (count_groups(free_) * entries_over(free_) <= rows()) return false;
    if ((whole_.formula.depends() & kInstance) == 0 && !part_.picks_child(slice_))
      return count_groups(free_) > 1;
    return count_groups(free_) > 1 && !part_.child && free_.size() >= 2 &&
           separate(part_.arena, whole_.formula).has_value();
  }

  // A formula with the axes that it needs, a picked child's among them.
  [[nodiscard]] Bound bound_for(Scalar formula) const {
    Bound bound{formula, {slice_.count, whole_.space.inputs, axes_in(formula, whole_.space.axes)}};
    std::vector<Space::Axis>& axes = bound.space.axes;
    if (part_.picks_child(slice_) && (axes.empty() || axes.back().slot != part_.child))
      axes.push_back(whole_.space.axes.back());
    return bound;
  }

  [[nodiscard]] std::vector<Space::Axis> free_in(Scalar formula) const {
    std::vector<Space::Axis> axes = axes_in(formula, whole_.space.axes);
    std::erase_if(axes, [&](Space::Axis axis) { return slice_.folded[axis.slot]; });
    return axes;
  }

  // Elsewhere the weight is 1. A row that is normalized gives it all to the observed state.
  Scalar guarded(const Branch& branch) {
    Arena& arena = part_.arena;
    if (!elsewhere_) elsewhere_ = part_.scale() == Tables::Scale::weight ? 1.0 : 0.0;
    if (part_.picks_child(slice_) && elsewhere_->constant()) {
      const IndexColumn column = slice_.of(part_.scope.back());
      const Observations seen = builder_.observations_of(column, slice_.count);
      whole_.space.inputs.push_back({column, seen.values.data(), seen.base});
      const Scalar observed = arena.leaf(Op::input, whole_.space.inputs.size() - 1);
      const Scalar is_observed =
          arena.make(Op::equal, {arena.leaf(Op::axis, *part_.child), observed});
      elsewhere_ = arena.make(Op::select, {is_observed, 0.0, kInfinity});
    }
    return arena.make(Op::select, {branch.guard(arena), branch.value, *elsewhere_});
  }

  // The share of a count that its range cuts off is compared among the states of the parents, so a
  // branch without any keeps its guard.
  bool by_stretches(const Branch& branch, std::span<const Space::Axis> axes) {
    constexpr double kFewRows = 8;
    return takes_stretch(branch, whole_.space.axes) && rows() >= kFewRows * count_groups(axes) &&
           !(part_.term.expression->counts && free_in(branch.value).empty());
  }

  double cost_of(const Branch& branch) {
    constexpr double kCostOfTable = 256;
    const std::vector<Space::Axis> axes = free_in(guarded(branch));
    if (!by_stretches(branch, axes)) return kCostOfTable + rows() * entries_over(axes);
    return count_groups(axes) * (kCostOfTable + entries_over(axes)) +
           rows() * entries_over(free_in(branch.value));
  }

  FactorGroup summed(const Bound& bound, std::span<const Space::Axis> axes) {
    const Lists& groups = groups_over(axes);
    const bool shared = groups.size() == slice_.count &&
                        (bound.formula.depends() & kInstance) == 0 && !part_.picks_child(slice_);
    part_.require_table(bound.space);
    const double entries = entries_over(axes);
    builder_.price(entries * (shared ? 1 : groups.size()));
    FactorGroup made{.count = groups.size()};
    if (shared) {
      Entries table = values_of_rows(part_, bound, slice_, groups[0]);
      made.tables = Tables::shared(table.scale, std::move(table.values));
    } else if (Buffer<double> sums = sum_rows(part_, bound, slice_, groups); groups.size() == 1) {
      made.tables = Tables::shared(Tables::Scale::energy, std::move(sums));
    } else {
      made.tables =
          Tables::packed(Tables::Scale::energy, static_cast<std::size_t>(entries), std::move(sums));
    }
    Selection firsts;
    for (Index g = 0; g < groups.size() && groups.size() < slice_.count; ++g)
      firsts.push_back(groups[g][0]);
    for (const Space::Axis axis : axes) {
      const IndexColumn column = slice_.of(part_.scope[axis.slot]);
      made.scope.push_back(
          builder_.place_of(firsts.empty() ? column : select_rows(column, firsts), made.count));
      made.shape.push_back(axis.size);
    }
    return made;
  }

  bool add_branch(const Branch& branch, std::vector<FactorGroup>& made) {
    if (branch.value.is(0.0) && part_.scale() == Tables::Scale::energy && !part_.child) return true;
    const Scalar formula = guarded(branch);
    const std::vector<Space::Axis> axes = free_in(formula);
    if (!by_stretches(branch, axes)) {
      made.push_back(summed(bound_for(formula), axes));
      return true;
    }
    const Lists& groups = groups_over(axes);
    const Bound value = bound_for(branch.value);
    for (Index g = 0; g < groups.size(); ++g) {
      const std::optional<std::vector<FactorGroup>> factors =
          stretch_factors(part_, slice_, branch, value, whole_.space.axes, groups[g], allowed_);
      if (!factors) return false;
      made.insert(made.end(), factors->begin(), factors->end());
    }
    return true;
  }

  bool add_branches() {
    const auto cost = [&](const Branch& branch) { return cost_of(branch); };
    const std::vector<Branch> branches = branches_of(
        part_.arena, whole_.formula, {whole_.space.axes, part_.child, rows() > 1, cost});
    if (branches.size() < 2) return false;
    for (const Branch& branch : branches) {
      const std::vector<Space::Axis> axes = free_in(guarded(branch));
      if (!by_stretches(branch, axes) && !suits_one_table(axes)) return false;
    }
    std::vector<FactorGroup> made;
    for (const Branch& branch : branches) {
      builder_.context().throw_if_stopped();
      try {
        if (!add_branch(branch, made)) return false;
      } catch (const Error& error) {
        confirm_fault(part_, whole_, guarded(branch), slice_, error.instance);
        return false;
      }
    }
    commit(std::move(made));
    return true;
  }

  void commit(std::vector<FactorGroup> groups) {
    if (part_.child && builder_.notes_children())
      builder_.note_children(slice_.of(part_.scope.back()));
    for (FactorGroup& group : groups) builder_.add(std::move(group));
  }

  Part& part_;
  const Slice& slice_;
  GraphBuilder& builder_;
  AllowedPairs allowed_;
  std::vector<Space::Axis> free_;
  Bound whole_;
  std::optional<Scalar> elsewhere_;
  std::map<std::vector<std::uint32_t>, Lists> groups_;  // by the columns that tell rows apart
};

}  // namespace

bool add_compactly(Part& part, const Slice& slice) {
  return has_free_child(part, slice) ? add_multiplexer(part, slice) : Compactor(part, slice).add();
}

bool profits_from_waiting(const Term& term, const GraphBuilder& builder) {
  if (!term.expression || term.count == 1 || term.scope.size() < 2) return false;
  double entries = 1;
  for (const IndexColumn& column : term.scope)
    entries *= std::max(builder.domain_of(column[0]).size(), 1);
  if (entries <= kFewNumbers) return false;
  // An observed number is still a variable here.
  const auto compares = [&](const Node* node) {
    const auto on_states = [&](Scalar s) {
      return std::ranges::any_of(leaves_of(s, Op::variable), [&](const Node* leaf) {
        return std::isnan(builder.value_of(term.scope[term.expression->columns.at(leaf)][0]));
      });
    };
    if (node->op != Op::less && node->op != Op::less_equal) return false;
    const std::span<const Scalar> in = node->operands;
    return !in[0].constant() && !in[1].constant() && on_states(in[0]) != on_states(in[1]);
  };
  return std::ranges::any_of(Order(term.expression->formula, kState).nodes, compares);
}

}  // namespace sepset::semantics

#include "compiler/lowering/thresholds.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/formula/operations.hpp"
#include "runtime/sparse/doubled.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::semantics {
namespace {

using Axes = std::vector<Space::Axis>;

// key < level or key <= level, for the rows before the end of a stretch; or else the opposite.
struct Threshold {
  Scalar key;
  Scalar level;
  bool strict;
  bool starts;
};

std::optional<Threshold> threshold_in(Scalar condition) {
  const bool negated = condition.is(Op::equal) && condition.node->operands[1].is(0.0);
  if (negated) condition = condition.node->operands[0];
  if (!is_threshold(condition)) return std::nullopt;
  const std::span<const Scalar> in = condition.node->operands;
  const bool turned = in[0].on_state();
  return Threshold{in[turned ? 1 : 0], in[turned ? 0 : 1], condition.is(Op::less) != turned,
                   negated != turned};
}

bool precedes(Precise a, Precise b) {
  if (a.rest == 0 && b.rest == 0) return a.value < b.value;
  return formula::apply({.op = Op::less}, a, b, {}).value != 0;
}

bool has_nan(const Numbers& numbers) {
  return std::ranges::any_of(numbers.values, [](double x) { return std::isnan(x); });
}

// Where a stretch starts or ends, for each state of some variables.
struct StretchEnd {
  Axes axes;
  Buffer<Index> at;
  bool starts;
};

class Stretch {
 public:
  Stretch(Part& part, const Slice& slice, const Bound& value, std::span<const Index> rows,
          AllowedPairs& allowed)
      : part_(part),
        slice_(slice),
        value_(value),
        context_(part.builder.context()),
        allowed_(allowed),
        rows_(rows.begin(), rows.end()),
        value_axes_(value.space.axes) {
    if (part.picks_child(slice)) value_axes_.pop_back();
    size_ = static_cast<std::size_t>(Space{.axes = value_axes_}.entries());
  }

  bool find_ends(const Branch& branch, std::span<const Space::Axis> axes) {
    Numbers keys;
    for (const Scalar condition : branch.conditions) {
      const std::optional<Threshold> threshold = threshold_in(condition);
      if (threshold && keys.values.empty() && !sort_rows(threshold->key, keys)) return false;
      const Space space{.axes = axes_in(condition, axes)};
      part_.require_table(space);
      const Numbers levels =
          evaluate_all(threshold ? threshold->level : condition, space, context_);
      if (has_nan(levels)) return false;
      StretchEnd& end =
          ends_.emplace_back(space.axes, Buffer<Index>(), threshold && threshold->starts);
      for (std::size_t k = 0; k < levels.values.size(); ++k) {
        const auto count = static_cast<Index>(rows_.size());
        const auto is_before = [&](Index r) {
          if (!threshold) return levels.values[k] != 0;
          return threshold->strict ? precedes(keys[r], levels[k]) : !precedes(levels[k], keys[r]);
        };
        Index low = 0;
        for (Index high = count; low < high;) {
          const Index middle = std::midpoint(low, high);
          if (is_before(middle)) {
            low = middle + 1;
          } else {
            high = middle;
          }
        }
        end.at.push_back(low);
      }
    }
    return true;
  }

  std::vector<FactorGroup> factors() {
    for (const StretchEnd& a : ends_) {
      for (const StretchEnd& b : ends_) {
        if (!a.starts && b.starts && never_after(a, b)) return {};
      }
    }
    drop_idle_ends();
    const Lists cells = cut_into_cells();
    if (cells.size() == 0) return {};
    const Buffer<double> sums = sum_rows(part_, value_, slice_, cells);
    Axes axes;
    for (const StretchEnd& end : ends_) axes.insert(axes.end(), end.axes.begin(), end.axes.end());
    std::ranges::sort(axes, {}, &Space::Axis::slot);
    axes.erase(std::ranges::unique(axes, {}, &Space::Axis::slot).begin(), axes.end());
    if (std::vector<FactorGroup> two = as_difference(axes, sums); !two.empty()) return two;
    return {by_ranges(axes, sums)};
  }

 private:
  bool sort_rows(Scalar key, Numbers& sorted) {
    Space space = value_.space.select(rows_);
    space.axes.clear();
    const Numbers keys = evaluate_all(key, space, context_);
    if (has_nan(keys)) return false;
    Buffer<Index> order(rows_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto earlier = [&](Index a, Index b) { return precedes(keys[a], keys[b]); };
    if (!std::ranges::is_sorted(order, earlier)) std::ranges::stable_sort(order, earlier);
    for (Index& r : order) {
      sorted.push_back(keys[r]);
      r = rows_[r];
    }
    rows_ = std::move(order);
    return true;
  }

  [[nodiscard]] VarId variable_of(Space::Axis axis) const {
    return part_.builder.place_of(part_.scope[axis.slot][slice_.row(rows_[0])]);
  }

  // In every state that has any weight. A filter may not have met the other factors yet.
  bool never_after(const StretchEnd& a, const StretchEnd& b) {
    if (std::ranges::max(a.at) <= std::ranges::min(b.at)) return true;
    if (std::ranges::equal(a.axes, b.axes, {}, &Space::Axis::slot, &Space::Axis::slot))
      return std::ranges::equal(a.at, b.at, std::less_equal());
    return a.axes.size() == 1 && b.axes.size() == 1 && !part_.builder.notes_children() &&
           allowed_.keep_order(variable_of(a.axes[0]), a.at, variable_of(b.axes[0]), b.at);
  }

  // With `require first < second`, a row from `second` on is past `first` too.
  void drop_idle_ends() {
    std::vector<std::size_t> implied_by(ends_.size());
    std::iota(implied_by.begin(), implied_by.end(), 0);
    for (std::size_t a = 0; a < ends_.size(); ++a) {
      for (std::size_t b = 0; b < ends_.size() && implied_by[a] == a; ++b) {
        std::size_t root = b;
        while (implied_by[root] != root) root = implied_by[root];
        if (root == a || ends_[a].starts != ends_[b].starts) continue;
        if (ends_[a].starts ? never_after(ends_[a], ends_[b]) : never_after(ends_[b], ends_[a]))
          implied_by[a] = b;
      }
    }
    for (std::size_t a = ends_.size(); a-- > 0;) {
      if (implied_by[a] != a) ends_.erase(ends_.begin() + static_cast<std::ptrdiff_t>(a));
    }
  }

  // Rows that no end falls between are one cell, and the ends then count cells. Rows that no
  // stretch takes are left out, so they cannot fail.
  Lists cut_into_cells() {
    Index first = 0;
    auto last = static_cast<Index>(rows_.size());
    for (const StretchEnd& end : ends_) {
      if (end.starts) first = std::max(first, std::ranges::min(end.at));
      if (!end.starts) last = std::min(last, std::ranges::max(end.at));
    }
    Lists cells;
    if (first >= last) return cells;
    std::vector<bool> cuts(rows_.size() + 1);
    for (const StretchEnd& end : ends_) {
      for (const Index at : end.at) cuts[at] = true;
    }
    Buffer<Index> cell_at(last + 1, 0);
    for (Index r = first; r < last; ++r) {
      cells.push(rows_[r]);
      if (cuts[r + 1] || r + 1 == last) cells.close();
      cell_at[r + 1] = cells.size();
    }
    for (StretchEnd& end : ends_) {
      for (Index& at : end.at) at = cell_at[std::min(at, last)];
    }
    return cells;
  }

  // Over `axes` and then the value's, to be filled in.
  Buffer<double> new_table(Axes axes) const {
    axes.insert(axes.end(), value_axes_.begin(), value_axes_.end());
    const Space space{.axes = std::move(axes)};
    part_.require_table(space);
    part_.builder.price(space.entries());
    return Buffer<double>(static_cast<std::size_t>(space.entries()));
  }

  [[nodiscard]] FactorGroup factor_over(Axes axes, Buffer<double> table) const {
    axes.insert(axes.end(), value_axes_.begin(), value_axes_.end());
    FactorGroup group{.tables = Tables::shared(Tables::Scale::energy, std::move(table))};
    for (const Space::Axis axis : axes) {
      group.scope.push_back(IndexColumn::single(variable_of(axis)));
      group.shape.push_back(axis.size);
    }
    return group;
  }

  // C(end) - C(start) for the running sums C, as two tables. Since they cancel, and make a loop,
  // only in place of a large one.
  std::vector<FactorGroup> as_difference(const Axes& axes, const Buffer<double>& sums) {
    constexpr double kLargeTable = 1U << 20;
    constexpr double kLargestSum = 1e7;
    if (Space{.axes = axes}.entries() * static_cast<double>(size_) <= kLargeTable || size_ == 1 ||
        ends_.size() != 2 || ends_[0].starts == ends_[1].starts ||
        axes.size() != ends_[0].axes.size() + ends_[1].axes.size())
      return {};
    if (!ends_[0].starts) std::swap(ends_[0], ends_[1]);
    if (!never_after(ends_[0], ends_[1])) return {};
    Buffer<double> running(sums.size() + size_, 0.0);
    Buffer<sparse::Doubled> totals(size_, 0.0);
    for (std::size_t k = 0; k < sums.size(); ++k) {
      running[size_ + k] = (totals[k % size_] += sums[k]).high;
      if (!(std::abs(running[size_ + k]) <= kLargestSum)) return {};
    }
    std::vector<FactorGroup> two;
    for (const StretchEnd& end : ends_) {
      Buffer<double> table = new_table(end.axes);
      for (std::size_t k = 0; k < table.size(); ++k)
        table[k] = (end.starts ? -1 : 1) * running[end.at[k / size_] * size_ + k % size_];
      two.push_back(factor_over(end.axes, std::move(table)));
    }
    return two;
  }

  // A segment tree subtracts nothing, so a huge or infinite energy stays in its own cell.
  FactorGroup by_ranges(const Axes& axes, const Buffer<double>& sums) {
    Buffer<double> table = new_table(axes);
    const auto cells = static_cast<Index>(sums.size() / size_);
    Buffer<double> tree(2 * sums.size());
    std::ranges::copy(sums, &tree[sums.size()]);
    for (std::size_t node = cells; node-- > 1;) {
      for (std::size_t k = 0; k < size_; ++k)
        tree[node * size_ + k] = tree[2 * node * size_ + k] + tree[(2 * node + 1) * size_ + k];
    }
    const std::size_t grain = 1 + (1U << 16) / size_;
    parallel_for(context_, table.size() / size_, grain, [&](std::size_t begin, std::size_t stop) {
      context_.throw_if_stopped();
      Buffer<Index> lows(stop - begin, 0);
      Buffer<Index> highs(lows.size(), cells);
      Buffer<Index> places(lows.size());
      for (const StretchEnd& end : ends_) {
        project_entries(axes, end.axes, begin, places);
        for (std::size_t e = 0; e < places.size(); ++e) {
          if (end.starts) lows[e] = std::max(lows[e], end.at[places[e]]);
          if (!end.starts) highs[e] = std::min(highs[e], end.at[places[e]]);
        }
      }
      for (std::size_t e = 0; e < lows.size(); ++e) {
        double* out = &table[(begin + e) * size_];
        std::fill_n(out, size_, 0.0);
        const auto add = [&](std::size_t node) {
          for (std::size_t k = 0; k < size_; ++k) out[k] += tree[node * size_ + k];
        };
        for (Index low = lows[e] + cells, high = highs[e] + cells; low < high;
             low /= 2, high /= 2) {
          if (low % 2 == 1) add(low++);
          if (high % 2 == 1) add(--high);
        }
      }
    });
    return factor_over(axes, std::move(table));
  }

  Part& part_;
  const Slice& slice_;
  const Bound& value_;
  const Context& context_;
  AllowedPairs& allowed_;
  Buffer<Index> rows_;  // in the order of their keys, once the ends are found
  Axes value_axes_;
  std::size_t size_;  // of the value's table
  std::vector<StretchEnd> ends_;
};

}  // namespace

bool AllowedPairs::keep_order(VarId u, std::span<const Index> x, VarId v,
                              std::span<const Index> y) {
  if (!pairs_) {
    pairs_.emplace();
    for (std::size_t g = 0; g < graph_.groups.size(); ++g) {
      const FactorGroup& group = graph_.groups[g];
      if (group.arity() != 2 || on_edges(group.scope[0])) continue;
      for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
        (*pairs_)[std::minmax(scope[0], scope[1])].factors.emplace_back(g, i);
      });
    }
  }
  const auto found = pairs_->find(std::minmax(u, v));
  if (found == pairs_->end()) return false;
  Pair& pair = found->second;
  const std::size_t slow = u < v ? x.size() : y.size();
  const std::size_t fast = u < v ? y.size() : x.size();
  if (pair.allowed.empty()) {
    pair.allowed.assign(slow * fast, true);
    for (const auto& [g, i] : pair.factors) {
      const FactorGroup& group = graph_.groups[g];
      const bool turned = group.scope[0][i] > group.scope[1][i];
      for (std::size_t a = 0; a < slow; ++a) {
        for (std::size_t b = 0; b < fast; ++b) {
          if (group.tables.energy(i, turned ? b * slow + a : a * fast + b) == kInfinity)
            pair.allowed[a * fast + b] = false;
        }
      }
    }
  }
  for (std::size_t a = 0; a < slow; ++a) {
    for (std::size_t b = 0; b < fast; ++b) {
      if ((u < v ? x[a] > y[b] : x[b] > y[a]) && pair.allowed[a * fast + b]) return false;
    }
  }
  return true;
}

bool takes_stretch(const Branch& branch, std::span<const Space::Axis> axes) {
  const Axes own = axes_in(branch.value, axes);
  std::optional<Scalar> key;
  for (const Scalar condition : branch.conditions) {
    if (const std::optional<Threshold> threshold = threshold_in(condition)) {
      if (key && *key != threshold->key) return false;
      key = threshold->key;
    } else if (condition.depends() != kState) {
      return false;
    }
    for (const Space::Axis axis : axes_in(condition, axes)) {
      if (std::ranges::count(own, axis.slot, &Space::Axis::slot) > 0) return false;
    }
  }
  return key.has_value();
}

std::optional<std::vector<FactorGroup>> stretch_factors(Part& part, const Slice& slice,
                                                        const Branch& branch, const Bound& value,
                                                        std::span<const Space::Axis> axes,
                                                        std::span<const Index> rows,
                                                        AllowedPairs& allowed) {
  Stretch stretch(part, slice, value, rows, allowed);
  if (!stretch.find_ends(branch, axes)) return std::nullopt;
  return stretch.factors();
}

}  // namespace sepset::semantics

#include "compiler/lowering/totals.hpp"

#include <algorithm>
#include <map>

#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/sparsity.hpp"

namespace sepset::semantics {
namespace {

constexpr double kBlockEntries = 64;  // that are not worth a helper
// Gaps break runs. So a helper whose values have many, yet are not too thinly spread, takes them
// all.
constexpr std::size_t kFewGaps = 32;
constexpr double kThinnest = 16;

// Joins the items from `begin` to `end` in the given shape.
template <class Leaf, class Join>
auto join_all(std::size_t begin, std::size_t end, TotalShape shape, const Leaf& leaf,
              const Join& join) -> decltype(leaf(begin)) {
  if (shape == TotalShape::tree && end - begin > 1) {
    const std::size_t middle = begin + (end - begin + 1) / 2;
    auto left = join_all(begin, middle, shape, leaf, join);
    return join(std::move(left), join_all(middle, end, shape, leaf, join));
  }
  auto total = leaf(begin);
  for (std::size_t k = begin + 1; k < end; ++k) total = join(std::move(total), leaf(k));
  return total;
}

// The values first, first + 1, ...
struct Streak {
  Whole first;
  Whole length;

  [[nodiscard]] Whole end() const { return first + length; }
};
using Streaks = std::vector<Streak>;

Streaks streaks_of(std::span<const Whole> values) {
  Streaks all;
  for (const Whole value : values) {
    if (all.empty() || all.back().end() != value) all.push_back({value, 0});
    ++all.back().length;
  }
  return all;
}

// Ascending, and apart.
Streaks union_of(Streaks some) {
  std::ranges::sort(some, {}, &Streak::first);
  Streaks all;
  for (const Streak& next : some) {
    if (all.empty() || all.back().end() < next.first) all.push_back(next);
    all.back().length = std::max(all.back().length, next.end() - all.back().first);
  }
  return all;
}

Whole count_of(const Streaks& streaks) {
  Whole count = 0;
  for (const Streak& streak : streaks) count += streak.length;
  return count;
}

// The states of a helper with ascending values.
class StateIndex {
 public:
  explicit StateIndex(const Streaks& values) : values_(values) {
    for (const Streak& streak : values) starts_.push_back(starts_.back() + streak.length);
  }
  [[nodiscard]] State size() const { return static_cast<State>(starts_.back()); }
  [[nodiscard]] State operator[](Whole value) const {
    const auto at = std::ranges::upper_bound(values_, value, {}, &Streak::first) - 1;
    return static_cast<State>(starts_[at - values_.begin()] + value - at->first);
  }

 private:
  const Streaks& values_;
  std::vector<Whole> starts_{0};
};

struct PartialTotal {
  std::vector<Space::Axis> axes;
  Streaks values;  // entry by entry

  [[nodiscard]] double entries() const { return static_cast<double>(count_of(values)); }
  [[nodiscard]] std::vector<Whole> listed() const {
    std::vector<Whole> all;
    for (const Streak& streak : values) {
      for (Whole value = streak.first; value < streak.end(); ++value) all.push_back(value);
    }
    return all;
  }
};

// Moves on to the next entry, the last axis fastest.
void next_states(std::span<State> states, std::span<const Space::Axis> axes) {
  for (std::size_t c = axes.size(); c-- > 0; states[c] = 0) {
    if (++states[c] < axes[c].size) break;
  }
}

class TotalLinker {
 public:
  TotalLinker(const Joining& joining, Links& links) : joining_(joining), links_(links) {}

  PartialTotal join(PartialTotal a, PartialTotal b) {
    if (std::optional<PartialTotal> both = as_one_block(a, b)) return std::move(*both);
    const bool large = !stays_dense(a.entries() * b.entries());
    if (a.axes.size() > 1 || (large && repeats(a))) a = as_helper(a);
    if (large && repeats(b)) b = as_helper(b);
    if (std::optional<PartialTotal> both = as_one_block(a, b)) return std::move(*both);
    return b.axes.size() == 1 && b.entries() > a.entries() ? link(b, a) : link(a, b);
  }

  PartialTotal as_helper(const PartialTotal& block) {
    Streaks values = union_of(block.values);
    const StateIndex index(values);
    Buffer<double> states;
    for (const Whole value : block.listed()) states.push_back(index[value]);
    return {{links_.add_determined(block.axes, index.size(), std::move(states))}, values};
  }

 private:
  // States of the long parent, along which the total rises by 1 or stays.
  struct Piece {
    State state;
    Streak totals;
    bool rises;
  };
  struct Made {
    Tables tables;
    Streaks values;
  };

  static bool repeats(const PartialTotal& block) {
    return block.entries() >= 2 * static_cast<double>(count_of(union_of(block.values)));
  }

  // Without a helper, if their table is small or no larger than one of theirs.
  [[nodiscard]] std::optional<PartialTotal> as_one_block(const PartialTotal& a,
                                                         const PartialTotal& b) const {
    std::vector<Space::Axis> axes = a.axes;
    std::vector<std::size_t> places;  // of b's axes
    double entries = a.entries();
    for (const Space::Axis& axis : b.axes) {
      places.push_back(std::ranges::find(axes, axis.slot, &Space::Axis::slot) - axes.begin());
      if (places.back() < axes.size()) continue;
      axes.push_back(axis);
      entries *= axis.size;
    }
    if (entries > std::max({kBlockEntries, a.entries(), b.entries()})) return std::nullopt;
    const std::vector<Whole> left = a.listed();
    const std::vector<Whole> right = b.listed();
    std::vector<Whole> values(static_cast<std::size_t>(entries));
    const std::size_t repeated = values.size() / left.size();
    std::vector<State> states(axes.size());
    for (std::size_t entry = 0; entry < values.size(); ++entry, next_states(states, axes)) {
      std::size_t at = 0;
      for (const std::size_t c : places) at = at * axes[c].size + states[c];
      values[entry] = joining_(left[entry / repeated], right[at]);
    }
    return PartialTotal{std::move(axes), streaks_of(values)};
  }

  // Calls visit(piece) for the totals of `b` with each of the `values`.
  template <class Visit>
  void for_each_piece(const Streaks& values, Whole b, Visit visit) const {
    State state = 0;
    const auto take = [&](Whole first, Whole length, bool rises) {
      if (length > 0) visit(Piece{state, {first, length}, rises});
      state += static_cast<State>(length);
    };
    for (const auto [a, length] : values) {
      const Whole bend = joining_.largest       ? b - a
                         : joining_.modulus > 0 ? joining_.modulus - (a + b)
                                                : joining_.cap - (a + b);
      const Whole before = std::clamp<Whole>(bend, 0, length);
      take(joining_(a, b), before, !joining_.largest);
      take(joining_(a + before, b), length - before, joining_.largest || joining_.modulus > 0);
    }
  }

  [[nodiscard]] Made make_link(const PartialTotal& a, const PartialTotal& b) const {
    constexpr double kDoublesPerRun = 8;
    const std::vector<Whole> added = b.listed();
    links_.price(kDoublesPerRun * static_cast<double>(added.size() * a.values.size()));
    Streaks values;
    for (const Whole value : added) {
      for_each_piece(a.values, value, [&](const Piece& piece) {
        values.push_back({piece.totals.first, piece.rises ? piece.totals.length : 1});
      });
    }
    values = union_of(std::move(values));
    const Whole range = values.back().end() - values[0].first;
    if (values.size() > kFewGaps &&
        static_cast<double>(range) <= kThinnest * static_cast<double>(count_of(values)))
      values = {{values[0].first, range}};
    const StateIndex index(values);

    std::vector<State> shape{a.axes[0].size};
    for (const Space::Axis& axis : b.axes) shape.push_back(axis.size);
    shape.push_back(index.size());
    std::vector<Sparsity::Band> bands(2, {.steps = std::vector<State>(shape.size())});
    bands[0].steps[0] = bands[1].steps[0] = bands[1].steps.back() = 1;
    std::vector<State> start(shape.size());
    for (const Whole value : added) {
      for_each_piece(a.values, value, [&](const Piece& piece) {
        start[0] = piece.state;
        start.back() = index[piece.totals.first];
        bands[piece.rises ? 1 : 0].add_run(start, static_cast<State>(piece.totals.length), 1);
      });
      next_states(std::span(start).subspan(1), b.axes);
    }
    const Tables tables = Tables::sparse(
        Tables::Scale::weight, std::make_shared<const Sparsity>(std::move(shape), std::move(bands)),
        {0.0, 1.0});
    return {stays_dense(static_cast<double>(tables.size)) ? expanded(tables) : tables, values};
  }

  // `a` has one axis, which `b` lacks.
  PartialTotal link(const PartialTotal& a, const PartialTotal& b) {
    std::vector<Whole> key{std::ssize(a.values), std::ssize(b.values)};
    for (const PartialTotal* parent : {&a, &b}) {
      for (const auto [first, length] : parent->values) key.insert(key.end(), {first, length});
      for (const Space::Axis& axis : parent->axes) key.push_back(axis.size);
    }
    const auto [known, fresh] = made_.try_emplace(std::move(key));
    if (fresh) known->second = make_link(a, b);
    const auto& [tables, values] = known->second;
    std::vector<Space::Axis> parents = a.axes;
    parents.insert(parents.end(), b.axes.begin(), b.axes.end());
    return {{links_.add(std::move(parents), static_cast<State>(count_of(values)), tables)}, values};
  }

  const Joining& joining_;
  Links& links_;
  std::map<std::vector<Whole>, Made> made_;
};

}  // namespace

TotalCost price_total(std::span<const WholeTable> addends, const Joining& joining,
                      TotalShape shape) {
  struct Size {
    double values;
    Whole most;
  };
  TotalCost cost;
  const auto limited = [&](double values, Whole most) {
    most = joining.modulus > 0 ? std::min(most, joining.modulus - 1) : std::min(most, joining.cap);
    const auto range = static_cast<double>(most + 1);
    return Size{values > kFewGaps && range <= kThinnest * values ? range : std::min(values, range),
                most};
  };
  const auto leaf = [&](std::size_t k) {
    const std::vector<Whole>& values = addends[k].values;
    return limited(static_cast<double>(values.size()), std::ranges::max(values));
  };
  const auto join = [&](Size a, Size b) {
    const Size both =
        limited(a.values * b.values, joining.largest ? std::max(a.most, b.most) : a.most + b.most);
    cost.steps += a.values * b.values;
    cost.states += both.values;
    return both;
  };
  cost.values = join_all(0, addends.size(), shape, leaf, join).values;
  return cost;
}

WholeTable link_total(std::span<const WholeTable> addends, const Joining& joining, TotalShape shape,
                      Links& links) {
  TotalLinker linker(joining, links);
  const auto leaf = [&](std::size_t k) {
    links.context().throw_if_stopped();
    std::vector<Whole> values = addends[k].values;
    for (Whole& value : values) value = joining.cut(value);
    return PartialTotal{addends[k].axes, streaks_of(values)};
  };
  const auto join = [&](PartialTotal a, PartialTotal b) {
    return linker.join(std::move(a), std::move(b));
  };
  const std::size_t first = links.sizes().size();
  PartialTotal total = join_all(0, addends.size(), shape, leaf, join);
  const bool is_helper = total.axes.size() == 1 && total.axes[0].slot >= first &&
                         total.axes[0].slot + 1 == links.sizes().size();
  if (!is_helper) total = linker.as_helper(total);
  return {total.axes, total.listed()};
}

}  // namespace sepset::semantics

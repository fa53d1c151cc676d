#include "compiler/lowering/row_sums.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "compiler/limits.hpp"
#include "compiler/lowering/sufficient_statistics.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/formula/quick.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/random.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

constexpr double kLargestEnergy = std::numeric_limits<double>::max();

// The largest parts of a formula that depend on the row alone.
std::vector<Scalar> row_parts_of(Scalar formula) {
  std::vector<Scalar> parts;
  std::unordered_set<const Node*> seen;
  const auto note = [&](Scalar s) {
    if (s.depends() == kInstance && seen.insert(s.node).second) parts.push_back(s);
  };
  note(formula);
  for (const Node* node : Order(formula, kState).nodes) std::ranges::for_each(node->inputs(), note);
  return parts;
}

// Keeps the first of each group's equal rows. A row with a missing number is tried at once, since
// the error may otherwise come only after all the others.
WeighedRows distinct_rows(const Part& part, const Bound& bound, const Slice& slice,
                          const Lists& groups) {
  const std::span<const Index> rows = groups.items();
  Buffer<Index> group_of(rows.size());
  for (Index g = 0, i = 0; g < groups.size(); i += groups[g++].size())
    std::fill_n(group_of.begin() + i, groups[g].size(), g);
  RowClasses classes(0);
  classes.of = group_of;
  classes.count = groups.size();
  const auto refine = [&](std::span<const double> keys) {
    if (!keys.empty() && classes.count < rows.size()) classes.refine(keys);
  };
  Space space = bound.space.select(rows);
  space.axes.clear();
  std::size_t suspect = rows.size();
  for (const Scalar own : row_parts_of(bound.formula)) {
    const Numbers numbers = evaluate_all(own, space, part.builder.context());
    const auto nan = std::ranges::find_if(numbers.values, [](double x) { return std::isnan(x); });
    suspect = std::min<std::size_t>(suspect, nan - numbers.values.begin());
    refine(numbers.values);
    refine(numbers.rests);
  }
  if (suspect < rows.size())
    std::ignore = values_of_rows(part, bound, slice, std::array{rows[0], rows[suspect]});
  if (part.picks_child(slice)) {
    Buffer<double> states;
    for (const Index i : rows)
      states.push_back(part.builder.value_of(part.scope.back()[slice.row(i)]));
    refine(states);
  }
  WeighedRows distinct{.repeats = Buffer<double>(classes.count, 0.0), .group_count = groups.size()};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (distinct.repeats[classes.of[i]]++ > 0) continue;
    distinct.rows.push_back(rows[i]);
    distinct.groups.push_back(group_of[i]);
  }
  return distinct;
}

// -ln of a weight.
Scalar energy_of_weight(Arena& arena, Scalar weight) {
  if (weight.is(Op::sigmoid))
    return arena.make(Op::softplus, {arena.make(Op::negate, {weight.node->operands[0]})});
  return arena.make(Op::subtract, {0.0, arena.make(Op::log, {weight})});
}

// Only a logarithm or a jump makes an energy depend on what a double drops, and not if it is of a
// given number, or tests the range of a double.
bool doubles_suffice(Scalar energy) {
  const auto is_given = [](Scalar x) {
    while (x.is(Op::check)) x = x.node->operands[0];
    return x.constant() ? x.rest == 0 : x.is(Op::number) || x.is(Op::input) || x.is(Op::axis);
  };
  const auto is_extreme = [](Scalar x) {
    return x.is(kLargestEnergy) || x.is(-kLargestEnergy) ||
           x.is(std::numeric_limits<double>::min());
  };
  return std::ranges::all_of(Order(energy).nodes, [&](const Node* node) {
    const Op op = node->op;
    const bool delicate = op == Op::log || op == Op::modulo ||
                          (op >= Op::floor && op <= Op::round) ||
                          (op >= Op::equal && op <= Op::less_equal);
    return !delicate || std::ranges::all_of(node->operands, is_given) ||
           std::ranges::any_of(node->operands, is_extreme);
  });
}

// Evaluates every row. Chunks of rows are summed side by side, and then added in order with their
// rounding errors kept, so neither the threads nor the number of rows matter.
class RowAdder {
 public:
  RowAdder(const Part& part, const Bound& bound, const Slice& slice, Scalar energy,
           const WeighedRows& rows, std::size_t size)
      : part_(part),
        bound_(bound),
        slice_(slice),
        rows_(rows),
        size_(size),
        evaluator_(energy, bound.space, Need::rough),
        serial_(part.builder.context()) {
    serial_.threads = 1;
    if (size <= kWave / kFewRows && doubles_suffice(energy)) filler_.emplace(energy, bound.space);
  }

  Buffer<double> run() && {
    require_time();
    totals_.assign(rows_.group_count * size_, 0.0);
    lost_.assign(size_, 0.0);
    for (std::size_t next = 0; next < rows_.rows.size();) {
      std::vector<Chunk> wave;
      for (std::size_t held = 0; next < rows_.rows.size() && (wave.size() < 2 || held < kWave);) {
        wave.push_back(chunk_from(next));
        next = wave.back().end;
        held += std::max(groups_in(wave.back()) * size_, kWave / 256);
      }
      parallel_for(part_.builder.context(), wave.size(), 1,
                   [&](std::size_t k, std::size_t) { sum(wave[k]); });
      for (const Chunk& chunk : wave) add(chunk);
    }
    close_group();
    return std::move(totals_);
  }

 private:
  static constexpr std::size_t kWave = 1U << 20;  // numbers in the sums of chunks at one time

  static constexpr std::size_t kFewRows = 8;

  struct Chunk {
    std::size_t begin;
    std::size_t end;
    Buffer<double> sums;  // a table for each of its groups
  };

  void require_time() const {
    Space space = bound_.space;
    space.count = rows_.rows.size();
    const double operations = evaluator_.operations(space);
    if (operations <= limits::kEvaluations) return;
    const Location place = locate(part_.term.span);
    throw NoAnswer(NoAnswer::Reason::too_large,
                   fmt::format("the term at {}:{}:{} takes {} operations for {} different rows of "
                               "{} entries, past the limit of {}",
                               place.file, place.line, place.column, format_count(operations),
                               format_count(space.count), format_count(space.entries()),
                               format_count(limits::kEvaluations)));
  }

  [[nodiscard]] std::size_t groups_in(const Chunk& chunk) const {
    return rows_.groups[chunk.end - 1] - rows_.groups[chunk.begin] + 1;
  }

  [[nodiscard]] Chunk chunk_from(std::size_t begin) const {
    const std::size_t most = std::clamp<std::size_t>(rows_.rows.size() / 16, kFewRows, 256);
    Chunk chunk{begin, std::min(begin + most, rows_.rows.size())};
    while (chunk.end > begin + 1 && groups_in(chunk) > 1 + kWave / size_) --chunk.end;
    return chunk;
  }

  void sum(Chunk& chunk) const {
    serial_.throw_if_stopped();
    chunk.sums.assign(groups_in(chunk) * size_, 0.0);
    const auto take = [&](std::size_t point, std::span<const double> energies) {
      for (std::size_t r = chunk.begin + point / size_, entry = point % size_; !energies.empty();
           ++r, entry = 0) {
        const std::size_t count = std::min(energies.size(), size_ - entry);
        double* out = &chunk.sums[(rows_.groups[r] - rows_.groups[chunk.begin]) * size_ + entry];
        const double repeats = rows_.repeats[r];
        for (std::size_t k = 0; k < count; ++k) out[k] += repeats * energies[k];
        energies = energies.subspan(count);
      }
    };
    const auto rows = std::span(rows_.rows).subspan(chunk.begin, chunk.end - chunk.begin);
    if (filler_ && !part_.picks_child(slice_)) {
      const std::size_t step = std::min(rows.size(), kFewRows + (1U << 15) / size_);
      Buffer<double> energies(step * size_);
      for (std::size_t r = 0; r < rows.size(); r += step) {
        const auto some = rows.subspan(r, std::min(step, rows.size() - r));
        const std::span<double> own(energies.data(), some.size() * size_);
        const bool sound = filler_->run(bound_.space.select(some), own.data(), serial_);
        if (!sound ||
            !formula::lanes_within(own.data(), own.size(), -kLargestEnergy, kLargestEnergy))
          break;
        take(r * size_, own);
        if (r + some.size() == rows.size()) return;
      }
      std::ranges::fill(chunk.sums, 0.0);
    }
    if (!part_.picks_child(slice_)) {
      evaluator_.run(bound_.space.select(rows), serial_, [&](const Run& run) {
        if (!formula::lanes_within(run.values.data(), run.values.size(), -kLargestEnergy,
                                   kInfinity)) {
          const std::size_t first = run.point / size_;
          const std::size_t last = (run.point + run.values.size() - 1) / size_;
          std::ignore =
              values_of_rows(part_, bound_, slice_, rows.subspan(first, last - first + 1));
        }
        take(run.point, run.values);
      });
      return;
    }
    const auto step = static_cast<std::size_t>(1 + kWave / bound_.space.entries());
    for (std::size_t r = 0; r < rows.size(); r += step) {
      const auto some = rows.subspan(r, std::min(step, rows.size() - r));
      take(r * size_, values_of_rows(part_, bound_, slice_, some).values);
    }
  }

  void add(const Chunk& chunk) {
    for (std::size_t g = 0; g < groups_in(chunk); ++g) {
      if (const std::size_t group = rows_.groups[chunk.begin] + g; group != open_) {
        close_group();
        open_ = group;
      }
      double* total = &totals_[open_ * size_];
      for (std::size_t k = 0; k < size_; ++k) {
        const double addend = chunk.sums[g * size_ + k];
        const double sum = total[k] + addend;
        const double taken = sum - total[k];
        lost_[k] += (total[k] - (sum - taken)) + (addend - taken);
        total[k] = sum;
      }
    }
  }

  void close_group() {
    double* total = &totals_[open_ * size_];
    for (std::size_t k = 0; k < size_; ++k) {
      if (std::isfinite(total[k])) total[k] += lost_[k];
      lost_[k] = 0;
    }
  }

  const Part& part_;
  const Bound& bound_;
  const Slice& slice_;
  const WeighedRows& rows_;
  std::size_t size_;
  formula::Evaluator evaluator_;
  std::optional<formula::Filler> filler_;  // several times quicker, where it will do
  Context serial_;
  Buffer<double> totals_;
  Buffer<double> lost_;  // to rounding, in the open group
  std::size_t open_ = 0;
};

}  // namespace

void RowClasses::refine(std::span<const double> keys) {
  const std::size_t mask = std::bit_ceil(2 * of.size()) - 1;
  Buffer<Index> firsts(mask + 1, kNone);
  Buffer<Index> finer(of.size());
  const auto bits = [&](Index i) { return std::bit_cast<std::uint64_t>(keys[i]); };
  count = 0;
  for (Index i = 0; i < of.size(); ++i) {
    std::size_t at = mix_bits(mix_bits(bits(i)) + of[i]) & mask;
    while (firsts[at] != kNone && (of[firsts[at]] != of[i] || bits(firsts[at]) != bits(i)))
      at = (at + 1) & mask;
    if (firsts[at] == kNone) firsts[at] = i;
    finer[i] = firsts[at] == i ? count++ : finer[firsts[at]];
  }
  of = std::move(finer);
}

std::vector<Space::Axis> axes_in(Scalar formula, std::span<const Space::Axis> axes) {
  std::vector<Space::Axis> found;
  for (const Node* leaf : leaves_of(formula, Op::axis))
    found.push_back(*std::ranges::lower_bound(axes, leaf->slot, {}, &Space::Axis::slot));
  std::ranges::sort(found, {}, &Space::Axis::slot);
  return found;
}

void project_entries(std::span<const Space::Axis> axes, std::span<const Space::Axis> some,
                     std::size_t begin, std::span<Index> places) {
  std::vector<Index> strides(axes.size(), 0);
  Index stride = 1;
  for (std::size_t k = some.size(); k-- > 0; stride *= some[k].size)
    strides[std::ranges::find(axes, some[k].slot, &Space::Axis::slot) - axes.begin()] = stride;
  std::vector<State> states(axes.size());
  Index place = 0;
  for (std::size_t k = axes.size(); k-- > 0; begin /= axes[k].size) {
    states[k] = static_cast<State>(begin % axes[k].size);
    place += states[k] * strides[k];
  }
  for (Index& out : places) {
    out = place;
    for (std::size_t k = axes.size(); k-- > 0;) {
      place += strides[k];
      if (++states[k] < axes[k].size) break;
      place -= std::exchange(states[k], 0) * strides[k];
    }
  }
}

Entries values_of_rows(const Part& part, const Bound& bound, const Slice& slice,
                       std::span<const Index> rows) {
  Slice some{rows.size(), {}, slice.folded, slice.blanks};
  for (const Index i : rows) some.rows.push_back(static_cast<Index>(slice.row(i)));
  try {
    return part.values({bound.formula, bound.space.select(rows)}, some);
  } catch (Error& error) {
    error.instance = rows[error.instance];
    throw;
  }
}

void confirm_fault(Part& part, const Bound& whole, Scalar piece, const Slice& slice,
                   std::size_t row) {
  Space space{slice.count, whole.space.inputs, axes_in(piece, whole.space.axes)};
  const auto has_axis = [&](std::uint32_t slot) {
    return std::ranges::count(space.axes, slot, &Space::Axis::slot) > 0;
  };
  if (const Space::Axis last = whole.space.axes.back();
      last.slot == part.child && !has_axis(last.slot))
    space.axes.push_back(last);
  if (space.entries() > limits::kTableEntries) return;
  const Scalar formula =
      part.arena.rewrite(whole.formula, [&](const Node& node, std::span<const Scalar> in) {
        return node.op == Op::axis && !has_axis(node.slot) ? 0.0 : part.arena.remake(node, in);
      });
  std::ignore = values_of_rows(part, {formula, space}, slice, std::array{static_cast<Index>(row)});
}

Buffer<double> sum_rows(Part& part, const Bound& bound, const Slice& slice, const Lists& groups) {
  part.require_table(bound.space);
  const bool picks = part.picks_child(slice);
  const auto size =
      static_cast<std::size_t>(bound.space.entries()) / (picks ? part.sizes.back() : 1);
  const Context& context = part.builder.context();
  constexpr double kBytesPerRow = 64;
  context.require_memory(kBytesPerRow * static_cast<double>(groups.total()) +
                             (groups.size() + 3.0) * static_cast<double>(size) * sizeof(double),
                         "building the model's tables");
  const WeighedRows rows = distinct_rows(part, bound, slice, groups);
  const Scalar energy = part.scale() == Tables::Scale::weight
                            ? energy_of_weight(part.arena, bound.formula)
                            : bound.formula;
  std::optional<Buffer<double>> sums;
  if (!picks) sums = sum_by_statistics(part.arena, {energy, bound.space}, rows, context);
  if (!sums) sums = RowAdder(part, bound, slice, energy, rows, size).run();
  if (!std::ranges::all_of(*sums, [](double sum) { return sum > -kInfinity; }))
    fail(part.term.span, "the energies of this term add up to more than a number can hold");
  return std::move(*sums);
}

}  // namespace sepset::semantics

#include "runtime/learning/likelihood/tree_kernel.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/learning/likelihood/tree_kernel.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::learning::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;
using Vector = hn::Vec<Tag>;

// Weights and messages are raised to a floor, so Z can only come out too large. While no sum is
// below kSafe and no P(x | all) / m(x) above its inverse, the excess is kFloor / kSafe^2 at most.
constexpr double kFloor = 1e-100;
constexpr double kFloorEnergy = 230.2585;
constexpr double kSafe = 1e-40;
constexpr std::size_t kLanes = hn::MaxLanes(Tag());
constexpr std::size_t kShortRow = 3;  // not worth a vector

HWY_INLINE Vector all(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(const double* at) { return hn::LoadU(Tag(), at); }
HWY_INLINE void store(Vector value, double* at) { hn::StoreU(value, Tag(), at); }
HWY_INLINE auto first(std::size_t count) { return hn::FirstN(Tag(), std::min(count, kLanes)); }
HWY_INLINE double sum_of(Vector value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

HWY_INLINE Vector weight_of(Vector energy) {
  const Vector weight = hn::Exp(Tag(), hn::Neg(hn::Min(energy, all(kFloorEnergy))));
  return hn::IfThenElseZero(hn::Lt(energy, all(kInfinity)), weight);
}

// The sums of part(from) to part(from + kCount - 1), each in kLanes / kCount neighbouring lanes.
template <std::size_t kCount, class Part>
HWY_INLINE Vector sums_of(std::size_t from, const Part& part) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const Vector low = sums_of<kCount / 2>(from, part);
    const Vector high = sums_of<kCount / 2>(from + kCount / 2, part);
    return hn::Add(hn::ConcatEven(Tag(), high, low), hn::ConcatOdd(Tag(), high, low));
  }
#endif
  return part(from);
}

// One side of an edge's table: its stride, and a vector over its states that is 0 past them.
struct Side {
  std::size_t size;
  std::size_t stride;
  const double* values;
};

// `kVectors` is how many every node's states fill, or 0 if that varies.
template <std::size_t kVectors>
class Sweeps {
 public:
  Sweeps(const Tree& tree, const Offset* offsets, TableMemory memory, double* scratch)
      : tree_(tree), offsets_(offsets), memory_(memory), scratch_(scratch) {}

  // ln Z, or NaN.
  HWY_INLINE double forward() {
    for (const Tree::Node& node : tree_.nodes) {
      if (!believe(node) || (node.parent != kNone && !send(node))) return std::nan("");
    }
    return log_z_ + std::log(product_);
  }

  // Whether backward() may meet a ratio that is not safe.
  [[nodiscard]] HWY_INLINE bool in_doubt() const {
    return !hn::AllFalse(Tag(), hn::Lt(least_message_, all(kSafe)));
  }

  // Turns the beliefs into marginals. Returns whether all ratios were safe.
  HWY_INLINE bool backward(double weight) {
    Vector largest = all(0);
    for (std::size_t n = tree_.nodes.size(); n-- > 0;) {
      const Tree::Node& node = tree_.nodes[n];
      if (node.parent != kNone) {
        const Tree::Node& parent = tree_.nodes[node.parent];
        double* const ratio = inverse_message_of(node);
        for (std::size_t j = 0; j < span_of(parent.states); j += kLanes) {
          const Vector value = hn::Mul(load(belief_of(parent) + j), load(ratio + j));
          largest = hn::Max(largest, value);
          store(value, ratio + j);
        }
        const Side own = side_of(node);
        const Side other{static_cast<std::size_t>(parent.states), node.parent_stride, ratio};
        count_edge(offsets_[node.edge], own.stride == 1 ? other : own,
                   own.stride == 1 ? own : other, weight);
        for (std::size_t k = 0; k < span_of(node.states); k += kLanes) {
          const Vector rest = sum_over(offsets_[node.edge], other, own, k);
          store(hn::Mul(load(own.values + k), rest), belief_of(node) + k);
        }
      }
      count_unaries(node, weight);
    }
    return hn::AllTrue(Tag(), hn::Lt(largest, all(1 / kSafe)));
  }

 private:
  static std::size_t span_of(std::size_t states) {
    return kVectors > 0 ? kVectors * kLanes : states;
  }
  [[nodiscard]] double* belief_of(const Tree::Node& node) const { return scratch_ + node.belief; }
  [[nodiscard]] double* inverse_message_of(const Tree::Node& node) const {
    return belief_of(node) + Tree::padded(node.states);
  }
  [[nodiscard]] Side side_of(const Tree::Node& node) const {
    return {static_cast<std::size_t>(node.states), node.stride, belief_of(node)};
  }
  [[nodiscard]] std::span<const Tree::Unary> unaries_of(const Tree::Node& node) const {
    return {tree_.unaries.data() + node.first_unary, node.unaries};
  }

  // Divides a node's numbers by their sum, and raises them by `floor`.
  HWY_INLINE bool rescale(const Tree::Node& node, double sum, double floor) {
    for (std::size_t k = 0; k < span_of(node.states); k += kLanes) {
      store(hn::MulAdd(load(belief_of(node) + k), all(1 / sum), all(floor)), belief_of(node) + k);
    }
    product_ *= sum;
    if (product_ < 1e-200 || product_ > 1e200) log_z_ += std::log(std::exchange(product_, 1));
    return sum >= kSafe;
  }

  // The sum of the unary energies from state k on; infinite past the last state.
  [[nodiscard]] HWY_INLINE Vector energies_of(const Tree::Node& node, std::size_t k) const {
    const auto inside = first(node.states - k);
    Vector total = all(0);
    for (const Tree::Unary unary : unaries_of(node)) {
      const double* const table = memory_.energies + offsets_[unary.factor] + k * unary.stride;
      if (unary.stride == 1) {
        total = hn::Add(total, load(table));
        continue;
      }
      const Vector steps =
          hn::IfThenElseZero(inside, hn::Mul(hn::Iota(Tag(), 0), all(unary.stride)));
      const auto places = hn::ConvertTo(hn::RebindToSigned<Tag>(), steps);
      total = hn::Add(total, hn::GatherIndex(Tag(), table, places));
    }
    return hn::IfThenElse(inside, total, all(kInfinity));
  }

  // Leaves the belief 0 past the last state. A root's sums to 1; any other's is rescaled only now
  // and then, so that the next node need not wait for a division.
  HWY_INLINE bool believe(const Tree::Node& node) {
    constexpr double kDrift = 1e8;
    double* const belief = belief_of(node);
    double* const energies = scratch_ + tree_.scratch;
    Vector least = all(kInfinity);
    for (std::size_t k = 0; k < span_of(node.states); k += kLanes) {
      const Vector energy = energies_of(node, k);
      least = hn::Min(least, energy);
      store(energy, energies + k);
    }
    least = hn::MinOfLanes(Tag(), least);
    if (hn::GetLane(least) == kInfinity) return false;
    log_z_ -= hn::GetLane(least);
    Vector total = all(0);
    for (std::size_t k = 0; k < span_of(node.states); k += kLanes) {
      Vector value = weight_of(hn::Sub(load(energies + k), least));
      if (!node.is_leaf) value = hn::Mul(value, load(belief + k));
      total = hn::Add(total, value);
      store(value, belief + k);
    }
    const double sum = sum_of(total);
    return (node.parent != kNone && sum > 1 / kDrift && sum < kDrift) || rescale(node, sum, 0);
  }

  // For the states of `kept` from j on: the sum over the other side of its values times the table.
  [[nodiscard]] HWY_INLINE Vector sum_over(Offset offset, Side summed, Side kept,
                                           std::size_t j) const {
    const double* const table = memory_.weights + offset + j * kept.stride;
    const std::size_t left = kept.size - j;
    Vector total = all(0);
    if (kept.stride == 1) {
      Vector odd = all(0);  // halves the chain of additions
      const double* row = table;
      std::size_t k = 0;
      for (; k + 1 < summed.size; k += 2, row += 2 * summed.stride) {
        total = hn::MulAdd(all(summed.values[k]), load(row), total);
        odd = hn::MulAdd(all(summed.values[k + 1]), load(row + summed.stride), odd);
      }
      if (k < summed.size) odd = hn::MulAdd(all(summed.values[k]), load(row), odd);
      return hn::IfThenElseZero(first(left), hn::Add(total, odd));
    }
    if (summed.stride == 1 && summed.size > kShortRow) {
      return sums_of<kLanes>(0, [&](std::size_t i) HWY_ATTR {
        Vector part = all(0);
        for (std::size_t k = 0; k < span_of(summed.size) && i < left; k += kLanes) {
          const Vector row =
              hn::IfThenElseZero(first(summed.size - k), load(table + i * kept.stride + k));
          part = hn::MulAdd(load(summed.values + k), row, part);
        }
        return part;
      });
    }
    for (std::size_t i = std::min(left, kLanes); i-- > 0;) {
      double sum = 0;
      for (std::size_t k = 0; k < summed.size; ++k) {
        sum += summed.values[k] * table[i * kept.stride + k * summed.stride];
      }
      total = hn::IfThenElse(first(i + 1), all(sum), total);
    }
    return total;
  }

  HWY_INLINE bool send(const Tree::Node& node) {
    const Tree::Node& parent = tree_.nodes[node.parent];
    const Side kept{static_cast<std::size_t>(parent.states), node.parent_stride, nullptr};
    double* const product = belief_of(parent);
    log_z_ -= memory_.shifts[offsets_[node.edge]];
    Vector total = all(0);
    for (std::size_t j = 0; j < span_of(kept.size); j += kLanes) {
      const auto inside = first(kept.size - j);
      Vector value = hn::Add(sum_over(offsets_[node.edge], side_of(node), kept, j), all(kFloor));
      least_message_ = hn::Min(least_message_, hn::IfThenElse(inside, value, all(1)));
      store(hn::Div(all(1), value), inverse_message_of(node) + j);
      if (!node.is_first_child) value = hn::Mul(value, load(product + j));
      total = hn::Add(total, hn::IfThenElseZero(inside, value));
      store(value, product + j);
    }
    return node.is_first_child || rescale(parent, sum_of(total), kFloor);
  }

  // Down the rows, because a row's last vector may overlap the next row's first.
  HWY_INLINE void count_edge(Offset offset, Side rows, Side columns, double weight) {
    const double* const table = memory_.weights + offset;
    double* const counts = memory_.counts + offset;
    if (columns.stride != 1 || columns.size <= kShortRow) {
      for (std::size_t r = 0; r < rows.size; ++r) {
        for (std::size_t c = 0, at = r * rows.stride; c < columns.size; ++c, at += columns.stride) {
          counts[at] += weight * rows.values[r] * columns.values[c] * table[at];
        }
      }
      return;
    }
    for (std::size_t c = 0; c < span_of(columns.size); c += kLanes) {
      const auto inside = first(columns.size - c);
      const Vector scaled = hn::Mul(load(columns.values + c), all(weight));
      for (std::size_t r = 0, at = c; r < rows.size; ++r, at += rows.stride) {
        const Vector entries = hn::IfThenElseZero(inside, load(table + at));
        store(hn::MulAdd(hn::Mul(scaled, all(rows.values[r])), entries, load(counts + at)),
              counts + at);
      }
    }
  }

  HWY_INLINE void count_unaries(const Tree::Node& node, double weight) {
    const double* const marginal = belief_of(node);
    const std::size_t size = node.states;
    for (const Tree::Unary unary : unaries_of(node)) {
      double* const counts = memory_.counts + offsets_[unary.factor];
      std::size_t k = 0;
      for (; unary.stride == 1 && k + kLanes <= size; k += kLanes) {
        store(hn::MulAdd(load(marginal + k), all(weight), load(counts + k)), counts + k);
      }
      for (; k < size; ++k) counts[k * unary.stride] += weight * marginal[k];
    }
  }

  const Tree& tree_;
  const Offset* offsets_;
  TableMemory memory_;
  double* scratch_;
  double log_z_ = 0;
  double product_ = 1;
  Vector least_message_ = all(1);
};

template <std::size_t kVectors>
double sweep(const Tree& tree, const Offset* offsets, double weight, TableMemory memory,
             double* scratch) {
  // In doubt, the first round counts nothing.
  for (bool tried = false;; tried = true) {
    Sweeps<kVectors> sweeps(tree, offsets, memory, scratch);
    const double log_z = sweeps.forward();
    if (std::isnan(log_z)) return log_z;
    const bool trial = !tried && sweeps.in_doubt();
    const bool safe = sweeps.backward(trial ? 0 : weight);
    if (!trial) return log_z;
    if (!safe) return std::nan("");
  }
}

}  // namespace

double tree_kernel(const Tree& tree, const Offset* offsets, double weight, TableMemory memory,
                   double* scratch) {
  const auto vectors = [](State states) { return (states + kLanes - 1) / kLanes; };
  const std::size_t each =
      vectors(tree.least_states) == vectors(tree.most_states) ? vectors(tree.most_states) : 0;
  return (each == 1   ? sweep<1>
          : each == 2 ? sweep<2>
                      : sweep<0>)(tree, offsets, weight, memory, scratch);
}

void weights_kernel(TableMemory memory, std::size_t count) {
  const std::size_t lanes = hn::Lanes(Tag());
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto inside = hn::FirstN(Tag(), std::min(lanes, count - i));
    const Vector energy = hn::Sub(load(memory.energies + i), load(memory.shifts + i));
    const Vector value = weight_of(hn::IfThenElseZero(inside, energy));
    store(hn::IfThenElse(inside, value, load(memory.weights + i)), memory.weights + i);
  }
}

}  // namespace sepset::learning::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::learning {

HWY_EXPORT(tree_kernel);
HWY_EXPORT(weights_kernel);

double expect_on_tree(const Tree& tree, const Offset* offsets, double weight, TableMemory memory,
                      double* scratch) {
  return HWY_DYNAMIC_DISPATCH(tree_kernel)(tree, offsets, weight, memory, scratch);
}

void fill_weights(TableMemory memory, std::size_t tables, std::size_t size) {
  for (std::size_t at = 0; at < tables * size; at += size) {
    const double least = *std::min_element(memory.energies + at, memory.energies + at + size);
    std::fill_n(memory.shifts + at, size, least == kInfinity ? 0 : least);
  }
  HWY_DYNAMIC_DISPATCH(weights_kernel)(memory, tables * size);
}

}  // namespace sepset::learning
#endif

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
constexpr std::size_t kShortRow = 3;  // not worth a vector

HWY_INLINE Vector all(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(const double* at) { return hn::LoadU(Tag(), at); }
HWY_INLINE void store(Vector value, double* at) { hn::StoreU(value, Tag(), at); }
HWY_INLINE Vector load_some(const double* at, std::size_t count) {
  return hn::IfThenElseZero(hn::FirstN(Tag(), std::min(count, hn::Lanes(Tag()))), load(at));
}
HWY_INLINE double sum_of(Vector value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

// `padded` has zeros up to a whole vector.
HWY_INLINE double dot(const double* padded, const double* row, std::size_t count) {
  Vector total = all(0);
  for (std::size_t k = 0; k < count; k += hn::Lanes(Tag())) {
    total = hn::MulAdd(load(padded + k), load_some(row + k, count - k), total);
  }
  return sum_of(total);
}

HWY_INLINE Vector weight_of(Vector energy) {
  const Vector weight = hn::Exp(Tag(), hn::Neg(hn::Min(energy, all(kFloorEnergy))));
  return hn::IfThenElseZero(hn::Lt(energy, all(kInfinity)), weight);
}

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
    return tree_.nodes.size() > 1 && !hn::AllFalse(Tag(), hn::Lt(least_message_, all(kSafe)));
  }

  // Turns the beliefs into marginals. Returns whether all ratios were safe.
  HWY_INLINE bool backward(double weight) {
    Vector largest = all(0);
    for (std::size_t n = tree_.nodes.size(); n-- > 0;) {
      const Tree::Node& node = tree_.nodes[n];
      if (node.parent != kNone) {
        const Tree::Node& parent = tree_.nodes[node.parent];
        double* const ratio = message_of(node);
        for (std::size_t k = 0; k < size_of(parent); k += kLanes) {
          const Vector value = hn::Div(load(belief_of(parent) + k), load(ratio + k));
          largest = hn::Max(largest, value);
          store(value, ratio + k);
        }
        count_edge(node, size_of(parent), weight);
      }
      count_unaries(node, weight);
    }
    return hn::AllTrue(Tag(), hn::Lt(largest, all(1 / kSafe)));
  }

 private:
  static constexpr std::size_t kLanes = hn::MaxLanes(Tag());

  static std::size_t size_of(const Tree::Node& node) { return node.states; }
  [[nodiscard]] double* belief_of(const Tree::Node& node) const { return scratch_ + node.belief; }
  [[nodiscard]] double* message_of(const Tree::Node& node) const {
    return belief_of(node) + Tree::padded(node.states);
  }
  [[nodiscard]] std::span<const Tree::Unary> unaries_of(const Tree::Node& node) const {
    return {tree_.unaries.data() + node.first_unary, node.unaries};
  }

  HWY_INLINE bool scale_by(double sum) {
    product_ *= sum;
    if (product_ < 1e-200 || product_ > 1e200) log_z_ += std::log(std::exchange(product_, 1));
    return sum >= kSafe;
  }

  // The sum of the unary energies from state k on; infinite past the last state.
  [[nodiscard]] HWY_INLINE Vector energies_of(const Tree::Node& node, std::size_t k) const {
    const std::size_t count = std::min(kLanes, size_of(node) - k);
    const auto inside = hn::FirstN(Tag(), count);
    const hn::RebindToSigned<Tag> indices;
    const auto states = hn::IfThenElseZero(hn::RebindMask(indices, inside), hn::Iota(indices, 0));
    Vector total = all(0);
    for (const Tree::Unary unary : unaries_of(node)) {
      const double* const table = memory_.energies + offsets_[unary.factor] + k * unary.stride;
      if (unary.stride == 1) {
        total = hn::Add(total, load(table));
        continue;
      }
      const Vector steps = hn::Mul(hn::ConvertTo(Tag(), states), all(unary.stride));
      total = hn::Add(total, hn::GatherIndex(Tag(), table, hn::ConvertTo(indices, steps)));
    }
    return hn::IfThenElse(inside, total, all(kInfinity));
  }

  // Leaves the belief summing to 1, and 0 past the last state.
  HWY_INLINE bool believe(const Tree::Node& node) {
    double* const belief = belief_of(node);
    double* const energies = scratch_ + tree_.scratch;
    Vector least = all(kInfinity);
    for (std::size_t k = 0; k < size_of(node); k += kLanes) {
      const Vector energy = energies_of(node, k);
      least = hn::Min(least, energy);
      store(energy, energies + k);
    }
    least = hn::MinOfLanes(Tag(), least);
    if (hn::GetLane(least) == kInfinity) return false;
    log_z_ -= hn::GetLane(least);
    Vector total = all(0);
    for (std::size_t k = 0; k < size_of(node); k += kLanes) {
      Vector value = weight_of(hn::Sub(load(energies + k), least));
      if (!node.is_leaf) value = hn::Mul(value, load(belief + k));
      total = hn::Add(total, value);
      store(value, belief + k);
    }
    const double sum = sum_of(total);
    const Vector inverse = all(1 / sum);
    for (std::size_t k = 0; k < size_of(node); k += kLanes) {
      store(hn::Mul(load(belief + k), inverse), belief + k);
    }
    return scale_by(sum);
  }

  // The message, without its floor, from the parent's state j on.
  [[nodiscard]] HWY_INLINE Vector sum_over(const Tree::Node& node, std::size_t j,
                                           std::size_t count) const {
    const double* const belief = belief_of(node);
    const double* const table = memory_.weights + offsets_[node.edge] + j * node.parent_stride;
    Vector total = all(0);
    if (node.parent_stride == 1) {
      Vector odd = all(0);  // halves the chain of additions
      std::size_t k = 0;
      for (; k + 1 < size_of(node); k += 2) {
        total = hn::MulAdd(all(belief[k]), load(table + k * node.stride), total);
        odd = hn::MulAdd(all(belief[k + 1]), load(table + (k + 1) * node.stride), odd);
      }
      if (k < size_of(node)) odd = hn::MulAdd(all(belief[k]), load(table + k * node.stride), odd);
      return hn::Add(total, odd);
    }
    for (std::size_t i = 0; i < count; ++i) {
      const double* const row = table + i * node.parent_stride;
      double sum = 0;
      if (node.stride == 1 && size_of(node) > kShortRow) {
        sum = dot(belief, row, size_of(node));
      } else {
        for (std::size_t k = 0; k < size_of(node); ++k) sum += belief[k] * row[k * node.stride];
      }
      total = hn::IfThenElse(hn::FirstN(Tag(), i), total, all(sum));
    }
    return total;
  }

  HWY_INLINE bool send(const Tree::Node& node) {
    const Tree::Node& parent = tree_.nodes[node.parent];
    double* const product = belief_of(parent);
    log_z_ -= memory_.shifts[offsets_[node.edge]];
    Vector total = all(0);
    for (std::size_t j = 0; j < size_of(parent); j += kLanes) {
      const std::size_t count = std::min(kLanes, size_of(parent) - j);
      const auto inside = hn::FirstN(Tag(), count);
      Vector value = hn::IfThenElse(inside, hn::Add(sum_over(node, j, count), all(kFloor)), all(1));
      least_message_ = hn::Min(least_message_, value);
      store(value, message_of(node) + j);
      if (!node.is_first_child) value = hn::Mul(value, load(product + j));
      total = hn::Add(total, hn::IfThenElseZero(inside, value));
      store(value, product + j);
    }
    if (node.is_first_child) return true;
    const double sum = sum_of(total);
    for (std::size_t j = 0; j < size_of(parent); j += kLanes) {
      store(hn::MulAdd(load(product + j), all(1 / sum), all(kFloor)), product + j);
    }
    return scale_by(sum);
  }

  HWY_INLINE void count_edge(const Tree::Node& node, std::size_t parent_size, double weight) {
    double* const belief = belief_of(node);
    const double* const ratio = message_of(node);
    const double* const table = memory_.weights + offsets_[node.edge];
    double* const counts = memory_.counts + offsets_[node.edge];
    // Down the rows, because a row's last vector may overlap the next row's first.
    const auto count_rows = [&](std::size_t rows, std::size_t stride, const double* by_row,
                                std::size_t from, std::size_t length,
                                const double* by_column) HWY_ATTR {
      const Vector columns = load(by_column + from);
      Vector total = all(0);
      for (std::size_t r = 0, at = from; r < rows; ++r, at += stride) {
        const Vector joint =
            hn::Mul(load_some(table + at, length - from), hn::Mul(columns, all(by_row[r])));
        store(hn::MulAdd(joint, all(weight), load(counts + at)), counts + at);
        total = hn::Add(total, joint);
      }
      return total;
    };
    if (node.stride == 1 && size_of(node) > kShortRow) {
      for (std::size_t k = 0; k < size_of(node); k += kLanes) {
        store(count_rows(parent_size, node.parent_stride, ratio, k, size_of(node), belief),
              belief + k);
      }
      return;
    }
    const bool by_vectors = node.parent_stride == 1 && parent_size > kShortRow;
    for (std::size_t j = 0; j < parent_size && by_vectors; j += kLanes) {
      count_rows(size_of(node), node.stride, belief, j, parent_size, ratio);
    }
    for (std::size_t k = 0; k < size_of(node); ++k) {
      const std::size_t row = k * node.stride;
      if (by_vectors) {
        belief[k] *= dot(ratio, table + row, parent_size);
        continue;
      }
      double marginal = 0;
      for (std::size_t j = 0, at = row; j < parent_size; ++j, at += node.parent_stride) {
        const double joint = belief[k] * table[at] * ratio[j];
        counts[at] += weight * joint;
        marginal += joint;
      }
      belief[k] = marginal;
    }
  }

  HWY_INLINE void count_unaries(const Tree::Node& node, double weight) {
    const double* const marginal = belief_of(node);
    for (const Tree::Unary unary : unaries_of(node)) {
      double* const counts = memory_.counts + offsets_[unary.factor];
      if (unary.stride == 1 && size_of(node) % kLanes == 0) {
        for (std::size_t k = 0; k < size_of(node); k += kLanes) {
          store(hn::MulAdd(load(marginal + k), all(weight), load(counts + k)), counts + k);
        }
      } else {
        for (std::size_t k = 0; k < size_of(node); ++k) {
          counts[k * unary.stride] += weight * marginal[k];
        }
      }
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

}  // namespace

double tree_kernel(const Tree& tree, const Offset* offsets, double weight, TableMemory memory,
                   double* scratch) {
  // In doubt, the first round counts nothing.
  for (bool tried = false;; tried = true) {
    Sweeps sweeps(tree, offsets, memory, scratch);
    const double log_z = sweeps.forward();
    if (std::isnan(log_z)) return log_z;
    const bool trial = !tried && sweeps.in_doubt();
    const bool safe = sweeps.backward(trial ? 0 : weight);
    if (!trial) return log_z;
    if (!safe) return std::nan("");
  }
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

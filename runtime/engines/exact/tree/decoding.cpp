#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "runtime/engines/exact/tree/calibration.hpp"

namespace sepset::exact {
namespace {

// The joint states of what a node eliminated, given the positions of its separator. Under a sparse
// table without a background, they are (its listed entries that agree) x (the other open axes).
class Choices {
 public:
  Choices(const Plan& plan, Scale scale, std::span<State> positions)
      : plan_(plan), scale_(scale), positions_(positions) {}

  void start(const Node& node, AxisSet open) {
    shape_ = plan_.shape_of(node);
    variables_ = &plan_.axes[node.first_axis];
    open_ = open;
    listed_ = 0;
    hits_ = 1;
    if (node.sweep == kNone) weights_.assign(entries_on(shape_, open), one_on(scale_));
  }

  // The first input of a node that sweeps.
  void set_sparse(const SparseInput& sparse) {
    axes_ = sparse.axes;
    box_.lows.clear();
    box_.highs.clear();
    for (const std::uint8_t a : axes_) {
      box_.lows.push_back(has_axis(open_, a) ? 0 : positions_[variables_[a]]);
      box_.highs.push_back(has_axis(open_, a) ? shape_[a] - 1 : box_.lows.back());
    }
    if (sparse.listing->has_background) {
      write_out(sparse);
      return;
    }
    states_.clear();
    weights_.clear();
    sparse.listing->for_each_entry_in(box_, [&](std::span<const State> x, std::size_t at) {
      states_.insert(states_.end(), x.begin(), x.end());
      weights_.push_back(sparse.numbers[at]);
    });
    for (const std::uint8_t a : axes_) listed_ |= AxisSet{1} << a;
    open_ &= ~listed_;
    hits_ = weights_.size();
    weights_.resize(hits_ * entries_on(shape_, open_));
    for (std::size_t i = hits_; i < weights_.size(); ++i) weights_[i] = weights_[i - hits_];
  }

  void multiply(const double* table, AxisSet axes) {
    offsets_.resize(weights_.size());
    std::fill_n(offsets_.begin(), hits_, 0);
    for (std::size_t c = 0; listed_ != 0 && c < axes_.size(); ++c) {
      const std::size_t step = stride_in(axes, axes_[c]);
      for (std::size_t i = 0; i < hits_; ++i) offsets_[i] += step * states_[i * axes_.size() + c];
    }
    std::size_t known = hits_;
    std::size_t stride = 1;
    for (std::size_t a = 0; a < shape_.size(); ++a) {
      const std::size_t step = has_axis(axes, a) ? stride : 0;
      if (step != 0) stride *= shape_[a];
      if (has_axis(listed_, a)) continue;
      if (!has_axis(open_, a)) {
        table += step * positions_[variables_[a]];
        continue;
      }
      for (std::size_t i = known; i < known * shape_[a]; ++i)
        offsets_[i] = offsets_[i - known] + step;
      known *= shape_[a];
    }
    for (std::size_t i = 0; i < known; ++i) {
      const double value = table[offsets_[i]];
      weights_[i] = scale_ == Scale::linear ? weights_[i] * value : weights_[i] + value;
    }
  }

  std::span<double> weights() { return weights_; }

  // Sets the positions.
  void take(std::size_t chosen) {
    if (listed_ != 0) {
      for (std::size_t c = 0; c < axes_.size(); ++c)
        positions_[variables_[axes_[c]]] = states_[chosen % hits_ * axes_.size() + c];
      chosen /= hits_;
    }
    for (AxisSet rest = open_; rest != 0; rest &= rest - 1) {
      const int a = std::countr_zero(rest);
      positions_[variables_[a]] = static_cast<State>(chosen % shape_[a]);
      chosen /= shape_[a];
    }
  }

 private:
  [[nodiscard]] std::size_t stride_in(AxisSet axes, std::size_t a) const {
    return has_axis(axes, a) ? entries_on(shape_, axes & ((AxisSet{1} << a) - 1)) : 0;
  }

  void write_out(const SparseInput& sparse) {
    weights_.assign(entries_on(shape_, open_), sparse.numbers[Sparsity::kBackground]);
    AxisSet others = open_;
    for (const std::uint8_t a : axes_) others &= ~(AxisSet{1} << a);
    offsets_.assign(1, 0);
    for (; others != 0; others &= others - 1) {
      const int a = std::countr_zero(others);
      const std::size_t known = offsets_.size();
      const std::size_t step = stride_in(open_, a);
      for (std::size_t i = known; i < known * shape_[a]; ++i)
        offsets_.push_back(offsets_[i - known] + step);
    }
    sparse.listing->for_each_entry_in(box_, [&](std::span<const State> x, std::size_t at) {
      std::size_t first = 0;
      for (std::size_t c = 0; c < x.size(); ++c) first += x[c] * stride_in(open_, axes_[c]);
      for (const std::size_t offset : offsets_) weights_[first + offset] = sparse.numbers[at];
    });
  }

  const Plan& plan_;
  Scale scale_;
  std::span<State> positions_;
  std::span<const State> shape_;
  const Index* variables_ = nullptr;
  AxisSet open_ = 0;
  AxisSet listed_ = 0;                  // the axes that the listed entries set
  std::span<const std::uint8_t> axes_;  // the same, in the sparse table's order
  std::size_t hits_ = 1;
  Box box_;
  std::vector<State> states_;  // per listed entry and axis
  Buffer<double> weights_;
  Buffer<std::size_t> offsets_;
};

}  // namespace

// From the roots down, choose(node, weights) picks among the joint states of the variables that a
// node eliminated, given the positions of its separator. That keeps ties consistent.
template <class Choose>
void Calibration::trace_back(bool only_maximized, std::span<State> positions, Choose choose) const {
  Choices choices(plan_, scale_, positions);
  for (auto n = static_cast<Index>(plan_.nodes.size()); n-- > 0;) {
    const Node& node = plan_.nodes[n];
    const AxisSet open = ((AxisSet{1} << node.rank) - 1) & ~plan_.message_of(node).axes;
    if (open == 0 || (only_maximized && !node.maximizes)) continue;
    choices.start(node, open);
    std::span<const Operand> inputs = plan_.operands_of(node).first(node.inputs);
    if (node.sweep != kNone) {
      choices.set_sparse(plan_.sparse_input(node, table_of(inputs.front())));
      inputs = inputs.subspan(1);
    }
    for (const Operand& input : inputs) choices.multiply(table_of(input), input.axes);
    // None is left only in a search that has met an impossible assignment.
    if (!choices.weights().empty()) choices.take(choose(n, choices.weights()));
  }
}

void Calibration::decode(std::span<State> positions) const {
  trace_back(!maximize_all_, positions, [](Index /*node*/, std::span<double> weights) {
    return static_cast<std::size_t>(std::ranges::max_element(weights) - weights.begin());
  });
}

void Calibration::decode(std::span<State> positions,
                         FunctionRef<std::size_t(Index, std::span<const double>)> choose) const {
  trace_back(!maximize_all_, positions, choose);
}

void Calibration::draw(const Random& random, std::span<State> positions) const {
  trace_back(false, positions, [&](Index node, std::span<double> weights) {
    if (scale_ == Scale::log) {
      const double peak = *std::max_element(weights.begin(), weights.end());
      for (double& weight : weights) weight = std::exp(weight - peak);
    }
    return pick_weighted(weights, random.uniform_at(node));
  });
}

std::size_t pick_weighted(std::span<const double> weights, double uniform) {
  double ahead = uniform * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::size_t chosen = 0;
  for (std::size_t i = 0; i < weights.size() && ahead >= 0; ++i) {
    if (weights[i] == 0) continue;
    chosen = i;
    ahead -= weights[i];
  }
  return chosen;
}

}  // namespace sepset::exact

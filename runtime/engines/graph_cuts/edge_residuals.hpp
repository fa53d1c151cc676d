#pragma once

#include "runtime/pairwise/pairwise.hpp"

namespace sepset::pairwise {

// ArcResiduals in half the memory, for a binary lattice. Both arcs of an edge start at its weight,
// so only the forward one is kept: the other has twice the weight, less that.
template <int kDirections>
class EdgeResiduals {
 public:
  using Topology = GridTopology<kDirections>;

  static double bytes(const Topology& topology) { return 4.0 * topology.arcs(); }

  explicit EdgeResiduals(const GridModel<kDirections>& model)
      : topology_(model.topology()), left_(topology_.arcs() / 2) {
    for (unsigned d = 0; d < topology_.directions(); ++d) {
      const std::span<const double> weights = model.lattice().directions[d].all_weights();
      weights_[d] = {weights.data(), weights.size() > 1 ? ~Node{0} : 0};
    }
  }

  // Only of a forward arc.
  double& capacity(Node p, unsigned a) { return left_[place(p, a)]; }
  [[nodiscard]] double room(Node p, unsigned a, Node q) const {
    if (a < topology_.directions()) return left_[place(p, a)];
    const unsigned d = a - topology_.directions();
    return p == q ? 0 : both_ways(q, d) - left_[place(q, d)];
  }
  double send(Node p, unsigned a, Node q, unsigned back, double flow) {
    if (a < topology_.directions()) return capacity(p, a) -= flow;
    const double total = both_ways(q, back);
    double& forward = capacity(q, back);
    // Rounding must not leave a full arc a little room.
    forward = flow >= total - forward ? total : std::min(forward + flow, total);
    return total - forward;
  }

 private:
  struct Weights {
    const double* values;
    Node mask;  // 0 where all sites share one
  };

  [[nodiscard]] std::size_t place(Node p, unsigned d) const {
    return std::size_t{p} * topology_.directions() + d;
  }
  [[nodiscard]] double both_ways(Node p, unsigned d) const {
    return 2 * weights_[d].values[p & weights_[d].mask];
  }

  const Topology& topology_;
  Buffer<double> left_;
  std::array<Weights, Grid::kMostDirections> weights_{};
};

}  // namespace sepset::pairwise

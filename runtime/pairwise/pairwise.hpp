#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/pairwise/topology.hpp"
#include "runtime/recognition/lattice.hpp"
#include "runtime/reduced_graph/run_index.hpp"
#include "runtime/support/context.hpp"

namespace sepset::pairwise {

// The energy of an edge, seen from one end: a view of a table that lives elsewhere.
struct PairEnergy {
  const double* table;
  std::size_t own_stride;
  std::size_t other_stride;
  double weight;
  const Interaction* form;  // the table again, if it is symmetric and has fast messages
  // If set, `table` has a sparse table's numbers, and each stride is the number of an axis.
  const reduced::RunIndex* runs = nullptr;

  double operator()(State own, State other) const {
    if (runs != nullptr) {
      return table[runs->place(
          (own_stride == 0 ? std::array{own, other} : std::array{other, own}).data())];
    }
    return weight * table[own * own_stride + other * other_stride];
  }
  [[nodiscard]] PairEnergy reversed() const {
    return {table, other_stride, own_stride, weight, form, runs};
  }
};

bool all_integral(const Lattice& lattice);

// The two models below have one interface:
//   energy(x) = constant + sum_p unary(p)[x_p] + sum over edges of pair(p, a)(x_p, x_head(p, a)).

template <int kDirections>
class GridModel {
 public:
  using Topology = GridTopology<kDirections>;

  explicit GridModel(Lattice lattice) : lattice_(std::move(lattice)), topology_(lattice_.grid) {}

  [[nodiscard]] const Lattice& lattice() const { return lattice_; }
  [[nodiscard]] const Topology& topology() const { return topology_; }
  [[nodiscard]] double constant() const { return lattice_.constant; }
  [[nodiscard]] VarId variable(Node p) const { return lattice_.sites.first + p; }
  [[nodiscard]] State most_labels() const { return lattice_.labels; }
  [[nodiscard]] State labels(Node /*p*/) const { return lattice_.labels; }
  [[nodiscard]] const double* unary(Node p) const { return lattice_.unary_at(p); }
  [[nodiscard]] PairEnergy pair(Node p, unsigned a) const {
    const Lattice::Direction& direction = lattice_.directions[topology_.direction(a)];
    const double* table = direction.interaction.table.data();
    const auto stride = static_cast<std::size_t>(lattice_.labels);
    const Interaction* form =
        direction.interaction.form == Interaction::Form::general ? nullptr : &direction.interaction;
    if (a < topology_.directions()) return {table, stride, 1, direction.weight_at(p), form};
    return {table, 1, stride, direction.weight_at(topology_.head(p, a)), form};
  }
  // The same from both ends, and less than half the number of arcs.
  [[nodiscard]] std::size_t edge_index(Node p, unsigned a) const {
    const std::size_t origin = a < topology_.directions() ? p : topology_.head(p, a);
    return origin * topology_.directions() + topology_.direction(a);
  }
  // Whether every finite energy, the constant apart, is a whole number.
  [[nodiscard]] bool integral() const { return all_integral(lattice_); }

 private:
  Lattice lattice_;
  Topology topology_;
};

// The free variables of a factor graph and the terms that are left once its clamps are absorbed.
// It shares the graph's tables.
class ListModel {
 public:
  using Topology = ListTopology;
  struct Edge {
    Node from;  // less than `to`
    Node to;
    PairEnergy energy;  // seen from `from`
  };

  // No value if some factor has more than two free variables. Throws NoAnswer::impossible() if the
  // clamps alone break a factor, or leave a variable no state.
  static std::optional<ListModel> from(const FactorGraph& graph, const Context& context);

  [[nodiscard]] const Topology& topology() const { return topology_; }
  [[nodiscard]] double constant() const { return constant_; }
  [[nodiscard]] VarId variable(Node p) const { return variables_[p]; }
  [[nodiscard]] State most_labels() const { return most_labels_; }
  [[nodiscard]] State labels(Node p) const {
    return static_cast<State>(unary_starts_[p + 1] - unary_starts_[p]);
  }
  // The least of them is 0.
  [[nodiscard]] const double* unary(Node p) const { return unary_.data() + unary_starts_[p]; }
  [[nodiscard]] PairEnergy pair(Node p, unsigned a) const {
    const Edge& edge = edges_[edge_index(p, a)];
    return edge.from == p ? edge.energy : edge.energy.reversed();
  }

  [[nodiscard]] std::span<const Edge> edges() const { return edges_; }
  [[nodiscard]] std::size_t edge_index(Node p, unsigned a) const {
    return arc_edges_[topology_.first_arc(p) + a];
  }
  [[nodiscard]] bool integral() const { return integral_; }

 private:
  class Builder;

  Topology topology_;
  double constant_ = 0;
  State most_labels_ = 0;
  bool integral_ = true;
  Buffer<VarId> variables_;
  Buffer<std::size_t> unary_starts_;
  Buffer<double> unary_;
  Buffer<Edge> edges_;
  Buffer<std::size_t> arc_edges_;
  std::vector<SharedBuffer<double>> tables_;
  std::vector<std::unique_ptr<Interaction>> interactions_;
  std::vector<std::unique_ptr<reduced::RunIndex>> indexes_;
};

}  // namespace sepset::pairwise

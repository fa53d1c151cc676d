#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "runtime/pairwise/pairwise.hpp"

namespace sepset::pairwise {

using Model = std::variant<GridModel<2>, GridModel<4>, GridModel<kVolume>, ListModel>;
using Labels = std::vector<State>;  // one per node

// The graph's energy but for a constant (see offsets.hpp), on an implicit grid where the graph is
// one. No value if the graph is not pairwise.
std::optional<Model> pairwise_model(const FactorGraph& graph, const Context& context);

// Null for a ListModel.
const Lattice* lattice_of(const Model& model);
Node node_count(const Model& model);
State most_labels(const Model& model);

// Here and in the optimizers, energies and bounds leave out the model's constant.
double energy(const Model& model, std::span<const State> labels, const Context& context);

// Each node's cheapest label. Throws NoAnswer::impossible() if some node has none.
Labels cheapest_labels(const Model& model, const Context& context);

// The graph's start where it has an allowed one, and elsewhere the cheapest label.
Labels starting_labels(const Model& model, const FactorGraph& graph, const Context& context);

// Between a label per node and a state per variable of the graph.
std::vector<State> states_of(const Model& model, const FactorGraph& graph, Labels labels);
Labels labels_of(const Model& model, std::span<const State> states);

// The typical size of some terms; +inf if all are 0.
double median_of_nonzero(std::vector<double> values);

// No gap above this is put down to rounding, or one huge penalty would excuse a real difference.
inline constexpr double kLargestGap = 1e-5;

// The best labels so far, and what is known about them.
struct Incumbent {
  Labels labels;
  double energy = kInfinity;
  double bound = -kInfinity;
  bool stopped = false;

  // Whether the bound meets the energy, up to the rounding of their sums.
  [[nodiscard]] bool optimal() const;
  // Takes `candidate` if it is better, or the first, and leaves the other labels in its place.
  void offer(const Model& model, Labels& candidate, const Context& context);
};

// Sizes that do not change when a constant is added to a term, estimated from some of the nodes.
struct Scale {
  double excess = 0;      // how far the labels' terms lie above their least values, in all
  double edge_range = 0;  // how much a typical edge can change as one end does
  double detail = 0;      // the same, or how much a typical node's own terms can if that is less
};

Scale estimate_scale(const Model& model, const Labels& labels);

}  // namespace sepset::pairwise

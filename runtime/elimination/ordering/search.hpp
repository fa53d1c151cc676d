#pragma once

#include <optional>

#include "runtime/elimination/ordering/greedy.hpp"

namespace sepset::exact {

// Looks for a cheap elimination order. Effort is counted in work, so the result is the same on
// every machine. `limit` is the number of entries past which an order is of no use.
class OrderSearch {
 public:
  static constexpr double kMostWork = 1.5e9;

  // Makes one greedy pass. The graph has no variable of Stage::never, and is borrowed.
  OrderSearch(const Hypergraph& graph, double limit, const Context& context);

  // Searches on, for a fraction of the time that the best order so far would take to run.
  // Orders that decide seeded draws are not `annealed` if they can do without, so that stored draws
  // stay the same.
  void improve(double most_work = kMostWork, bool annealed = true);

  [[nodiscard]] const Buckets& best() const { return best_; }

 private:
  [[nodiscard]] double budget(double most_work) const;
  [[nodiscard]] double bound() const;
  void try_greedy(const Heuristic& heuristic);
  void offer(std::vector<Index> order);
  void anneal(double most_work);
  void revise_regions();

  const Hypergraph& graph_;
  double limit_;
  const Context& context_;
  Buckets best_{.cost = {.complete = false}};
  bool settled_ = false;  // the order is the best, or none is of use
  double work_ = 0;
  std::uint64_t revisions_ = 0;
};

// Breadth first from a far end of each component, reversed. On a lattice this keeps one straight
// front, where greedy orders grow many that then have to merge.
std::vector<Index> sweep_order(const Hypergraph& graph);

// No part of a graph is harder than the whole, so a part that is far past the limit settles it.
std::optional<OrderCost> cost_if_hopeless(const Hypergraph& part, double limit,
                                          const Context& context);

}  // namespace sepset::exact

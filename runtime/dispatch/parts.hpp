#pragma once

#include <optional>
#include <vector>

#include "runtime/dispatch/combine.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/graph/components.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/task.hpp"

namespace sepset {

// One or more connected parts of a graph, and their share of a task.
struct Piece {
  Subgraph subgraph;
  Task task;
  std::vector<VarId> targets;  // the task's, as the whole graph numbers them
  std::size_t parts = 1;
  double share = 1;  // of the variables of all the parts that are approximated

  [[nodiscard]] const FactorGraph& graph() const { return subgraph.graph(); }
};

// A task that is too large for exact inference as a whole, on a graph of independent parts.
class Parts {
 public:
  // No value if the graph is connected, once its barren variables are pruned. Borrows the task.
  // `whole` is the cost that was refused, where that is known.
  static std::optional<Parts> of(const FactorGraph& graph, const Task& task,
                                 const ExactCost& whole = {});

  // How many parts the answer depends on.
  [[nodiscard]] std::size_t needed() const { return needed_.size(); }
  // The other parts, as far as they have zeros: they matter only if they are impossible.
  [[nodiscard]] FactorGraph unneeded() const;

  // Returns whether it has an exact answer.
  using Exactly = FunctionRef<bool(const Piece&, bool may_eliminate)>;
  // Offers the needed parts to `exactly`, small ones first, and hands what that leaves to
  // `otherwise`, large ones last. The cheapest may be eliminated, within the clique entries of one
  // graph.
  void assign(Exactly exactly, FunctionRef<void(const Piece&)> otherwise,
              const Context& context) const;

  // The solution of the task, from those of the pieces in the order that they were assigned.
  [[nodiscard]] Solution combine(std::span<const PieceSolution> pieces) const;

 private:
  using List = std::span<const std::size_t>;
  // Parts that are offered together, and an estimate of their clique entries.
  struct Batch {
    List parts;
    double entries;

    [[nodiscard]] double each() const { return entries / static_cast<double>(parts.size()); }
  };

  Parts(FactorGraph graph, const Task& task, const ExactCost& whole, Components components);
  [[nodiscard]] bool has_target(std::size_t part) const;
  [[nodiscard]] Piece piece_of(List parts) const;
  [[nodiscard]] std::vector<Batch> make_batches(const Context& context) const;
  [[nodiscard]] bool largest_cannot_fit(const ExactCost& others, const Context& context) const;

  FactorGraph graph_;
  const Task* task_;
  ExactCost whole_;
  Components components_;
  std::vector<bool> is_target_;
  std::vector<std::size_t> needed_;  // by size
  std::vector<std::size_t> unneeded_;
};

}  // namespace sepset

#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/task.hpp"

namespace sepset {

// The exact engines answer every kind of task, one solution per task, sharing what work they can.
// All rank a map's states. `ve` and `jt` also filter, if that task is the only one.
// They price the work first, and throw NoAnswer (too_large) before allocating for it.

// Z = sum over x of the product of the factors, state by state.
std::vector<Solution> solve_enumerate(const FactorGraph& graph, std::span<const Task> tasks,
                                      const EnumerateOptions& options, const Context& context);
// Variable elimination: the factors that hold v give way to  m = sum over x_v of their product.
std::vector<Solution> solve_ve(const FactorGraph& graph, std::span<const Task> tasks,
                               const VeOptions& options, const Context& context);
// The junction tree (Jensen, Lauritzen and Olesen 1990): the same messages towards a root, and then
// m <- posterior(separator) / m  back from it, which gives every clique's marginal.
std::vector<Solution> solve_jt(const FactorGraph& graph, std::span<const Task> tasks,
                               const JtOptions& options, const Context& context);

// A stop during the search for a marginal map. Weighing any one assignment is still cheap.
struct SearchStopped : NoAnswer {
  explicit SearchStopped(const NoAnswer& stop) : NoAnswer(stop) {}
};

namespace exact {
struct ExactPlan;
// The most clique entries that are worth waiting for: recycled messages hardly limit them.
double most_entries(const Context& context);
}  // namespace exact

// solve_jt in two steps, so that the caller sees the price first. Borrows the graph and the tasks.
class Elimination {
 public:
  Elimination(const FactorGraph& graph, std::span<const Task> tasks, const Context& context);

  [[nodiscard]] const ExactCost& cost() const;
  [[nodiscard]] std::vector<Solution> solve(const Context& context) const;

 private:
  std::shared_ptr<const exact::ExactPlan> plan_;
};

// What solve_jt would spend on these tasks.
ExactCost price_exact(const FactorGraph& graph, std::span<const Task> tasks,
                      const Context& context);
// The same by a quick order, which may be far worse. The search for a good one can take as long as
// the elimination.
ExactCost estimate_exact(const FactorGraph& graph, std::span<const Task> tasks,
                         const Context& context);

// A junction forest of the free variables, for drawing: nothing is pruned or propagated.
struct CliqueForest {
  std::vector<std::vector<VarId>> cliques;
  std::vector<int> parents;  // -1 for a root
};

CliqueForest clique_forest(const FactorGraph& graph, const Context& context);

// Plans once, for the same tasks under many sets of evidence on the `observable` variables.
class BatchSolver {
 public:
  BatchSolver(const FactorGraph& graph, std::span<const VarId> observable,
              std::span<const Task> tasks, const Context& context);

  // `row` has a state or kFree per observable variable, and `key` tells its samples from another
  // row's. Threads may call this at the same time.
  [[nodiscard]] std::vector<Solution> solve(std::span<const State> row,
                                            std::uint64_t key = 0) const;

 private:
  struct Plan;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace sepset

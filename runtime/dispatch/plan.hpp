#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "runtime/dispatch/parts.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/exact.hpp"

// The policy of `auto`: exact inference if it fits, else for each connected part where it fits.
namespace sepset {

// What `auto` will do for some tasks. To describe it and to run it are two readings of the same
// decisions, and either uses the plan up. It borrows the graph, the tasks and the context.
class Plan {
 public:
  // Several tasks share one elimination. If that is too large, `run` throws: ask for each alone.
  Plan(const FactorGraph& graph, std::span<const Task> tasks, const Context& context,
       const AutoOptions& options = {});

  PlanSummary describe() &&;
  std::vector<Solution> run() &&;

  // By the mix of optimizers.
  struct Minimization {
    double effort;
  };
  // By approximate_sums, on a task of this kind.
  struct Approximation {
    Task::Kind kind;
    double effort;
  };
  // An Engine is one that is exact on this graph.
  using Method = std::variant<Elimination, Engine, Minimization, Approximation>;

 private:
  void do_without_elimination();
  // `take` returns false if an elimination gives up, and its parts are then approximated. Each
  // piece is planned in its turn, since the plans of all at once may be what did not fit.
  void for_each_piece(FunctionRef<bool(const Piece&, Method&&)> take) const;

  const FactorGraph& graph_;
  std::span<const Task> tasks_;
  const Context& context_;
  double effort_;
  std::optional<ExactCost> cost_;  // of eliminating the whole graph; a rival has no need to know
  std::optional<Method> whole_;    // else the parts are answered apart
  std::optional<Parts> parts_;
  std::optional<NoAnswer> refusal_;  // in place of both
};

std::vector<Solution> solve_auto(const FactorGraph& graph, std::span<const Task> tasks,
                                 const AutoOptions& options, const Context& context);

// Under many rows of evidence, one junction tree serves every row if the engine allows it and the
// tree fits without the rows' evidence. It then goes before a rival, which each row would build
// anew.
bool may_share_tree(const Engine& engine);
// What that tree costs, if it is to be used.
std::optional<ExactCost> price_shared_tree(const FactorGraph& graph, const Task& task,
                                           const Context& context);

}  // namespace sepset

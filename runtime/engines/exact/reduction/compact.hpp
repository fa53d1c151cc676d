#pragma once

#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/engines/exact/reduction/reduction.hpp"
#include "runtime/task.hpp"

namespace sepset::exact {

// The Reduction of a graph for one task, copied out as a LogModel, and the way back. It borrows the
// graph and the task.
class Compact {
 public:
  // Throws NoAnswer: impossible if the zeros show that, or too_large.
  Compact(const FactorGraph& graph, const Task& task, const Context& context);

  [[nodiscard]] const LogModel& model() const { return model_; }
  // What the task asks of the model. None but for marginals and a joint.
  [[nodiscard]] const Cells& cells() const { return cells_; }
  // Solution::probabilities, from the cells' values.
  [[nodiscard]] Buffer<double> probabilities(std::span<const double> values) const;
  // A state of the graph, from one of the model.
  [[nodiscard]] std::vector<State> states(std::span<const State> x) const;

 private:
  void add_table(Index factor);

  const Task& task_;
  Flags targets_;
  FactorGraph dense_;
  Reduction reduction_;
  std::vector<Index> local_;  // per variable of the graph: its number in the model, or kNone
  LogModel model_;
  Cells cells_;
};

// The entries of all factors, with a shared table counted for each.
double table_entries(const FactorGraph& graph);

}  // namespace sepset::exact

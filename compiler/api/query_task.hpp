#pragma once

#include <span>
#include <vector>

#include "compiler/lowering/lower.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

// The axes of a joint table. Throws NoAnswer if it has too many rows.
std::vector<Target> single_variables(const Model& model, const std::vector<Target>& targets);

// From the name, so that adding or moving another query changes no draw.
std::uint64_t stream_of(const Query& query);

// Throws NoAnswer, in the words of queries, unless the engine can answer the task.
void require_ability(const Engine& engine, const FactorGraph& graph, const Task& task);

// One numeric query in the runtime's terms, and the way back to the model's.
class QueryTask {
 public:
  QueryTask(const Question& question, const Lowered& lowered);

  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] const std::vector<Target>& targets() const { return targets_; }
  // `skipped` flags targets to leave out of the answer; a `joint` takes none.
  [[nodiscard]] Answer answer(Solution solution, const std::vector<bool>& skipped = {}) const;

 private:
  // Where one target's results are: in the solution, or in the evidence if it was folded away.
  struct Place {
    std::size_t count = 0;
    State states = 0;
    std::size_t first_variable = 0;     // among the task's targets
    std::size_t first_probability = 0;  // in its marginals
    std::span<const double> observed;   // not empty if folded away
  };

  void place_targets(const Lowered& lowered);
  [[nodiscard]] Buffer<double> gather_marginals(Buffer<double> solved,
                                                std::span<const Place> places) const;
  [[nodiscard]] std::vector<State> gather_states(std::vector<State> solved, std::size_t rows,
                                                 std::span<const Place> places) const;
  [[nodiscard]] Buffer<double> gather_joint(const Buffer<double>& solved) const;
  // Whether the solution is already laid out as these places want it.
  [[nodiscard]] bool in_order(std::span<const Place> places) const;

  Question question_;
  std::vector<Target> targets_;
  std::vector<Place> places_;
  Task task_;
};

// The positions of those that have the same task.
std::vector<std::vector<std::size_t>> group_by_task(std::span<const QueryTask> asked);

}  // namespace sepset

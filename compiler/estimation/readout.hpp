#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/lowering/value_tables.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {

using Quantities = std::span<const Quantity* const>;

// For some quantities in order, what an Answer holds of them.
struct Estimates {
  Summary summary;
  Buffer<double> numbers;
  Buffer<double> errors;
};

// States of one variable that sampled marginals seldom or never met, and whose values are far from
// the usual ones.
struct RareValues {
  VarId variable = 0;
  std::vector<State> states;
  double distance = 0;  // the largest, from the mean
  // From an estimate of their own.
  std::vector<double> probabilities;
  double error = 0;  // of their sum
  bool unsettled = false;
};

// Of each element in an answer to this query: 1 or kSummarySize.
std::size_t numbers_per_element(const Query& query);

// Reads quantities off marginals. The mean of a sum is the sum of its addends' means, so each
// addend needs only the distribution of its own few variables.
class Readout {
 public:
  // Where the distribution of several variables comes from.
  enum class Joints : std::uint8_t {
    helpers,      // the marginal of a helper variable that they determine
    tasks,        // a task for each
    beliefs,      // a factor's, as belief propagation has it
    independent,  // the product of their marginals, as mean field has it
  };
  struct Options {
    Joints joints = Joints::helpers;
    bool chains = false;
    double most_entries = 1U << 22;
  };

  // Borrows all but the options. Throws NoAnswer (too_large) for a quantity that is too wide.
  Readout(const Question& question, const Lowered& lowered, Quantities quantities,
          const Options& options);

  [[nodiscard]] const FactorGraph& graph() const { return builder_->graph(); }
  [[nodiscard]] std::span<const Task> tasks() const { return tasks_; }
  // Whether an element has several random addends. Its error is then only the sum of theirs.
  [[nodiscard]] bool adds_up() const { return adds_up_; }
  // Whether an addend has several variables, and no helper.
  [[nodiscard]] bool reads_joints() const;

  // From a solution for each task. Throws NoAnswer (unsupported) if no factor has the belief that a
  // quantity needs, and semantics::Error if one has no value at a possible state.
  [[nodiscard]] Estimates read(std::span<const Solution> solutions,
                               std::span<const RareValues> known = {}) const;
  // The few that matter most, without their probabilities.
  [[nodiscard]] std::vector<RareValues> rare_values(std::span<const Solution> solutions) const;

 private:
  struct Source {
    const Quantity* quantity;
    std::size_t first_element;
    semantics::ValueTables tables;
    std::size_t first_task = 0;  // if not 0, each instance has its own
  };
  class Reader;

  void add_joint_tasks(Source& source);
  void ask_for_marginals();
  // Calls visit(element, variable, values, probabilities) for each addend of one variable.
  template <class Visit>
  void for_each_marginal(const Solution& solution, Visit visit) const;

  Question question_;
  Joints joints_;
  std::unique_ptr<semantics::GraphBuilder> builder_;
  std::vector<Source> sources_;
  std::size_t elements_ = 0;
  bool adds_up_ = false;
  std::vector<Task> tasks_;     // the first is for marginals
  Buffer<std::size_t> starts_;  // of each variable's marginal in its solution
};

}  // namespace sepset

#pragma once

#include "runtime/engines/importance/replicates.hpp"

namespace sepset::importance {

// Likelihood weighting with failure biasing (Shahabuddin 1994). Each variable is drawn from its own
// conditional, parents first, and the other tables weigh the draw. Rare states are raised to one of
// several floors, which force about 0, 1, 2, 4, ... of them in a draw. The proposal is the mixture
//   q(x) = the mean over the floors of q_floor(x),
// so nothing needs tuning, and an event is met however rare its causes are.
class LikelihoodWeighting {
 public:
  // Whether most variables have a conditional.
  static bool suits(const exact::LogModel& model);

  // Borrows its arguments. Throws NoAnswer (too_large) if its tables do not fit.
  LikelihoodWeighting(const exact::LogModel& model, const exact::Cells& cells,
                      const Context& context);

  [[nodiscard]] bool raises_any() const { return raises_any_; }
  [[nodiscard]] std::optional<Estimate> estimate(double work, Random random) const;

 private:
  struct Step {
    Index variable;
    std::span<const Index> parents;
    std::size_t first;   // in both tables below, which go by entry and then by floor
    std::size_t floors;  // 1 if none changes the conditional
    bool random;
  };
  class Batch;

  void add_step(Index variable, Index table, std::span<const double> floors);
  [[nodiscard]] Replicate run(std::size_t count, Random random) const;

  const exact::LogModel& model_;
  const exact::Cells& cells_;
  const Context& context_;
  std::vector<Step> steps_;
  std::vector<Index> weighing_;  // the tables that no variable is drawn from
  Buffer<double> cumulative_;
  Buffer<double> log_ratios_;  // ln(q / table)
  bool raises_any_ = false;
  double work_ = 0;  // of a draw, in about nanoseconds
};

}  // namespace sepset::importance

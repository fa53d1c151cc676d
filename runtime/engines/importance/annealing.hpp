#pragma once

#include "runtime/engines/gibbs/tempering.hpp"
#include "runtime/engines/importance/particles.hpp"

namespace sepset::importance {

// Annealed importance sampling (Neal 2001) with resampling. Particles start uniform over the
// feasible states. At each step the coldness rises by d, a particle's weight is multiplied by
// exp(-d energy), and it gets a sweep. It needs no proposal, except to start where there are zeros.
class Annealing {
 public:
  // Borrows its arguments.
  Annealing(const exact::LogModel& model, const exact::Cells& cells, std::span<const Index> order,
            const Context& context);

  // The least work, in nanoseconds, that estimate() is of use with.
  [[nodiscard]] double least_work() const;
  // No value if it finds no start. Throws NoAnswer if stopped before it has begun.
  std::optional<Estimate> estimate(double work, Random random);

 private:
  using States = std::vector<std::vector<State>>;

  // Returns ln of the number of feasible states.
  double start(std::size_t count, States& states, Random random) const;
  [[nodiscard]] Replicate run(std::size_t count, std::size_t steps, Random random) const;

  const exact::LogModel& model_;
  const exact::Cells& cells_;
  std::span<const Index> order_;
  const Context& context_;
  reduced::ReducedGraph graph_;
  reduced::Tempering tempering_;
  bool measured_ = false;
  exact::LogModel support_;
  exact::Cells everything_;
  std::optional<Proposal> feasible_;
};

}  // namespace sepset::importance

#include "runtime/engines/trws/trws.hpp"

#include <algorithm>
#include <utility>

#include "runtime/pairwise/solution.hpp"

namespace sepset {
namespace pairwise {

Incumbent starting_incumbent(const Model& model, const FactorGraph& graph, const Context& context) {
  Incumbent best;
  if (!graph.start) return best;
  Labels start = starting_labels(model, graph, context);
  best.offer(model, start, context);
  return best;
}

Trws::Trws(const Model& model, const Context& context) : model_(model), context_(context) {
  if (const Lattice* lattice = lattice_of(model)) passes_ = grid_passes(*lattice, context);
  vectorized_ = passes_ != nullptr;
  if (!vectorized_) passes_ = scalar_passes(model, context);
}

// Nesterov's sequence, begun anew whenever the bound has fallen. A leap stirs up ripples that take
// a second iteration to die down.
std::optional<double> Trws::next_momentum() {
  if (!accelerated_) return std::nullopt;
  if (std::exchange(sharpened_, false)) {
    run_ = 0;
    return -1;
  }
  if (++run_ % 2 == 1) return std::nullopt;
  if (latest_ <= std::exchange(at_leap_, latest_)) run_ = 2;
  const double leaps = static_cast<double>(run_) / 2;
  return (leaps - 1) / (leaps + 1);
}

void Trws::sharpen(Incumbent& best, std::size_t steps) {
  for (std::size_t step = 1; step <= steps; ++step) {
    decoded_.resize(step == steps ? node_count(model_) : 0);
    Iteration iteration{.labels = decoded_,
                        .sharpness = static_cast<double>(step) / static_cast<double>(steps)};
    if (!std::exchange(sharpened_, true)) iteration.momentum = 0;
    best.stopped = !passes_->iterate(iteration);
    if (best.stopped) return;
  }
  best.offer(model_, decoded_, context_);
}

void Trws::advance(Incumbent& best, std::size_t limit, Shortlist* shortlist) {
  // Labels cost about as much as an iteration, and change less and less.
  constexpr std::size_t kMostBetweenLabels = 12;
  const std::size_t wanted = accelerated_ ? iterations_ : iterations_ / 2;
  const std::size_t steps =
      std::min(std::clamp<std::size_t>(wanted, 1, kMostBetweenLabels), limit - iterations_);
  iterate(best, steps, true, shortlist);
}

void Trws::iterate(Incumbent& best, std::size_t steps, bool decode, Shortlist* shortlist) {
  const double before = bound_;
  for (std::size_t step = 1; step <= steps; ++step) {
    decoded_.resize(decode && step == steps ? node_count(model_) : 0);
    const std::optional<double> bound =
        passes_->iterate({decoded_, step == steps ? shortlist : nullptr, next_momentum()});
    best.stopped = !bound;
    if (best.stopped) return;
    if (iterations_++ == 0) first_bound_ = *bound;
    latest_ = *bound;
    bound_ = std::max(bound_, *bound);
    best.bound = std::max(best.bound, passes_->round_up(bound_));
  }
  rise_ = (bound_ - before) / static_cast<double>(steps);
  constexpr double kTolerance = 1e-6;
  calm_ = rise_ <= kTolerance * (bound_ - first_bound_) ? calm_ + steps : 0;
  if (decode) best.offer(model_, decoded_, context_);
}

bool Trws::converged() const {
  // Labels may still improve when the bound does not, as ties are broken.
  constexpr std::size_t kFewestIterations = 10;
  constexpr std::size_t kLongestDip = 8;  // after a leap that went too far
  return iterations_ >= kFewestIterations && calm_ >= (accelerated_ ? kLongestDip : 1);
}

}  // namespace pairwise

Solution solve_trws(const FactorGraph& graph, const Task& /*task*/, const TrwsOptions& options,
                    const Context& context) {
  using namespace pairwise;
  constexpr std::size_t kDefaultIterations = 500;
  const Model model = require_pairwise(graph, TrwsOptions::kName, context);
  const std::size_t limit = options.iterations.value_or(kDefaultIterations);
  Trws trws(model, context);
  Incumbent best = starting_incumbent(model, graph, context);
  while (trws.iterations() < limit && !best.optimal() && !best.stopped &&
         (options.iterations || !trws.converged())) {
    context.report(TrwsOptions::kName, static_cast<double>(trws.iterations()) / limit);
    trws.advance(best, limit);
  }
  const Summary summary{.engine = TrwsOptions::kName,
                        .converged = best.optimal() || trws.converged(),
                        .iterations = trws.iterations()};
  return to_solution(graph, model, std::move(best), summary, context);
}

}  // namespace sepset

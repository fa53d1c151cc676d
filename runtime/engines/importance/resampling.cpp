#include "runtime/engines/importance/resampling.hpp"

#include <algorithm>

#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/engines/importance/particles.hpp"
#include "runtime/options.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::importance {

std::optional<Solution> draw_by_resampling(const FactorGraph& graph, const Task& task, double work,
                                           const Context& context) {
  constexpr std::size_t kIterations = 10;
  constexpr double kParticlesPerDraw = 16;  // at least
  constexpr double kMostParticles = 8192;
  constexpr double kWidestSpread =
      1;  // from the populations' median ln Z to their least or highest
  const exact::Compact problem(graph, task, context);
  const exact::LogModel& model = problem.model();
  const std::vector<Index> order = exact::order_for_clusters(model.shape, work / 32, context);
  const exact::Cells everything(model, order, false);
  const Proposal proposal(
      model, everything,
      choose_join_graph(model.shape, order, {}, work / 16 / kIterations, context),
      exact::Propagation::Rule::bound, kIterations, context);
  const std::size_t width = count_variables(task.targets);
  context.require_memory(
      static_cast<double>(task.count) * static_cast<double>(width * sizeof(State)), "the draws");
  Solution solution{
      .summary = {.engine = ImportanceOptions::kName, .sampled = true, .converged = true},
      .states = std::vector<State>(task.count * width)};

  const auto count = static_cast<double>(task.count);
  const double affordable = work / 2 / proposal.particles().work();
  const double room = memory_left(context) / 2 / Quota::kGroups / proposal.particles().bytes();
  const double size = std::floor(std::min({kMostParticles, room, affordable / Quota::kGroups}));
  if (size < kParticlesPerDraw || affordable < kParticlesPerDraw * count) return std::nullopt;
  const auto kept = static_cast<std::size_t>(std::ceil(count * size / affordable));
  std::vector<double> log_z(std::max(Quota::kGroups, (task.count + kept - 1) / kept));
  parallel_for(context, log_z.size(), 1, [&](std::size_t p, std::size_t /*end*/) {
    std::vector<std::vector<State>> drawn;
    log_z[p] = proposal.particles().draw(static_cast<std::size_t>(size), kept, drawn,
                                         Random(context.seed).keyed(task.stream).keyed(p), context);
    // Neighbouring rows come from different populations.
    for (std::size_t i = 0, row = p; i < drawn.size() && row < task.count;
         ++i, row += log_z.size()) {
      const std::vector<State> states = problem.states(drawn[i]);
      State* next = solution.states.data() + row * width;
      for_each_variable(task.targets, [&](VarId v) { *next++ = states[v]; });
    }
  });
  std::ranges::sort(log_z);
  const double median = log_z[log_z.size() / 2];
  if (median - log_z.front() < kWidestSpread && log_z.back() - median < kWidestSpread)
    return solution;
  return std::nullopt;
}

}  // namespace sepset::importance

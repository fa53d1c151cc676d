#include "runtime/dispatch/easy_marginals.hpp"

#include <algorithm>

#include "runtime/dispatch/engines.hpp"
#include "runtime/engines/exact/reduction/compact.hpp"
#include "runtime/engines/gibbs/gibbs.hpp"
#include "runtime/engines/importance/replicates.hpp"
#include "runtime/recognition/lattice.hpp"

namespace sepset {
namespace {

// A term whose energies span r passes on at most tanh(r / 2) of a change in a message. If what
// reaches any variable from all its terms but one is below 1, changes die out, and BP has one fixed
// point (Mooij and Kappen 2007).
bool is_weakly_coupled(const FactorGraph& graph) {
  std::vector<double> total(graph.variable_count(), 0.0);
  std::vector<double> least(graph.variable_count(), kInfinity);
  const auto is_free = [&](VarId v) { return graph.clamp_of(v) == kFree; };
  for (const FactorGroup& group : graph.groups) {
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      const auto others = static_cast<double>(std::ranges::count_if(scope, is_free) - 1);
      if (others < 1) return;
      const auto [low, high] = std::ranges::minmax(group.tables.numbers(i));
      const double span = group.tables.scale == Tables::Scale::weight
                              ? std::log(high / low)
                              : std::abs(group.tables.multiplier(i)) * (high - low);
      const double influence = others * std::tanh(span / 2);
      for (const VarId v : scope) {
        if (!is_free(v)) continue;
        total[v] += influence;
        least[v] = std::min(least[v], influence);
      }
    });
  }
  return std::ranges::equal(total, least, [](double all, double one) { return all - one < 1; });
}

constexpr double kBriefSampling = 5e8;  // in about nanoseconds

double usual_sweeps() {
  const GibbsOptions usual;
  return static_cast<double>(usual.chains * (usual.dropped_sweeps() + usual.kept_sweeps()));
}

Solution run_chains(const FactorGraph& graph, const Task& task, double sweeps,
                    const Context& context) {
  const auto kept = static_cast<std::size_t>(sweeps);
  return run_engine(GibbsOptions{.sweeps = kept, .burn_in = kept / 5, .temperatures = 1}, graph,
                    task, context);
}

// Gives the beliefs an error, if converged chains cannot tell them from the truth.
bool bear_out(const Solution& chains, Solution& beliefs) {
  if (chains.summary.unsettled()) return false;
  const double ess = chains.summary.ess.value();
  importance::Estimate estimate{.cells = chains.probabilities};
  for (std::size_t i = 0; i < estimate.cells.size(); ++i) {
    const double p = (beliefs.probabilities[i] + estimate.cells[i]) / 2;
    estimate.errors.push_back(std::sqrt((p * (1 - p) + 1 / ess) / ess));
    estimate.cell_error = std::max(estimate.cell_error, estimate.errors.back());
  }
  const std::optional<double> distance =
      importance::distance_if_borne_out(beliefs.probabilities, estimate);
  if (distance) beliefs.summary.standard_error = std::max(estimate.cell_error, *distance / 2);
  return distance.has_value();
}

double largest_gap(std::span<const double> a, std::span<const double> b) {
  double gap = 0;
  for (std::size_t i = 0; i < a.size(); ++i) gap = std::max(gap, std::abs(a[i] - b[i]));
  return gap;
}

// Of any probability that the chains give, at most.
double error_of_chains(const Solution& chains) {
  return 0.5 / std::sqrt(std::max(1.0, chains.summary.ess.value_or(1)));
}

// Under a weak field BP orders an Ising or Potts model too soon, and then keeps to one phase. So
// there chains are worth far more time, and with many targets too. Uniform beliefs are the model's
// own symmetry.
Solution check_phase(Solution beliefs, const FactorGraph& graph, const Task& task, double effort,
                     const Context& context) {
  constexpr double kMostWork = 16 * kBriefSampling;
  constexpr double kShortest = 0.25;  // of the usual chains
  constexpr double kUniform = 1e-4;
  constexpr double kErrors = 4;
  if (beliefs.probabilities.empty()) return beliefs;
  const auto [low, high] = std::ranges::minmax(beliefs.probabilities);
  if (high - low < kUniform || !gibbs_moves_clusters(graph, context)) return beliefs;
  const double work = work_of_cluster_moves(graph);
  if (kShortest * work > kMostWork * effort) return beliefs;
  const double sweeps = std::clamp(kBriefSampling * effort / work, kShortest, 1.0) *
                        static_cast<double>(GibbsOptions{}.kept_sweeps());
  std::optional<Solution> chains;
  importance::attempt([&] { chains = run_chains(graph, task, sweeps, context); });
  beliefs.summary.stopped = context.should_stop();
  if (!chains || chains->summary.unsettled()) return beliefs;
  const double gap = largest_gap(beliefs.probabilities, chains->probabilities);
  return std::move(gap > kErrors * error_of_chains(*chains) ? *chains : beliefs);
}

}  // namespace

bool looks_easy(const FactorGraph& graph, const Task& task, double effort, const Context& context) {
  return task.kind == Task::Kind::marginals && effort <= 1 &&
         (recognize_lattice(graph, context) || is_weakly_coupled(graph));
}

std::optional<Solution> checked_beliefs(const FactorGraph& graph, const Task& task, double effort,
                                        const Context& context) {
  constexpr double kShare = 1.0 / 64;
  Solution beliefs = run_engine(BpOptions{}, graph, task, context);
  if (beliefs.summary.stopped || beliefs.summary.exact) return beliefs;
  if (beliefs.summary.unsettled()) return std::nullopt;
  const double affordable = kShare * effort * exact::kUsualWork / exact::table_entries(graph) /
                            static_cast<double>(GibbsOptions{}.chains);
  const Solution chains = run_chains(graph, task, std::clamp(affordable, 500.0, 16000.0), context);
  beliefs.summary.stopped = chains.summary.stopped;
  if (!beliefs.summary.stopped && !bear_out(chains, beliefs)) return std::nullopt;
  return beliefs;
}

Solution check_few_beliefs(Solution beliefs, const FactorGraph& graph, const Task& task,
                           double effort, const Context& context) {
  constexpr std::size_t kFewVariables = 256;
  constexpr double kLongest = 8;  // times the usual chains
  constexpr double kFarApart = 0.1;
  const double times = count_variables(task.targets) > kFewVariables
                           ? 0
                           : kBriefSampling * effort / work_of_gibbs(graph, context);
  if (times < 1) return check_phase(std::move(beliefs), graph, task, effort, context);
  const double sweeps =
      std::min(times, kLongest) * static_cast<double>(GibbsOptions{}.kept_sweeps());
  std::optional<Solution> chains;
  importance::attempt([&] { chains = run_chains(graph, task, sweeps, context); });
  beliefs.summary.stopped = context.should_stop();
  if (!chains || chains->summary.stopped || bear_out(*chains, beliefs)) return beliefs;
  if (!chains->summary.unsettled()) return std::move(*chains);
  if (largest_gap(beliefs.probabilities, chains->probabilities) >
      std::min(error_of_chains(*chains), kFarApart))
    beliefs.summary.converged = false;
  return beliefs;
}

double work_of_gibbs(const FactorGraph& graph, const Context& context) {
  constexpr VarId kSmallestGrid = 1025;  // a smaller one may go to the general sampler
  constexpr double kWorkOnGrid = 0.5;    // per factor and sweep
  constexpr double kWorkOnGraph = 25;
  constexpr double kFollowers = 16;
  const bool on_grid =
      graph.variable_count() >= kSmallestGrid && recognize_lattice(graph, context).has_value();
  auto size = static_cast<double>(graph.factor_count() + graph.variable_count() + 1);
  for (const FactorGroup& group : graph.groups) {
    if (!group.tables.sparsity) continue;
    // Its variables have many states, or many others that follow them.
    size += static_cast<double>(group.count) *
            (kFollowers + std::ranges::max(group.shape) / kWorkOnGraph);
  }
  return size * (on_grid ? kWorkOnGrid : kWorkOnGraph) * usual_sweeps();
}

double work_of_cluster_moves(const FactorGraph& graph) {
  constexpr double kWorkPerFactor = 2;
  return kWorkPerFactor * static_cast<double>(graph.factor_count() + graph.variable_count()) *
         usual_sweeps();
}

bool samples_briefly(const FactorGraph& graph, double effort, const Context& context) {
  return work_of_gibbs(graph, context) <= kBriefSampling * effort;
}

}  // namespace sepset

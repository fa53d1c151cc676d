#include "runtime/engines/gibbs/gibbs.hpp"

#include "runtime/engines/gibbs/driver.hpp"
#include "runtime/engines/gibbs/grid_clusters.hpp"
#include "runtime/engines/gibbs/sampler.hpp"
#include "runtime/engines/local_search/start.hpp"
#include "runtime/grid_kernels/suitability.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace reduced {
namespace {

// The chains of mcmc::Driver on any graph. They all run side by side, each on one thread.
class Chains {
 public:
  Chains(const ReducedGraph& graph, const Sampler& sampler, const mcmc::SweepPlan& plan,
         std::span<const State> start, const Task& task, const Context& context)
      : graph_(graph),
        plan_(plan),
        sampler_(sampler),
        start_(start),
        counts_(priced_cells(task, context), plan.chains, context) {}

  [[nodiscard]] std::size_t lanes() const { return plan_.chains; }
  [[nodiscard]] std::size_t slice() const {
    constexpr double kSliceWork = 0x1p19;  // in table entries
    constexpr double kWorkPerSweep = 16;
    return static_cast<std::size_t>(1 + kSliceWork / (sampler_.sweep_work() + kWorkPerSweep));
  }
  [[nodiscard]] State states(VarId v) const { return graph_.states(v); }
  [[nodiscard]] State state(std::size_t lane, VarId v) const { return chains_[lane].states[v]; }
  void read(std::size_t lane, VarRange range, State* out) const {
    std::copy_n(chains_[lane].states.data() + range.first, range.count, out);
  }
  auto& counts() { return counts_; }

  void start(std::size_t c) {
    std::optional<Sampler::Chain> chain;
    if (dispersed_) chain = sampler_.start(c, c == 0, start_);
    if (!chain) {
      dispersed_ = false;
      chain = chains_[0];
      chain->random = chain->random.keyed(0).keyed(graph_.variable_count() + c);
    }
    chains_.push_back(std::move(*chain));
  }

  void sweep(std::size_t lane, bool keep) {
    sampler_.sweep(chains_[lane]);
    if (!keep) return;
    const std::span<const State> x = chains_[lane].states;
    std::uint64_t* const tally = counts_.tally(lane);
    for (VarId v = 0; v < x.size(); ++v) ++tally[graph_.first_state[v] + x[v]];
  }

  [[nodiscard]] mcmc::Mixing mixing() const {
    mcmc::Mixing result(plan_);
    for (std::size_t i = 0; i < graph_.unary.size(); ++i) result.add(plan_, counts_.sums(i));
    return result;
  }
  [[nodiscard]] Buffer<double> marginals(const VarRanges& targets, double sweeps) const {
    return select_targets(graph_, targets, frequencies(sweeps));
  }
  [[nodiscard]] bool found_every_mode(const mcmc::Mixing& mixing, double sweeps) const {
    const Buffer<double> found = frequencies(sweeps);
    const double correlation_time = sweeps / mixing.ess;
    if (!dispersed_ || !sampler_.probes_agree(found, correlation_time, plan_.chains)) return false;
    // Chains that were given a start have not been compared with any from elsewhere.
    for (std::size_t c = 0; c < plan_.chains && !start_.empty(); ++c) {
      std::optional<Sampler::Chain> probe = sampler_.start(~c, false);
      if (!probe || !sampler_.comes_back(*probe, found, mcmc::Probing::sweeps(correlation_time)))
        return false;
    }
    return true;
  }

 private:
  using Counts = mcmc::StateCounts<std::uint64_t>;

  // Prices the whole run, and returns how many states there are to count.
  [[nodiscard]] std::size_t priced_cells(const Task& task, const Context& context) const {
    constexpr double kBytesPerState = 13;  // for the frequencies and the probes
    double joint = task.kind == Task::Kind::joint ? 1 : 0;
    for_each_variable(task.targets, [&](VarId v) { joint *= graph_.states(v); });
    const auto cells = static_cast<double>(graph_.unary.size());
    context.require_memory(sampler_.bytes(plan_.chains) + Counts::bytes(cells, plan_.chains) +
                               kBytesPerState * cells + plan_.answer_bytes(task, joint),
                           "Gibbs sampling");
    return graph_.unary.size();
  }

  [[nodiscard]] Buffer<double> frequencies(double sweeps) const {
    Buffer<double> result(graph_.unary.size());
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = counts_.total(i) / sweeps;
    return result;
  }

  const ReducedGraph& graph_;
  const mcmc::SweepPlan& plan_;
  const Sampler& sampler_;
  std::span<const State> start_;
  Counts counts_;
  std::vector<Sampler::Chain> chains_;
  bool dispersed_ = true;  // each chain found a start of its own
};

// No value if tempering would take more than `most_work`.
std::optional<Solution> run_chains(const FactorGraph& graph, const Task& task,
                                   const GibbsOptions& options, bool tempered, double most_work,
                                   const Context& context) {
  const ReducedGraph model = reduce(graph, context);
  const mcmc::SweepPlan plan(options, task);
  Sampler sampler(model, context);
  const auto affordable = [&] {
    return sampler.sweep_work() * static_cast<double>(plan.chains * (plan.burn_in + plan.sweeps)) <=
           most_work;
  };
  if (tempered && affordable()) sampler.temper(options.temperatures);
  if (!affordable()) return std::nullopt;
  Chains chains(model, sampler, plan, start_of(graph), task, context);
  return mcmc::Driver(chains, plan, task, context).run();
}

// Whether the chains are long enough for a failure to point to modes that they cannot leave.
bool is_long_run(const GibbsOptions& options) {
  constexpr double kFewestSweeps = 4 * mcmc::Mixing::kSmallestEss;
  return static_cast<double>(options.kept_sweeps()) * static_cast<double>(options.chains) >=
         kFewestSweeps;
}

// No value unless they converge.
std::optional<Solution> run_tempered(const FactorGraph& graph, const Task& task,
                                     const GibbsOptions& options, const Context& context) {
  constexpr VarId kMostVariables = 2048;
  constexpr double kMostWorkPerSweep = 6e5;  // a few seconds for the usual number of sweeps
  if (options.temperatures || graph.variable_count() > kMostVariables) return std::nullopt;
  const double sweeps = static_cast<double>(options.chains) *
                        static_cast<double>(options.dropped_sweeps() + options.kept_sweeps());
  std::optional<Solution> tempered =
      run_chains(graph, task, options, true, kMostWorkPerSweep * sweeps, context);
  if (tempered && tempered->summary.unsettled()) tempered.reset();
  return tempered;
}

std::optional<Solution> run_on_grid(const FactorGraph& graph, const Task& task,
                                    const GibbsOptions& options, bool clusters,
                                    const Context& context) {
  const auto kernels = [&](const Lattice& lattice) -> std::optional<Solution> {
    if (clusters && !grids::gains_from_clusters(lattice)) return std::nullopt;
    return grid_gibbs_with({start_of(graph), clusters}, lattice, task, options, context);
  };
  return grids::try_on_grid(graph, task, kernels, context);
}

}  // namespace
}  // namespace reduced

bool gibbs_moves_clusters(const FactorGraph& graph, const Context& context) {
  const std::optional<Lattice> lattice = recognize_lattice(graph, context);
  if (!lattice || !grids::gains_from_clusters(*lattice)) return false;
  const auto ranges = grids::measure_edges(*lattice, context);
  return ranges && ranges->site <= grids::kLargestSingleEnergy;
}

Solution general_gibbs(const FactorGraph& graph, const Task& task, const GibbsOptions& options,
                       const Context& context) {
  return reduced::run_chains(graph, task, options, options.temperatures > 1U, kInfinity, context)
      .value();
}

// Plain chains cost several times less than the others, so they go first. But a number that is
// measured on a whole image can mix slowly where every site seems to mix well.
Solution solve_gibbs(const FactorGraph& graph, const Task& task, const GibbsOptions& options,
                     const Context& context) {
  if (options.temperatures > 1U) return general_gibbs(graph, task, options, context);
  const auto if_possible = [&](auto run) -> std::optional<Solution> {
    try {
      if (reduced::is_long_run(options)) return run();
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::impossible) throw;
    }
    return std::nullopt;
  };
  const auto temper = [&] { return reduced::run_tempered(graph, task, options, context); };
  const auto cluster = [&] { return reduced::run_on_grid(graph, task, options, true, context); };

  std::optional<Solution> clustered;
  if (task.measure != nullptr) clustered = if_possible(cluster);
  if (clustered && (clustered->summary.stopped || !clustered->summary.unsettled()))
    return std::move(*clustered);
  std::optional<Solution> plain = reduced::run_on_grid(graph, task, options, false, context);
  if (!plain) plain = general_gibbs(graph, task, options, context);
  if (!plain->summary.stopped) {
    if (!plain->summary.unsettled() || !reduced::is_long_run(options)) return std::move(*plain);
    if (std::optional<Solution> tempered = if_possible(temper)) return std::move(*tempered);
    if (task.measure == nullptr) clustered = if_possible(cluster);
  }
  const bool gains = clustered && !clustered->summary.stopped &&
                     (!clustered->summary.unsettled() ||
                      clustered->summary.ess > 2 * plain->summary.ess.value_or(0));
  Solution best = std::move(gains ? *clustered : *plain);
  if (best.summary.unsettled())
    best.summary.stopped = best.summary.stopped || context.should_stop();
  return best;
}

}  // namespace sepset

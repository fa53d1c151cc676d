#include "runtime/engines/gibbs/gibbs.hpp"

#include "runtime/engines/gibbs/driver.hpp"
#include "runtime/engines/gibbs/sampler.hpp"
#include "runtime/grid_kernels/suitability.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace reduced {
namespace {

// The chains of mcmc::Driver on any graph. They all run side by side, each on one thread.
class Chains {
 public:
  Chains(const ReducedGraph& graph, const Sampler& sampler, const mcmc::SweepPlan& plan,
         const Task& task, const Context& context)
      : graph_(graph),
        plan_(plan),
        sampler_(sampler),
        counts_(priced_cells(task, context), plan.chains, context) {}

  [[nodiscard]] std::size_t lanes() const { return plan_.chains; }
  [[nodiscard]] std::size_t slice() const {
    constexpr double kSliceWork = 0x1p19;  // in table entries
    constexpr double kWorkPerSweep = 16;
    return static_cast<std::size_t>(1 + kSliceWork / (sampler_.sweep_work() + kWorkPerSweep));
  }
  [[nodiscard]] State states(VarId v) const { return graph_.states(v); }
  [[nodiscard]] State state(std::size_t lane, VarId v) const { return chains_[lane].states[v]; }
  auto& counts() { return counts_; }

  void start(std::size_t c) {
    std::optional<Sampler::Chain> chain;
    if (dispersed_) chain = sampler_.start(c, c == 0);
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
    return dispersed_ &&
           sampler_.probes_agree(frequencies(sweeps), sweeps / mixing.ess, plan_.chains);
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
  Chains chains(model, sampler, plan, task, context);
  return mcmc::Driver(chains, plan, task, context).run();
}

// Whether the chains ran long enough for their failure to point to modes that they cannot leave.
bool calls_for_tempering(const FactorGraph& graph, const Summary& summary,
                         const GibbsOptions& options) {
  constexpr VarId kMostVariables = 2048;
  constexpr double kFewestSweeps = 4 * mcmc::Mixing::kSmallestEss;
  return !options.temperatures && !summary.stopped && summary.unsettled() &&
         graph.variable_count() <= kMostVariables &&
         static_cast<double>(options.kept_sweeps()) * static_cast<double>(options.chains) >=
             kFewestSweeps;
}

}  // namespace
}  // namespace reduced

Solution general_gibbs(const FactorGraph& graph, const Task& task, const GibbsOptions& options,
                       const Context& context) {
  return reduced::run_chains(graph, task, options, options.temperatures > 1U, kInfinity, context)
      .value();
}

Solution solve_gibbs(const FactorGraph& graph, const Task& task, const GibbsOptions& options,
                     const Context& context) {
  constexpr double kMostWorkPerSweep = 6e5;  // a few seconds for the usual number of sweeps
  if (options.temperatures > 1U) return general_gibbs(graph, task, options, context);
  Solution plain =
      grids::on_grid_or_graph(grid_gibbs, general_gibbs, graph, task, options, context);
  if (!reduced::calls_for_tempering(graph, plain.summary, options)) return plain;
  const double sweeps = static_cast<double>(options.chains) *
                        static_cast<double>(options.dropped_sweeps() + options.kept_sweeps());
  try {
    std::optional<Solution> tempered =
        reduced::run_chains(graph, task, options, true, kMostWorkPerSweep * sweeps, context);
    if (tempered && !tempered->summary.unsettled()) return std::move(*tempered);
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
  }
  plain.summary.stopped = context.should_stop();
  return plain;
}

}  // namespace sepset

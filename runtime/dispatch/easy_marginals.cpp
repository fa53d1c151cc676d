#include "runtime/dispatch/easy_marginals.hpp"

#include <algorithm>

#include "runtime/dispatch/engines.hpp"
#include "runtime/engines/exact/reduction/compact.hpp"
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
      const auto [low, high] = std::ranges::minmax(group.tables.stored(i));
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

importance::Estimate estimate_of(Solution chains, std::span<const double> beliefs, double draws) {
  importance::Estimate estimate{.cells = std::move(chains.probabilities)};
  for (std::size_t i = 0; i < beliefs.size(); ++i) {
    const double p = (beliefs[i] + estimate.cells[i]) / 2;
    estimate.errors.push_back(std::sqrt((p * (1 - p) + 1 / draws) / chains.summary.ess.value()));
    estimate.cell_error = std::max(estimate.cell_error, estimate.errors.back());
  }
  return estimate;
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
  GibbsOptions options{.temperatures = 1};
  const auto chains = static_cast<double>(options.chains);
  const double affordable =
      kShare * effort * exact::kUsualWork / exact::table_entries(graph) / chains;
  options.sweeps = static_cast<std::size_t>(std::clamp(affordable, 500.0, 16000.0));
  options.burn_in = options.sweeps / 10;
  Solution sampled = run_engine(options, graph, task, context);
  if (sampled.summary.stopped) {
    beliefs.summary.stopped = true;
    return beliefs;
  }
  if (sampled.summary.unsettled()) return std::nullopt;
  const importance::Estimate estimate = estimate_of(std::move(sampled), beliefs.probabilities,
                                                    chains * static_cast<double>(options.sweeps));
  const std::optional<double> distance =
      importance::distance_if_borne_out(beliefs.probabilities, estimate);
  if (!distance) return std::nullopt;
  beliefs.summary.standard_error = std::max(estimate.cell_error, *distance / 2);
  return beliefs;
}

}  // namespace sepset

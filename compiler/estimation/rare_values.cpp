#include "compiler/estimation/rare_values.hpp"

#include <algorithm>

#include "runtime/dispatch/solve.hpp"

namespace sepset {
namespace {

void estimate_event(FactorGraph graph, RareValues& rare, double effort, const Context& context) {
  const State states = graph.block_of(rare.variable).cardinality;
  const auto solved = [&](VarId v) {
    const Task task{.kind = Task::Kind::joint, .targets = {{v, 1}}};
    return std::move(solve(graph, {&task, 1}, AutoOptions{effort}, context).front());
  };
  const VarId event = graph.add_block(1, 2, 0, VariableBlock::Role::determined_helper);
  Buffer<double> table(2 * static_cast<std::size_t>(states), 0.0);
  for (State s = 0; s < states; ++s) table[2 * s + std::ranges::count(rare.states, s)] = 1;
  graph.add_factor(std::array{rare.variable, event}, Tables::Scale::weight, std::move(table))
      .conditional = true;
  const Solution chance = solved(event);
  if (!chance.summary.exact && !chance.summary.standard_error) return;
  std::vector<double> each(rare.states.size(), chance.probabilities[1]);
  if (each.size() > 1 && each[0] > 0) {
    graph.clamp(event, 1);
    const Solution within = solved(rare.variable);
    for (std::size_t k = 0; k < each.size(); ++k) each[k] *= within.probabilities[rare.states[k]];
  }
  rare.probabilities = std::move(each);
  rare.error = chance.summary.standard_error.value_or(0);
  rare.unsettled = chance.summary.unsettled();
}

}  // namespace

Estimates estimate_with_rare_values(const Readout& readout, std::span<const Solution> solutions,
                                    double effort, const Context& context) {
  constexpr double kEventsPerEffort = 4;
  Estimates found = readout.read(solutions);
  std::vector<RareValues> events = readout.rare_values(solutions);
  if (events.empty() || found.summary.stopped) return found;
  const double share = std::min(1.0, kEventsPerEffort / static_cast<double>(events.size()));
  for (std::size_t k = 0; k < events.size(); ++k) {
    try {
      estimate_event(readout.graph(), events[k], effort * share, context.keyed(k + 1));
    } catch (const NoAnswer&) {  // the marginals' wide error stands
      if (context.should_stop()) break;
    }
  }
  std::erase_if(events, [](const RareValues& rare) { return rare.probabilities.empty(); });
  found = readout.read(solutions, events);
  found.summary.stopped = context.should_stop();
  if (std::ranges::any_of(events, &RareValues::unsettled)) found.summary.converged = false;
  return found;
}

}  // namespace sepset

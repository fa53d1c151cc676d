#include "runtime/dispatch/whole_tables.hpp"

#include "runtime/elimination/join_graph/log_model.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"

namespace sepset {

bool has_long_runs(const FactorGraph& graph) {
  constexpr double kMostUnlisted = 1e7;
  double unlisted = 0;
  for (const FactorGroup& group : graph.groups) {
    unlisted += static_cast<double>(group.count) *
                (static_cast<double>(group.tables.size) - reduced::message_entries(group));
  }
  return unlisted > kMostUnlisted;
}

std::optional<Solution> eliminate_runs(const FactorGraph& graph, const Task& task,
                                       std::string_view engine, const Context& context) {
  if (!has_long_runs(graph)) return std::nullopt;
  const Elimination elimination(graph, {&task, 1}, context);
  if (!elimination.cost().fits || elimination.cost().entries > exact::kUsualWork)
    return std::nullopt;
  Solution solution = std::move(elimination.solve(context).front());
  solution.summary.engine = engine;
  return solution;
}

}  // namespace sepset

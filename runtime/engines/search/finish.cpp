#include "runtime/engines/search/finish.hpp"

#include <numeric>

#include "runtime/elimination/blocks/block_order.hpp"
#include "runtime/elimination/ordering/greedy.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/engines/search/subproblem.hpp"
#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::search {
namespace {

constexpr double kWorkPerCliqueEntry = 1.5;

// Of planning, in the exact engine.
double fixed_work(const ReducedGraph& graph) {
  return 3e4 + 200 * pass_work(graph) + 10 * count_entries(graph);
}

FactorGraph to_factor_graph(const ReducedGraph& graph) {
  FactorGraph out;
  for (VarId v = 0; v < graph.variable_count(); ++v) {
    out.add_block(1, graph.states(v));
    const std::span<const double> unary = graph.unary_of(v);
    out.add_factor({&v, 1}, Tables::Scale::energy, {unary.begin(), unary.end()});
  }
  std::vector<VarId> scope;
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    scope.clear();
    for (const Edge& edge : graph.scope(f)) scope.push_back(edge.variable);
    Buffer<double> table(graph.energies_of(f), graph.energies_of(f) + graph.table_of(f).size);
    for (double& energy : table) energy *= graph.factors[f].multiplier;
    out.add_factor(scope, Tables::Scale::energy, std::move(table));
  }
  return out;
}

}  // namespace

double elimination_work(const ReducedGraph& graph, double most_work, Meter& meter) {
  if (fixed_work(graph) > most_work) return kInfinity;
  std::vector<Index> variables(graph.variable_count());
  std::iota(variables.begin(), variables.end(), 0);
  std::vector<Index> factors(graph.factor_count());
  std::iota(factors.begin(), factors.end(), 0);
  // The exact engine often finds an order that is many times better than the first.
  const double hope = most_work > 1e8 ? 8 : 1;
  const exact::GreedyOrder order = exact::order_greedily(
      reduced::hypergraph_of(graph, variables, variables, factors),
      {exact::Heuristic::Rule::weighted_fill}, hope * most_work, meter.context);
  meter.spent += order.work + 5 * pass_work(graph);
  if (!order.cost.complete) return kInfinity;
  return std::min(fixed_work(graph) + kWorkPerCliqueEntry * order.cost.entries / 2, most_work / 2);
}

bool eliminate(const ReducedGraph& graph, Incumbent& best, double limit, Meter& meter) {
  meter.context.require_memory(8 * count_entries(graph) + 100 * pass_work(graph), "elimination");
  const FactorGraph whole = to_factor_graph(graph);
  const Task task{.kind = Task::Kind::map, .targets = {{0, whole.variable_count()}}};
  const Elimination elimination(whole, {&task, 1}, meter.context);
  const double work = kWorkPerCliqueEntry * elimination.cost().entries;
  meter.spent += fixed_work(graph) + std::min(work / 8, (limit - meter.spent) / 4);
  if (!elimination.cost().fits || meter.past(limit - work)) return false;
  meter.spent += work;
  best.offer({graph, std::move(elimination.solve(meter.context).front().states)});
  return true;
}

Core::Core(const ReducedGraph& graph, Incumbent& best, const Request& request, Meter& meter)
    : graph_(graph), best_(best), request_(request), meter_(meter) {}

// Takes in the factors that cost something at x_.
bool Core::grow(const Dual& dual) {
  const double negligible = kTie * best_.energy / graph_.factor_count();
  std::vector<bool> grown = inside_;
  for (std::uint32_t f = 0; f < graph_.factor_count(); ++f) {
    if (dual.residual(f, graph_.entry(f, x_.data())) <= negligible) continue;
    for (const Edge& edge : graph_.scope(f)) grown[edge.variable] = true;
  }
  // And their neighbours, if that is little, since each round starts from nothing.
  constexpr double kLeastGrowth = 1.2;
  const auto size = [](const std::vector<bool>& set) {
    return static_cast<double>(std::ranges::count(set, true));
  };
  std::vector<VarId> front;
  for (VarId v = 0; v < grown.size(); ++v) {
    if (grown[v] && !inside_[v]) front.push_back(v);
  }
  const double wanted = (kLeastGrowth - 1) * size(inside_);
  for (std::size_t i = 0; i < front.size() && static_cast<double>(front.size()) < wanted; ++i) {
    graph_.for_each_neighbour(front[i], [&](VarId u) {
      if (!grown[u]) front.push_back(u);
      grown[u] = true;
    });
  }
  meter_.spent += 5 * pass_work(graph_);
  return std::exchange(inside_, grown) != grown;
}

ReducedGraph Core::core_graph(const Dual& dual, std::vector<VarId>& members) {
  GraphBuilder builder(meter_);
  std::vector<Index> renamed(graph_.variable_count(), kNone);
  for (VarId v = 0; v < renamed.size(); ++v) {
    if (!inside_[v]) continue;
    members.push_back(v);
    renamed[v] = builder.add_variable(graph_.states(v));
    std::ranges::copy(dual.costs(v), builder.table({&renamed[v], 1}).begin());
  }
  std::vector<VarId> scope;
  for (std::uint32_t f = 0; f < graph_.factor_count(); ++f) {
    scope.clear();
    for (const Edge& edge : graph_.scope(f)) scope.push_back(renamed[edge.variable]);
    if (std::ranges::count(scope, kNone) > 0) continue;
    const std::span<double> table = builder.table(scope);
    for (std::size_t i = 0; i < table.size(); ++i) table[i] += dual.residual(f, i);
    meter_.spent += 4.0 * static_cast<double>(table.size() * scope.size());
  }
  return std::move(builder).finish();
}

double Core::advance(const Dual& dual, double limit) {
  if (inside_.empty()) {
    inside_.resize(graph_.variable_count());
    for (VarId v = 0; v < inside_.size(); ++v) x_.push_back(reduced::least_state(dual.costs(v)));
    given_up_ = !grow(dual);
  }
  constexpr double kLargestShare = 0.75;
  given_up_ |= static_cast<double>(std::ranges::count(inside_, true)) >
               kLargestShare * graph_.variable_count();
  if (given_up_) return 0;

  std::vector<VarId> members;
  ReducedGraph core;
  States y;
  try {
    core = core_graph(dual, members);
    for (const VarId v : members) y.push_back(x_[v]);
    meter_.spent += 5 * core.sweep_work();
    reduced::make_feasible(core, y, meter_.context, {.effort = 0.01});
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::impossible) throw;
    return kInfinity;
  }
  const double work = patience_ * (std::max(limit - meter_.spent, 0.0) + 100 * count_entries(core));
  const Request part{Request::Methods::exact, std::min(request_.limit, meter_.spent + work)};
  const double gap = minimize(core, y, part, meter_);
  for (VarId v = 0; v < x_.size(); ++v) x_[v] = reduced::least_state(dual.costs(v));
  for (std::size_t i = 0; i < members.size(); ++i) x_[members[i]] = y[i];
  best_.offer({graph_, x_});
  if (gap > 0) {
    patience_ *= 2;
  } else {
    given_up_ = !grow(dual);
  }
  return dual.bound() + core.constant_energy + core.energy(y) - gap;
}

}  // namespace sepset::search

#include "runtime/elimination/join_graph/log_model.hpp"

#include <optional>

namespace sepset::exact {
namespace {

double entry_at(const LogModel& model, Index f, std::span<const State> x) {
  std::size_t entry = 0;
  for (const Index v : model.shape.edges[f]) entry = entry * model.shape.cardinality[v] + x[v];
  return model.table(f)[entry];
}

// ln of the sum over v of the tables' product, if it is constant. `x` is any state.
std::optional<double> constant_sum(const LogModel& model, Index v, std::span<const Index> tables,
                                   std::span<State> x) {
  constexpr double kMostEntries = 1 << 13;
  constexpr double kRounding = 1e-15;
  const std::vector<State>& states = model.shape.cardinality;
  std::vector<Index> others;
  double entries = states[v];
  for (const Index f : tables) {
    for (const Index u : model.shape.edges[f]) {
      if (u == v || std::ranges::count(others, u) > 0) continue;
      entries *= states[u];
      if (entries > kMostEntries) return std::nullopt;
      others.push_back(u);
      x[u] = 0;
    }
  }
  std::optional<double> first;
  for (bool more = true; more;) {
    double sum = -kInfinity;
    for (x[v] = 0; x[v] < states[v]; ++x[v]) {
      double product = 0;
      for (const Index f : tables) product += entry_at(model, f, x);
      sum = log_sum(sum, product);
    }
    if (!first) first = sum;
    if (!(std::abs(sum - *first) <= kRounding)) return std::nullopt;
    more =
        std::ranges::any_of(others, [&](Index u) { return (x[u] = (x[u] + 1) % states[u]) != 0; });
  }
  return first;
}

// The same variables, with the tables that `keeps`.
LogModel select_tables(const LogModel& model, FunctionRef<bool(Index)> keeps) {
  LogModel result{.shape = {model.shape.cardinality, model.shape.stage}};
  for (Index f = 0; f < model.shape.edges.size(); ++f) {
    if (!keeps(f)) continue;
    result.shape.edges.add(model.shape.edges[f]);
    result.logs.insert(result.logs.end(), model.table(f).begin(), model.table(f).end());
    result.starts.push_back(result.logs.size());
    result.conditional.push_back(model.conditional[f]);
  }
  result.has_zeros = std::ranges::count(result.logs, -kInfinity) > 0;
  return result;
}

}  // namespace

double LogModel::log_weight(std::span<const State> x) const {
  double total = constant;
  for (Index f = 0; f < shape.edges.size(); ++f) total += entry_at(*this, f, x);
  return total;
}

FactorGraph LogModel::to_graph() const {
  FactorGraph graph{.constant_energy = -constant};
  for (Index v = 0, end = 0; v < shape.size(); v = end) {
    while (end < shape.size() && shape.cardinality[end] == shape.cardinality[v]) ++end;
    graph.add_block(end - v, shape.cardinality[v]);
  }
  graph.groups.reserve(shape.edges.size());
  for (Index f = 0; f < shape.edges.size(); ++f) {
    Buffer<double> energies(table(f).begin(), table(f).end());
    for (double& energy : energies) energy = 0 - energy;
    graph.add_factor(shape.edges[f], Tables::Scale::energy, std::move(energies));
  }
  return graph;
}

LogModel LogModel::support() const {
  LogModel result =
      select_tables(*this, [&](Index f) { return std::ranges::count(table(f), -kInfinity) > 0; });
  for (double& value : result.logs) value = value == -kInfinity ? value : 0;
  return result;
}

void LogModel::drop_constant_sums(std::span<const Index> kept) {
  constexpr std::size_t kMostTables = 256;  // so that a hub is not looked at again and again
  const Lists tables_of = shape.edges.inverse(shape.size());
  std::vector<bool> skipped(shape.size());
  for (const Index v : kept) skipped[v] = true;
  std::vector<bool> dropped(shape.edges.size());
  std::vector<State> x(shape.size());
  std::vector<Index> pending(shape.size());
  std::iota(pending.begin(), pending.end(), 0);
  std::vector<Index> tables;
  double total = constant;
  while (!pending.empty()) {
    const Index v = pending.back();
    pending.pop_back();
    if (skipped[v] || tables_of[v].size() > kMostTables) continue;
    tables.assign(tables_of[v].begin(), tables_of[v].end());
    std::erase_if(tables, [&](Index f) { return dropped[f]; });
    const std::optional<double> sum = constant_sum(*this, v, tables, x);
    if (!sum || tables.empty()) continue;
    total += *sum - std::log(shape.cardinality[v]);
    for (const Index f : tables) {
      dropped[f] = true;
      pending.insert(pending.end(), shape.edges[f].begin(), shape.edges[f].end());
    }
  }
  *this = select_tables(*this, [&](Index f) { return !dropped[f]; });
  constant = total;
}

Cells::Cells(const LogModel& model, std::vector<Index> of, bool together)
    : variables(std::move(of)), joint(together), places(variables.size()), size(joint ? 1 : 0) {
  for (std::size_t n = 0; n < variables.size(); ++n) {
    const std::size_t i = joint ? variables.size() - 1 - n : n;
    const State states = model.shape.cardinality[variables[i]];
    places[i] = std::exchange(size, joint ? size * states : size + states);
  }
}

void Sums::add(double other_log_z, std::span<const double> other_cells) {
  if (other_log_z == -kInfinity) return;
  const double before = std::exchange(log_z, log_sum(log_z, other_log_z));
  const double own = std::exp(before - log_z);
  const double other = std::exp(other_log_z - log_z);
  cells.resize(other_cells.size(), 0.0);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i] = (own * cells[i] + other * other_cells[i]) / (own + other);
  }
}

}  // namespace sepset::exact

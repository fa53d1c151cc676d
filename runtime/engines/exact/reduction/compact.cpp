#include "runtime/engines/exact/reduction/compact.hpp"

#include <algorithm>
#include <map>

#include "runtime/graph/sparse_tables.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::exact {
namespace {

Flags priced_targets(const FactorGraph& graph, const Task& task, const Context& context) {
  constexpr double kBytesPerItem = 100;
  const auto items = static_cast<double>(graph.variable_count() + graph.factor_count());
  try {
    context.require_memory(2 * sizeof(double) * table_entries(graph) + kBytesPerItem * items,
                           "a copy of every table");
  } catch (const NoAnswer& error) {
    if (!has_sparse_tables(graph)) throw;
    throw NoAnswer(error.reason(),
                   std::string(error.what()) +
                       "; this engine writes out sparse tables, so use auto or bp, which do not");
  }
  return also_flagging(Flags(graph.variable_count(), 0), task.targets);
}

// The tables by their variables, if many of those on a pair repeat one, as from a plate over both
// (i, j) and (j, i). A conditional stays apart.
std::optional<Lists> find_repeated_pairs(const LogModel& model) {
  constexpr Index kManyTables = 4096;
  const Lists& edges = model.shape.edges;
  if (edges.size() < kManyTables) return std::nullopt;
  std::map<std::pair<Index, Index>, Index> pairs;
  Buffer<Index> keys(edges.size());
  Index count = 0;
  for (Index f = 0; f < edges.size(); ++f) {
    keys[f] = edges[f].size() == 2 && !model.conditional[f]
                  ? pairs.try_emplace(std::minmax(edges[f][0], edges[f][1]), count).first->second
                  : count;
    if (keys[f] == count) ++count;
  }
  if (count > edges.size() - edges.size() / 4) return std::nullopt;
  return Lists::by_key(keys, count);
}

// Every pass of an engine pays for each table.
void merge_repeated_pairs(LogModel& model) {
  const std::optional<Lists> alike = find_repeated_pairs(model);
  if (!alike) return;
  const std::vector<State>& states = model.shape.cardinality;
  LogModel merged{.shape = {states, model.shape.stage},
                  .constant = model.constant,
                  .has_zeros = model.has_zeros};
  for (Index k = 0; k < alike->size(); ++k) {
    const Index first = (*alike)[k][0];
    const std::span<const Index> scope = model.shape.edges[first];
    merged.logs.insert(merged.logs.end(), model.table(first).begin(), model.table(first).end());
    const std::span<double> sum = std::span(merged.logs).subspan(merged.starts.back());
    for (const Index f : (*alike)[k].subspan(1)) {
      const bool turned = model.shape.edges[f][0] != scope[0];
      const std::size_t rows = states[scope[0]];
      const std::size_t cols = states[scope[1]];
      for (std::size_t i = 0; i < sum.size(); ++i)
        sum[i] += model.table(f)[turned ? i % cols * rows + i / cols : i];
    }
    const double peak = std::ranges::max(sum);
    if (peak == -kInfinity) throw NoAnswer::impossible();
    for (double& value : sum) value -= peak;
    merged.constant += peak;
    merged.starts.push_back(merged.logs.size());
    merged.shape.edges.add(scope);
    merged.conditional.push_back(model.conditional[first]);
  }
  model = std::move(merged);
}

}  // namespace

double table_entries(const FactorGraph& graph) {
  double entries = 0;
  for (const FactorGroup& group : graph.groups) {
    entries += static_cast<double>(group.count) * static_cast<double>(group.tables.size);
  }
  return entries;
}

Compact::Compact(const FactorGraph& graph, const Task& task, const Context& context)
    : task_(task),
      targets_(priced_targets(graph, task, context)),
      dense_(with_dense_tables(graph, "this engine", context)),
      reduction_(dense_, targets_, context),
      local_(graph.variable_count(), kNone) {
  constexpr double kTighteningWork = 5e7;
  reduction_.tighten(kTighteningWork, context);
  const Network& network = reduction_.network();
  const Relevance relevance = find_relevant(network, targets_);
  for (VarId v = 0; v < local_.size(); ++v) {
    const State states = reduction_.domains().size(v);
    if (relevance.kept[v] != 0 && states > 1) local_[v] = model_.shape.add_variable(states);
  }
  model_.constant = -graph.constant_energy;
  for (Index f = 0; f < network.scopes.size(); ++f) {
    if (relevance.keeps_factor(network, f)) add_table(f);
  }
  if (task.kind == Task::Kind::map) return;
  merge_repeated_pairs(model_);
  std::vector<Index> wanted;
  double rows = 1;
  for_each_variable(task.targets, [&](VarId v) {
    if (local_[v] != kNone) wanted.push_back(local_[v]);
    if (task.kind == Task::Kind::joint) rows *= network.cardinality[v];
  });
  context.require_memory(2 * rows * sizeof(double), "the joint table");
  model_.drop_constant_sums(wanted);
  if (task.kind == Task::Kind::log_z || task.kind == Task::Kind::sample) return;
  cells_ = Cells(model_, std::move(wanted), task.kind == Task::Kind::joint);
}

void Compact::add_table(Index factor) {
  const Network& network = reduction_.network();
  const FactorGroup& group = network.group(factor);
  const double multiplier = group.tables.multiplier(network.place_in_group(factor));
  if (multiplier == 0) return;
  const auto add = [&](double stored) {
    const bool weight = group.tables.scale == Tables::Scale::weight;
    model_.logs.push_back(weight ? std::log(stored) : -multiplier * stored);
  };
  const TableView view = reduction_.view(factor);
  if (view.rank == 0) {
    add(*view.values);
  } else {
    view.for_each_row([&](const double* row, const State*) {
      for (State i = 0; i < view.last().size; ++i) add(row[view.last().offset(i)]);
      return true;
    });
  }
  const std::span<double> table = std::span(model_.logs).subspan(model_.starts.back());
  const auto [least, peak] = std::ranges::minmax(table);
  if (peak == -kInfinity) throw NoAnswer::impossible();
  model_.constant += peak;
  if (least == peak) {
    model_.logs.resize(model_.starts.back());
    return;
  }
  for (double& value : table) value -= peak;
  model_.has_zeros = model_.has_zeros || least == -kInfinity;
  model_.starts.push_back(model_.logs.size());
  model_.shape.add_edge(reduction_.scope(factor), local_);
  model_.conditional.push_back(group.conditional &&
                               view.last().variable == network.scopes[factor].back());
}

Buffer<double> Compact::probabilities(std::span<const double> values) const {
  const Domains& domains = reduction_.domains();
  const std::vector<State>& cardinality = reduction_.network().cardinality;
  Buffer<double> result;
  if (task_.kind == Task::Kind::marginals) {
    const double* next = values.data();
    for_each_variable(task_.targets, [&](VarId v) {
      const std::size_t start = result.size();
      result.resize(start + cardinality[v], 0.0);
      for (const State s : domains[v]) result[start + s] = local_[v] == kNone ? 1 : *next++;
    });
  } else if (task_.kind == Task::Kind::joint) {
    std::vector<std::size_t> rows{0};
    std::size_t size = 1;
    for_each_variable(task_.targets, [&](VarId v) {
      size *= cardinality[v];
      for (const std::size_t row : std::exchange(rows, {})) {
        for (const State s : domains[v]) rows.push_back(row * cardinality[v] + s);
      }
    });
    result.assign(size, 0.0);
    for (std::size_t i = 0; i < rows.size(); ++i) result[rows[i]] = values[i];
  }
  return result;
}

std::vector<State> Compact::states(std::span<const State> x) const {
  std::vector<State> result(local_.size());
  for (VarId v = 0; v < result.size(); ++v) {
    result[v] = reduction_.domains()[v][local_[v] == kNone ? 0 : x[local_[v]]];
  }
  return result;
}

}  // namespace sepset::exact

#include "runtime/reduced_graph/reduced_graph.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/reduced_graph/line_messages.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::reduced {

bool ReducedGraph::is_spring(const Table& table) const {
  return table.runs != nullptr && is_convex_line(table.runs->sparsity(), &energies[table.first]);
}

double ReducedGraph::energy(std::span<const State> x) const {
  double total = 0;
  for (VarId v = 0; v < variable_count(); ++v) total += unary[first_state[v] + x[v]];
  for (std::uint32_t f = 0; f < factor_count(); ++f) total += factor_energy(f, x.data());
  return total;
}

std::vector<State> ReducedGraph::unary_minimum() const {
  std::vector<State> x(variable_count());
  for (VarId v = 0; v < x.size(); ++v) x[v] = least_state(unary_of(v));
  return x;
}

double ReducedGraph::sweep_work() const {
  auto work = static_cast<double>(unary.size());
  for (const Link link : links.items()) {
    const Table& table = table_of(link.factor);
    if (table.runs != nullptr) {
      work += static_cast<double>(table.runs->sparsity().listed() + edges[link.edge].states);
    } else {
      work += static_cast<double>(table.sparse ? table.allowed : table.size);
    }
  }
  return work;
}

std::size_t ReducedGraph::sweep_grain() const {
  constexpr double kEntries = 1 << 17;
  return 1 + static_cast<std::size_t>(kEntries * variable_count() / (sweep_work() + 1));
}

std::vector<VarId> ReducedGraph::linked_variables() const {
  std::vector<VarId> variables;
  for (VarId v = 0; v < variable_count(); ++v) {
    if (!links_of(v).empty()) variables.push_back(v);
  }
  return variables;
}

double ReducedGraph::finish_table(std::span<const Edge> scope, std::size_t size, bool conditional) {
  Table table{.first = energies.size() - size,
              .first_tuple = tuples.size(),
              .size = static_cast<std::uint32_t>(size),
              .conditional = conditional};
  const std::span<double> values(energies.data() + table.first, size);
  const double lowest = *std::min_element(values.begin(), values.end());
  if (lowest == kInfinity) throw NoAnswer::impossible();
  for (double& value : values) {
    value -= lowest;
    if (value == kInfinity) continue;
    ++table.allowed;
    table.highest = std::max(table.highest, value);
  }
  // A tuple costs a step per variable, where a dense entry costs one.
  constexpr std::size_t kSmallTable = 32;  // has too few zeros to be worth skipping
  table.sparse = size >= kSmallTable && table.allowed * scope.size() <= size;
  for (std::uint32_t index = 0; table.sparse && index < size; ++index) {
    if (values[index] == kInfinity) continue;
    for (const Edge& edge : scope) tuples.push_back(index / edge.stride % edge.states);
    tuples.push_back(index);
  }
  has_zeros = has_zeros || table.has_zeros();
  largest_table = std::max(largest_table, size);
  tables.push_back(table);
  return lowest;
}

double ReducedGraph::finish_runs(std::shared_ptr<const Sparsity> sparsity, bool conditional) {
  if (indexes.empty() || &indexes.back()->sparsity() != sparsity.get())
    indexes.push_back(std::make_shared<const RunIndex>(std::move(sparsity)));
  const Sparsity& runs = indexes.back()->sparsity();
  Table table{.first = energies.size() - runs.numbers(),
              .runs = indexes.back().get(),
              .size = static_cast<std::uint32_t>(runs.numbers()),
              .conditional = conditional};
  const std::span<double> values(energies.data() + table.first, table.size);
  double& background = values[Sparsity::kBackground];
  if (runs.listed() == runs.entries()) background = std::ranges::max(values.subspan(1));
  const double lowest = std::ranges::min(values);
  if (lowest == kInfinity) throw NoAnswer::impossible();
  for (double& value : values) {
    value -= lowest;
    if (value < kInfinity) table.highest = std::max(table.highest, value);
  }

  table.sparse = background == kInfinity;
  table.allowed = table.sparse ? runs.listed() : runs.entries();
  if (table.sparse && std::ranges::count(values, kInfinity) > 1) {
    runs.for_each_listed([&](std::span<const State>, std::size_t place) {
      table.allowed -= values[place] == kInfinity ? 1 : 0;
    });
  }
  has_zeros = has_zeros || table.has_zeros();
  const std::size_t states = std::reduce(runs.shape().begin(), runs.shape().end(), std::size_t{0});
  largest_table = std::max({largest_table, values.size(), states});
  tables.push_back(table);
  return lowest;
}

void ReducedGraph::link() {
  links = {};  // frees the old ones first
  links = ListsOf<Link>(variable_count(), [&](auto add) {
    for (std::uint32_t f = 0; f < factor_count(); ++f) {
      for (std::uint32_t e = factors[f].first_edge; e < factors[f + 1].first_edge; ++e) {
        add(edges[e].variable, {f, e});
      }
    }
  });
}

Traversal traverse(const ReducedGraph& graph) {
  const VarId count = graph.variable_count();
  Traversal result{.parent = std::vector<std::uint32_t>(count, kNone)};
  result.order.reserve(count);
  std::vector<bool> seen(count);
  std::vector<bool> crossed(graph.factor_count());
  const auto reach = [&](VarId v, std::uint32_t factor) {
    seen[v] = true;
    result.parent[v] = factor;
    result.order.push_back(v);
  };
  for (VarId root = 0, next = 0; root < count; ++root) {
    if (!seen[root]) reach(root, kNone);
    for (; next < result.order.size(); ++next) {
      const VarId v = result.order[next];
      for (const Link link : graph.links_of(v)) {
        if (crossed[link.factor]) continue;
        crossed[link.factor] = true;
        for (const Edge& edge : graph.scope(link.factor)) {
          if (!seen[edge.variable]) {
            reach(edge.variable, link.factor);
          } else if (edge.variable != v) {
            result.forest = false;
          }
        }
      }
    }
  }
  return result;
}

State least_state(std::span<const double> energies) {
  return std::min_element(energies.begin(), energies.end()) - energies.begin();
}

Buffer<double> select_targets(const ReducedGraph& graph, const VarRanges& targets,
                              std::span<const double> values) {
  Buffer<double> selected;
  for (const VarRange range : targets) {
    selected.insert(selected.end(), values.data() + graph.first_state[range.first],
                    values.data() + graph.first_state[range.end()]);
  }
  return selected;
}

}  // namespace sepset::reduced

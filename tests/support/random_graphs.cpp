#include "tests/support/random_graphs.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/graph/sparse_tables.hpp"

namespace sepset::test {
namespace {

class GraphMaker {
 public:
  GraphMaker(std::uint64_t seed, const GraphRecipe& recipe)
      : random_(seed), recipe_(recipe), component_(recipe.variables) {
    std::iota(component_.begin(), component_.end(), 0);
  }

  FactorGraph make() && {
    for (VarId v = 0; v < recipe_.variables; ++v) {
      const auto spread = static_cast<std::uint32_t>(recipe_.most_states - recipe_.least_states);
      graph_.add_block(1, recipe_.least_states + static_cast<State>(random_.below(spread + 1)));
    }
    const bool directed = recipe_.kind == GraphRecipe::Kind::directed;
    if (recipe_.kind != GraphRecipe::Kind::undirected) {
      for (VarId v = 0; v < recipe_.variables; ++v) {
        if (directed || chance(0.6)) add_conditional(v);
      }
    }
    if (!directed) {
      const VarId count = recipe_.variables / 2 + random_.below(recipe_.variables + 1);
      for (VarId i = 0; i < count; ++i) add_potential();
      graph_.constant_energy = random_.uniform() - 0.5;
    }
    for (VarId v = 0; v < recipe_.variables; ++v) {
      if (chance(recipe_.clamps)) graph_.clamp(v, static_cast<State>(random_.below(states(v))));
    }
    return std::move(graph_);
  }

 private:
  bool chance(double p) { return random_.uniform() < p; }
  [[nodiscard]] std::uint32_t states(VarId v) const { return graph_.blocks[v].cardinality; }

  double draw_energy() {
    const double unit = recipe_.ties ? random_.below(2) : 2 * random_.uniform() - 1;
    return recipe_.strength * unit;
  }

  // `last`, after some variables below `bound`.
  std::vector<VarId> draw_scope(VarId last, VarId bound) {
    std::vector<VarId> scope{last};
    const std::uint32_t tries = bound == 0 ? 0 : random_.below(recipe_.most_arity + 1);
    for (std::uint32_t i = 0; i < tries && scope.size() < recipe_.most_arity; ++i) {
      const VarId v = random_.below(bound);
      if (std::find(scope.begin(), scope.end(), v) != scope.end()) continue;
      const VarId joined = component_[v];
      const VarId kept = component_[last];
      if (recipe_.forest && joined == kept) continue;
      std::replace(component_.begin(), component_.end(), joined, kept);
      scope.insert(scope.begin(), v);
    }
    return scope;
  }

  [[nodiscard]] std::size_t table_size(const std::vector<VarId>& scope) const {
    std::size_t size = 1;
    for (const VarId v : scope) size *= states(v);
    return size;
  }

  void add_conditional(VarId child) {
    const std::vector<VarId> scope = draw_scope(child, child);
    const bool function = scope.size() > 1 && chance(recipe_.deterministic);
    Buffer<double> table(table_size(scope));
    for (std::size_t start = 0; start < table.size(); start += states(child)) {
      const std::span<double> row(&table[start], states(child));
      for (double& p : row) {
        p = function || chance(recipe_.zeros) ? 0
                                              : std::exp(std::clamp(draw_energy(), -300., 300.));
      }
      if (*std::max_element(row.begin(), row.end()) == 0) row[random_.below(states(child))] = 1;
      const double sum = std::accumulate(row.begin(), row.end(), 0.0);
      for (double& p : row) p /= sum;
    }
    graph_.add_factor(scope, Tables::Scale::weight, std::move(table)).conditional = true;
  }

  void add_potential() {
    const std::vector<VarId> scope =
        draw_scope(random_.below(recipe_.variables), recipe_.variables);
    const std::size_t size = table_size(scope);
    const std::size_t count = !recipe_.forest && chance(0.25) ? 2 : 1;
    const auto layout = static_cast<Tables::Layout>(random_.below(3));
    const bool scaled = layout == Tables::Layout::scaled;
    const bool weights = !scaled && recipe_.strength < 300 && chance(0.5);

    Buffer<double> values(layout == Tables::Layout::packed ? count * size : size);
    for (double& value : values) {
      value = !scaled && chance(recipe_.zeros) ? kInfinity : draw_energy();
      if (weights) value = std::exp(-value);
    }
    const Tables::Scale scale = weights ? Tables::Scale::weight : Tables::Scale::energy;
    FactorGroup& group = graph_.add_factor(scope, scale, values);
    group.count = count;
    if (layout == Tables::Layout::packed) group.tables = Tables::packed(scale, size, values);
    if (scaled) {
      Buffer<double> multipliers(count);
      for (double& m : multipliers) m = 0.5 * (static_cast<double>(random_.below(4)) - 1);
      group.tables = Tables::scaled(values, multipliers);
    }
    if (chance(0.3)) group.scope[0] = IndexColumn::listed(0, Buffer<VarId>(count, scope[0]));
  }

  Random random_;
  GraphRecipe recipe_;
  std::vector<VarId> component_;
  FactorGraph graph_;
};

}  // namespace

FactorGraph random_graph(std::uint64_t seed, const GraphRecipe& recipe) {
  return GraphMaker(seed, recipe).make();
}

GraphRecipe varied_recipe(std::uint64_t seed) {
  return {.kind = static_cast<GraphRecipe::Kind>(seed % 3),
          .variables = static_cast<VarId>(2 + seed % 7),
          .zeros = seed / 3 % 2 == 0 ? 0 : 0.15,
          .deterministic = seed / 6 % 2 == 0 ? 0 : 0.3,
          .clamps = seed / 12 % 2 == 0 ? 0 : 0.25,
          .ties = seed % 5 == 0};
}

FactorGraph with_some_sparse_tables(FactorGraph graph, std::uint64_t seed) {
  for (FactorGroup& group : graph.groups) {
    if (group.arity() < 2 || ++seed % 3 == 0) continue;
    group.tables = compressed(group.tables, group.shape, 1).value_or(group.tables);
  }
  return graph;
}

}  // namespace sepset::test

#pragma once

#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "runtime/learning/structure/graphs.hpp"
#include "runtime/support/random.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::test {

using namespace structure;
using structure::contains;

inline double draw_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

inline ParentSets random_dag(Index width, double density, Random& random) {
  std::vector<std::uint64_t> ranks(width);
  for (std::uint64_t& rank : ranks) rank = random.bits();
  ParentSets dag(width);
  for (Index b = 0; b < width; ++b) {
    for (Index a = 0; a < width; ++a) {
      if (ranks[a] < ranks[b] && random.uniform() < density) dag[b].push_back(a);
    }
  }
  return dag;
}

// A column without states is linear in its parents. One with states is, mostly, their highest.
inline Sample draw_sample(const ParentSets& dag, const std::vector<std::uint32_t>& states,
                          std::size_t rows, Random& random) {
  Sample sample{std::vector<Column>(dag.size()), std::vector<double>(rows, 1)};
  for (const Index v : order_topologically(dag).parents_first) {
    Column& column = sample.columns[v];
    column.states = states[v];
    for (std::size_t row = 0; row < rows; ++row) {
      double sum = 0;
      std::uint32_t highest = 0;
      for (const Index parent : dag[v]) {
        const Column& cause = sample.columns[parent];
        sum += cause.discrete() ? cause.codes[row] : cause.numbers[row];
        if (cause.discrete()) highest = std::max<std::uint32_t>(highest, cause.codes[row]);
      }
      if (!column.discrete()) {
        column.numbers.push_back(0.7 * sum + draw_normal(random));
      } else if (dag[v].empty() || random.uniform() < 0.4) {
        column.codes.push_back(random.below(column.states));
      } else {
        column.codes.push_back(highest % column.states);
      }
    }
  }
  return sample;
}

// Every way to give each pair an arc in either direction or, unless `skeleton` is given, none.
inline void for_each_dag(Index width, const std::function<void(const ParentSets&)>& visit,
                         const std::vector<Set>* skeleton = nullptr) {
  ParentSets dag(width);
  const std::function<void(Index, Index)> choose = [&](Index a, Index b) {
    if (b == width) {
      if (order_topologically(dag).cycle.empty()) visit(dag);
      return;
    }
    const auto next = [&] { a + 1 == b ? choose(0, b + 1) : choose(a + 1, b); };
    const bool joined = skeleton != nullptr && contains((*skeleton)[a], b);
    if (!joined) next();
    if (skeleton != nullptr && !joined) return;
    for (const auto& [parent, child] : {Arc{a, b}, Arc{b, a}}) {
      dag[child] = with(dag[child], parent);
      next();
      std::erase(dag[child], parent);
    }
  };
  choose(0, 1);
}

inline bool obeys(const ParentSets& dag, const Constraints& constraints) {
  for (Index v = 0; v < dag.size(); ++v) {
    if (dag[v].size() > constraints.max_parents) return false;
    if (!std::ranges::includes(dag[v], constraints.required[v])) return false;
    for (const Index parent : constraints.forbidden[v]) {
      if (contains(dag[v], parent)) return false;
    }
  }
  return true;
}

// Some that `dag` obeys.
inline Constraints random_constraints(const ParentSets& dag, Random& random) {
  Constraints constraints(dag.size());
  for (Index b = 0; b < dag.size(); ++b) {
    for (Index a = 0; a < dag.size(); ++a) {
      if (a == b || random.uniform() > 0.15) continue;
      (contains(dag[b], a) ? constraints.required : constraints.forbidden)[b].push_back(a);
    }
  }
  return constraints;
}

// "0>1 1-2"
inline std::string edges_of(const Pdag& graph, Index width) {
  std::string text;
  for (Index a = 0; a < width; ++a) {
    for (const Index b : graph.neighbours(a)) {
      if (graph.directed(b, a) || (b < a && !graph.directed(a, b))) continue;
      text += std::to_string(a) + (graph.directed(a, b) ? ">" : "-") + std::to_string(b) + " ";
    }
  }
  return text;
}

}  // namespace sepset::test

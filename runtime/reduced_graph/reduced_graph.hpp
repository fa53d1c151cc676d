#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/reduced_graph/run_index.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::reduced {

// A variable in a factor has two states or more, and a table has under 2^32 numbers.
inline constexpr std::size_t kMostArity = 32;

// A weight this far, in energy, below another is lost in their sum: exp(-40) < 2^-53.
inline constexpr double kNegligibleGap = 40;
// exp() of plus or minus this is still a normal double.
inline constexpr double kLargestExponent = 700;

// A table of energies whose least is 0. It is dense, with the last variable fastest, unless it has
// `runs`. Then its numbers are a sparse table's, and the strides and multiplier play no part.
struct Table {
  std::size_t first = 0;        // in ReducedGraph::energies
  std::size_t first_tuple = 0;  // in ReducedGraph::tuples
  double highest = 0;           // of the finite energies
  std::size_t allowed = 0;      // how many entries are finite
  const RunIndex* runs = nullptr;
  std::uint32_t size = 0;    // how many numbers it has
  bool sparse = false;       // the finite entries are listed: as runs, or else as tuples
  bool conditional = false;  // of the last variable: a hint, since other terms may be merged in

  [[nodiscard]] std::size_t entries() const {
    return runs != nullptr ? runs->sparsity().entries() : size;
  }
  [[nodiscard]] double density() const {
    return static_cast<double>(allowed) / static_cast<double>(entries());
  }
  [[nodiscard]] bool has_zeros() const { return allowed < entries(); }
};

// energy = multiplier * table. The multiplier is above 0.
struct Factor {
  std::uint32_t first_edge;
  std::uint32_t table;
  double multiplier;
};

// One place in a factor's scope.
struct Edge {
  VarId variable;
  State states;
  std::uint32_t stride;
};

// Calls visit(sum of state * stride) for the `size` joint states of the axes, the last fastest.
template <class Visit>
void for_each_offset(std::span<const Edge> axes, std::size_t size, Visit visit) {
  std::array<State, kMostArity> x{};
  for (std::size_t n = 0, offset = 0; n < size; ++n) {
    visit(offset);
    for (std::size_t c = axes.size(); c-- > 0;) {
      offset += axes[c].stride;
      if (++x[c] < axes[c].states) break;
      offset -= std::size_t{axes[c].stride} * x[c];
      x[c] = 0;
    }
  }
}

// Calls body(k), where k is `states` as a constant if that is small, so that loops unroll.
template <class Body>
auto with_states(State states, Body body) {
  if (states == 2) return body(std::integral_constant<State, 2>{});
  if (states == 3) return body(std::integral_constant<State, 3>{});
  if (states == 4) return body(std::integral_constant<State, 4>{});
  return body(states);
}

// An edge as its variable sees it.
struct Link {
  std::uint32_t factor;
  std::uint32_t edge;
};

// A factor graph laid out for updating one variable at a time, with the same variables and weights.
// Unary terms are summed per variable. A variable with one possible state is in no factor. The
// zeros are arc consistent: each factor allows each state of finite unary energy in some way.
struct ReducedGraph {
  double constant_energy = 0;
  Buffer<std::size_t> first_state;  // per variable, and one more
  Buffer<double> unary;             // least 0 per variable; +inf where a state is ruled out
  ListsOf<Link> links;              // per variable
  Buffer<Factor> factors;           // and one more, to end the last scope
  Buffer<Edge> edges;
  Buffer<Table> tables;
  Buffer<double> energies;
  Buffer<std::uint32_t> tuples;  // each a state per variable of the scope, and then the entry
  State most_states = 1;
  std::vector<std::shared_ptr<const RunIndex>> indexes;  // of the tables with runs
  std::size_t largest_table = 0;  // in numbers, and at least the states of any scope together
  bool has_sums = false;   // it came with sparse tables of three variables, as trees of sums have
  bool has_zeros = false;  // in some factor

  [[nodiscard]] VarId variable_count() const { return first_state.size() - 1; }
  [[nodiscard]] std::uint32_t factor_count() const { return factors.size() - 1; }
  [[nodiscard]] State states(VarId v) const { return first_state[v + 1] - first_state[v]; }
  [[nodiscard]] std::span<const double> unary_of(VarId v) const {
    return {unary.data() + first_state[v], unary.data() + first_state[v + 1]};
  }
  [[nodiscard]] std::span<const Link> links_of(VarId v) const { return links[v]; }
  [[nodiscard]] std::span<const Edge> scope(std::uint32_t f) const {
    return {edges.data() + factors[f].first_edge, edges.data() + factors[f + 1].first_edge};
  }
  [[nodiscard]] const Table& table_of(std::uint32_t f) const { return tables[factors[f].table]; }
  [[nodiscard]] const double* energies_of(std::uint32_t f) const {
    return energies.data() + table_of(f).first;
  }
  // Whether line_messages.hpp has its messages.
  [[nodiscard]] bool is_spring(const Table& table) const;
  // The states that x gives f's scope.
  [[nodiscard]] std::array<State, kMostArity> point(std::uint32_t f, const State* x) const {
    std::array<State, kMostArity> states;
    std::size_t c = 0;
    for (const Edge& edge : scope(f)) states[c++] = x[edge.variable];
    return states;
  }
  [[nodiscard]] std::size_t axis_of(Link link) const {
    return link.edge - factors[link.factor].first_edge;
  }
  // Among energies_of(f).
  [[nodiscard]] std::size_t entry(std::uint32_t f, const State* x) const {
    if (const RunIndex* runs = table_of(f).runs) return runs->place(point(f, x).data());
    std::size_t index = 0;
    for (const Edge& edge : scope(f)) index += std::size_t{edge.stride} * x[edge.variable];
    return index;
  }
  [[nodiscard]] double factor_energy(std::uint32_t f, const State* x) const {
    return factors[f].multiplier * energies_of(f)[entry(f, x)];
  }
  // Calls visit(u) for each other variable of each of v's factors.
  template <class Visit>
  void for_each_neighbour(VarId v, Visit visit) const {
    for (const Link link : links_of(v)) {
      for (const Edge& edge : scope(link.factor)) {
        if (edge.variable != v) visit(edge.variable);
      }
    }
  }

  // Calls visit(a state per variable of the scope) for each finite entry of a `sparse` table.
  template <class Visit>
  void for_each_allowed(std::uint32_t f, Visit visit) const {
    const Table& table = table_of(f);
    if (table.runs != nullptr) {
      table.runs->sparsity().for_each_listed([&](std::span<const State> x, std::size_t place) {
        if (energies[table.first + place] < kInfinity) visit(x.data());
      });
      return;
    }
    const std::size_t width = scope(f).size() + 1;
    for (std::size_t t = 0; t < table.allowed; ++t) visit(&tuples[table.first_tuple + t * width]);
  }

  // Without constant_energy.
  [[nodiscard]] double energy(std::span<const State> x) const;
  // Each variable's first best state under its unary terms.
  [[nodiscard]] std::vector<State> unary_minimum() const;
  // Table entries read in visiting every link once.
  [[nodiscard]] double sweep_work() const;
  // How many variables make a piece of work that is worth a thread and a look at the clock.
  [[nodiscard]] std::size_t sweep_grain() const;
  // Those that are in some factor.
  [[nodiscard]] std::vector<VarId> linked_variables() const;

  // Makes the last `size` of `energies` a table over `scope`, and returns what it took off them.
  double finish_table(std::span<const Edge> scope, std::size_t size, bool conditional);
  // The same for the numbers of a sparse table.
  double finish_runs(std::shared_ptr<const Sparsity> sparsity, bool conditional);
  // Fills in the links from the factors.
  void link();
};

// Throws NoAnswer: impossible if propagating the zeros proves that, or too_large.
ReducedGraph reduce(const FactorGraph& graph, const Context& context, bool merges_nested = true);

// Adds each factor into another that holds its whole scope, so that the two make no loop.
void merge_nested_factors(ReducedGraph& graph, const Context& context);

// The variables in breadth-first order, one connected component after another.
struct Traversal {
  std::vector<VarId> order;
  std::vector<std::uint32_t> parent;  // the factor that led to each variable; kNone for a root
  bool forest = true;
};

Traversal traverse(const ReducedGraph& graph);

// The first of the least.
State least_state(std::span<const double> energies);

// Each target's entries of `values`, which has one per state of every variable.
Buffer<double> select_targets(const ReducedGraph& graph, const VarRanges& targets,
                              std::span<const double> values);

}  // namespace sepset::reduced

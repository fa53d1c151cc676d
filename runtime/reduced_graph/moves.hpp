#pragma once

#include "runtime/reduced_graph/reduced_graph.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/random.hpp"

namespace sepset::reduced {

// Turns energies, of which one at least is finite, into the distribution exp(-energy) / Z.
void to_probabilities(std::span<double> energies);

// out[k]: the energy of the terms at v, were v in state first + k and the rest as in x.
// Without kRuns it is quicker, but only for a graph that has none, and a `first` of 0.
template <bool kRuns = true, class Count>
void site_energies(const ReducedGraph& graph, VarId v, Count states, const State* x, double* out,
                   State first = 0) {
  const double* unary = &graph.unary[graph.first_state[v] + first];
  for (State k = 0; k < states; ++k) out[k] = unary[k];
  for (const Link link : graph.links_of(v)) {
    const Factor* factor = &graph.factors[link.factor];
    const std::size_t stride = graph.edges[link.edge].stride;
    const double* row = graph.energies_of(link.factor);
    if (const RunIndex* runs = kRuns ? graph.table_of(link.factor).runs : nullptr) {
      runs->add_line(graph.axis_of(link), graph.point(link.factor, x).data(), row, first,
                     {out, out + states});
      continue;
    }
    if (kRuns) row += stride * first;
    if (factor[1].first_edge - factor->first_edge == 2) {
      const Edge& other = graph.edges[2 * factor->first_edge + 1 - link.edge];
      row += std::size_t{other.stride} * x[other.variable];
    } else {
      std::size_t entry = 0;
      for (const Edge& edge : graph.scope(link.factor))
        entry += std::size_t{edge.stride} * x[edge.variable];
      row += entry - stride * x[v];
    }
    for (State k = 0; k < states; ++k) out[k] += factor->multiplier * row[k * stride];
  }
}

// Variables sorted so that those of one class share no factor, and may change at the same time.
class ColourClasses {
 public:
  ColourClasses(const ReducedGraph& graph, std::span<const VarId> variables);

  [[nodiscard]] std::span<const VarId> variables() const { return classes_.items(); }
  // Calls visit(part) on all the variables, class by class, on several threads if there are many.
  void sweep(const Context& context, FunctionRef<void(std::span<const VarId>)> visit) const;

 private:
  Lists classes_;
  std::size_t grain_;
};

// The ways to change one variable at a time. A variable is determined if some table allows it at
// most one state given the others in its scope. It never moves by itself, and follows a root.
class Moves {
 public:
  // What one chain of moves works in.
  struct Scratch {
    struct Change {
      VarId variable;
      State old_state;
    };

    std::vector<double> energies;
    std::vector<Change> changes;
    std::vector<std::uint32_t> pending;
    std::vector<std::uint32_t> touched;
    double work = 0;  // spent on roots so far, in units of about a nanosecond
  };

  // Leaves out the variables marked in `skipped`, if that is not empty.
  Moves(const ReducedGraph& graph, const std::vector<bool>& skipped);

  [[nodiscard]] bool determined(VarId v) const { return !rank_.empty() && rank_[v] != kNone; }
  // The variables that others follow.
  [[nodiscard]] std::span<const VarId> roots() const { return roots_; }
  // The other variables that can move.
  [[nodiscard]] std::span<const VarId> sites() const { return sites_.variables(); }

  // Sets scratch.energies[k] to the change in energy from giving `root` state k. x is restored.
  void weigh_root(VarId root, std::span<State> x, Scratch& scratch) const;
  // Sets `root` and what follows it, and lists them in scratch.changes. False if some variable is
  // left no state.
  bool move_root(VarId root, State state, std::span<State> x, Scratch& scratch) const;

  // Moves pairs of roots by a step each where that lowers the energy, and calls on_move() after
  // each such move. Returns whether there was one.
  bool descend_transfers(std::span<State> x, Scratch& scratch, FunctionRef<void()> on_move,
                         const Context& context) const;

  // Draws each site and root from its distribution given the rest, at weight^coldness.
  void resample(std::span<State> x, Random random, double coldness, Scratch& scratch,
                const Context& context) const;

 private:
  struct Rule {
    VarId variable;
    Link link;
  };

  struct Setting {
    VarId root;
    State state;
  };

  // As move_root(), for several at once.
  bool move(std::span<const Setting> settings, std::span<State> x, Scratch& scratch) const;
  // The change in energy from that move. x is restored.
  double weigh(std::span<const Setting> settings, std::span<State> x, Scratch& scratch) const;
  // The same for states that may be out of range.
  double weigh_transfer(std::span<const Setting, 2> pair, std::span<State> x,
                        Scratch& scratch) const;
  void resample_transfers(std::span<State> x, Random random, double coldness, Scratch& scratch,
                          const Context& context) const;
  void find_teams();
  // Fills in rules_, rank_, rule_of_factor_ and roots_, and returns the sites.
  std::vector<VarId> classify(const std::vector<bool>& skipped);
  void find_rules();

  const ReducedGraph& graph_;
  std::vector<Rule> rules_;  // each after those of its inputs
  // Positions in rules_, or kNone; both empty if the graph has no zeros.
  std::vector<std::uint32_t> rank_;
  std::vector<std::uint32_t> rule_of_factor_;
  std::vector<VarId> roots_;
  Lists teams_;  // roots that zeros tie together, in a graph that has sums
  ColourClasses sites_;
};

// Iterated conditional modes (Besag 1986) from a feasible x: until no site or root can do better.
// Returns false if the context stopped it first.
bool descend(const ReducedGraph& graph, const Moves& moves, std::span<State> x,
             const Context& context);

}  // namespace sepset::reduced

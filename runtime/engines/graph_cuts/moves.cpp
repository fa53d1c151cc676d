#include "runtime/engines/graph_cuts/moves.hpp"

#include <algorithm>
#include <iterator>

#include "runtime/engines/graph_cuts/binary_term.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/max_flow.hpp"
#include "runtime/engines/graph_cuts/wide_cuts.hpp"
#include "runtime/engines/local_search/start.hpp"
#include "runtime/pairwise/solution.hpp"

namespace sepset {
namespace pairwise {
namespace {

struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }
  // By more than rounding could explain, so that ties cannot cycle.
  [[nodiscard]] bool clearly_below(const Sum& other) const {
    constexpr double kRounding = 1e-13;
    return value < other.value - kRounding * std::max(magnitude, other.magnitude);
  }
};

template <class M>
class Mover {
  using Network = FlowNetwork<typename M::Topology>;

 public:
  Mover(const M& model, Labels& labels, const Context& context)
      : model_(model),
        topology_(model.topology()),
        context_(context),
        labels_(labels),
        network_(topology_),
        member_(labels.size(), 0) {
    for (Node p = 0; p < labels.size(); ++p) network_.clear(p);
  }

  // Makes the best move of `members`, which ascend. True if that lowered the energy.
  bool apply(const Move& move, const std::vector<Node>& members) {
    for (const Node p : members) member_[p] = 1;
    const auto fill = [&](Node begin, Node end, std::vector<Node>& part) {
      part.assign(std::ranges::lower_bound(members, begin), std::ranges::lower_bound(members, end));
      for (const Node p : part) fill_node(move, p);
    };
    const bool finished = network_.solve(fill, context_);
    changes_.clear();
    for (const Node p : members) {
      const State label = network_.with_sink(p) ? move.one : zero_of(move, p);
      if (label != labels_[p]) changes_.push_back({p, label});
      member_[p] = 0;
      network_.clear(p);
    }
    return finished && commit();
  }

 private:
  struct Change {
    Node node;
    State label;
  };

  [[nodiscard]] State zero_of(const Move& move, Node p) const {
    return move.zero == Move::kOwn ? labels_[p] : move.zero;
  }

  void fill_node(const Move& move, Node p) {
    const State zero = zero_of(move, p);
    const State one = move.one;
    double excess = model_.unary(p)[one] - model_.unary(p)[zero];
    for (unsigned a = 0; a < topology_.degree(p); ++a) {
      const Node q = topology_.head(p, a);
      if (q == p) continue;
      const PairEnergy pair = model_.pair(p, a);
      if (member_[q] == 0) {
        excess += pair(one, labels_[q]) - pair(zero, labels_[q]);
        continue;
      }
      // Both ends must split the edge alike, so the lower one is always first.
      const State other = zero_of(move, q);
      const int x = labels_[p] == one ? 1 : 0;
      const int y = labels_[q] == one ? 1 : 0;
      BinaryTerm term{{{pair(zero, other), pair(zero, one)}, {pair(one, other), pair(one, one)}}};
      if (p > q) std::swap(term[0][1], term[1][0]);
      const CutTerm cut = p < q ? cut_term(term, x, y) : cut_term(term, y, x);
      excess += p < q ? cut.first : cut.second;
      network_.capacity(p, a) = p < q ? cut.forth : cut.back;
    }
    network_.excess(p) = excess;
  }

  // The terms that hold a changed node, which member_ marks.
  [[nodiscard]] Sum energy_around_changes() const {
    Sum sum;
    for (const Change& change : changes_) {
      const Node p = change.node;
      sum.add(model_.unary(p)[labels_[p]]);
      for (unsigned a = 0; a < topology_.degree(p); ++a) {
        const Node q = topology_.head(p, a);
        if (q > p || member_[q] == 0) sum.add(model_.pair(p, a)(labels_[p], labels_[q]));
      }
    }
    return sum;
  }

  void exchange_labels() {
    for (Change& change : changes_) std::swap(labels_[change.node], change.label);
  }

  // Keeps the changes only if they lower the energy.
  bool commit() {
    for (const Change& change : changes_) member_[change.node] = 1;
    const Sum before = energy_around_changes();
    exchange_labels();
    const bool better = energy_around_changes().clearly_below(before);
    if (!better) exchange_labels();
    for (const Change& change : changes_) member_[change.node] = 0;
    return better;
  }

  const M& model_;
  const typename M::Topology& topology_;
  const Context& context_;
  Labels& labels_;
  Network network_;
  Buffer<std::uint8_t> member_;
  std::vector<Change> changes_;
};

template <class M>
Cycles expand(const M& model, Labels& labels, std::size_t most_cycles, const Shortlist* shortlist,
              const Context& context) {
  Mover<M> mover(model, labels, context);
  std::vector<Node> members;
  return cycle_through(
      MoveKind::expansion, model.most_labels(), most_cycles, context, [&](const Move& move) {
        const State label = move.one;
        members.clear();
        for (Node p = 0; p < labels.size(); ++p) {
          if (shortlist != nullptr && !shortlist->has(p, label)) continue;
          if (labels[p] != label && label < model.labels(p) && model.unary(p)[label] < kInfinity) {
            members.push_back(p);
          }
        }
        return mover.apply(move, members);
      });
}

template <class M>
Cycles swap(const M& model, Labels& labels, std::size_t most_cycles, const Context& context) {
  Mover<M> mover(model, labels, context);
  const auto count = static_cast<std::size_t>(model.most_labels());
  std::vector<std::vector<Node>> holders(count);
  for (Node p = 0; p < labels.size(); ++p) holders[labels[p]].push_back(p);
  std::vector<Node> both;
  std::vector<Node> members;
  return cycle_through(
      MoveKind::swap, model.most_labels(), most_cycles, context, [&](const Move& move) {
        both.clear();
        std::ranges::merge(holders[move.zero], holders[move.one], std::back_inserter(both));
        members.clear();
        std::ranges::copy_if(both, std::back_inserter(members), [&](Node p) {
          return move.one < model.labels(p) &&
                 model.unary(p)[move.zero] + model.unary(p)[move.one] < kInfinity;
        });
        if (members.empty() || !mover.apply(move, members)) return false;
        holders[move.zero].clear();
        holders[move.one].clear();
        for (const Node p : both) holders[labels[p]].push_back(p);
        return true;
      });
}

// Gives each node in turn its best label, which a cut that only bounds the energy may have missed.
// True if any changed.
template <class M>
bool move_singly(const M& model, Labels& labels, const Shortlist* shortlist) {
  bool changed = false;
  for (Node p = 0; p < labels.size(); ++p) {
    const auto cost = [&](State label) {
      Sum sum;
      sum.add(model.unary(p)[label]);
      for (unsigned a = 0; a < model.topology().degree(p); ++a) {
        const Node q = model.topology().head(p, a);
        if (q != p) sum.add(model.pair(p, a)(label, labels[q]));
      }
      return sum;
    };
    Sum least = cost(labels[p]);
    for (State label = 0; label < model.labels(p); ++label) {
      if (shortlist != nullptr && !shortlist->has(p, label)) continue;
      const Sum sum = cost(label);
      if (!sum.clearly_below(least)) continue;
      least = sum;
      labels[p] = label;
      changed = true;
    }
  }
  return changed;
}

}  // namespace

Cycles cycle_through(MoveKind kind, State labels, std::size_t most_cycles, const Context& context,
                     FunctionRef<bool(const Move&)> attempt) {
  const bool swaps = kind == MoveKind::swap;
  const std::size_t count = swaps ? std::size_t{1} * labels * (labels - 1) / 2 : labels;
  Cycles cycles;
  std::size_t failures = 0;
  while (cycles.count < most_cycles && failures < count) {
    ++cycles.count;
    Move move = swaps ? Move{0, 1} : Move{Move::kOwn, 0};
    for (std::size_t done = 0; done < count && failures < count; ++done) {
      context.report(swaps ? "swap moves" : "expansion moves", static_cast<double>(done) / count);
      failures = attempt(move) ? 0 : failures + 1;
      if (context.should_stop()) return cycles;
      if (++move.one == labels) move = {move.zero + 1, move.zero + 2};
    }
  }
  cycles.converged = failures == count;
  return cycles;
}

Cycles improve_by_moves(const Model& model, MoveKind kind, Incumbent& best, const Context& context,
                        std::size_t most_cycles, const Shortlist* shortlist) {
  constexpr double kListBytesPerNode = 24;
  Cycles cycles;
  const auto improve = [&]<class M>(const M& m) {
    const double network = FlowNetwork<typename M::Topology>::bytes(m.topology());
    context.require_memory(network + kListBytesPerNode * m.topology().size(),
                           "the graph cut of a move");
    while (!cycles.converged && cycles.count < most_cycles && !context.should_stop()) {
      const std::size_t left = most_cycles - cycles.count;
      const Cycles more = kind == MoveKind::expansion
                              ? expand(m, best.labels, left, shortlist, context)
                              : swap(m, best.labels, left, context);
      cycles.count += more.count;
      cycles.converged = !move_singly(m, best.labels, shortlist) && more.converged;
    }
  };
  std::visit(improve, model);
  best.energy = energy(model, best.labels, context);
  best.stopped = !cycles.converged && context.should_stop();
  return cycles;
}

namespace {

Solution solve_by_moves(const FactorGraph& graph, MoveKind kind, std::string_view engine,
                        const Context& context) {
  const std::optional<Model> pairs = pairwise_model(graph, context);
  if (!pairs) {
    WideCuts cuts = require_wide_cuts(graph, engine, context);
    Solution solution = cuts.submodular() ? cuts.roof_dual() : Solution();
    if (!solution.summary.exact)
      return cuts.improve(kind, reduced::start_of(graph), std::numeric_limits<std::size_t>::max());
    solution.summary = {.engine = engine, .exact = true, .converged = true, .iterations = 1};
    return solution;
  }
  const Model& model = *pairs;
  Incumbent best;
  Cycles cycles;
  if (is_cut(model)) {
    // One move holds every state.
    best = minimum_cut(model, context);
    cycles = {1, !best.stopped};
  } else {
    Labels first = starting_labels(model, graph, context);
    best.offer(model, first, context);
    make_feasible(graph, model, best, context);
    cycles = improve_by_moves(model, kind, best, context);
  }
  return to_solution(graph, model, std::move(best),
                     {.engine = engine, .converged = cycles.converged, .iterations = cycles.count},
                     context);
}

}  // namespace
}  // namespace pairwise

Solution solve_expansion(const FactorGraph& graph, const Task& /*task*/,
                         const ExpansionOptions& /*options*/, const Context& context) {
  return pairwise::solve_by_moves(graph, pairwise::MoveKind::expansion, ExpansionOptions::kName,
                                  context);
}

Solution solve_swap(const FactorGraph& graph, const Task& /*task*/, const SwapOptions& /*options*/,
                    const Context& context) {
  return pairwise::solve_by_moves(graph, pairwise::MoveKind::swap, SwapOptions::kName, context);
}

}  // namespace sepset

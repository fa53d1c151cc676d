#include "runtime/engines/graph_cuts/wide_cuts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/reduced_graph/feasible.hpp"
#include "runtime/support/distinct.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::pairwise {
namespace {

// The most variables of a term that is tabulated: once, or for every move.
constexpr std::size_t kMostBinary = 12;
constexpr std::size_t kMostInMoves = 6;
constexpr std::size_t kMostCompared = 4096;  // variables of a term that may have many like it
// A cut adds up all the terms at a node, so a larger one would round the others away.
constexpr double kMostEnergy = 1e9;

}  // namespace

WideCuts::WideCuts(const FactorGraph& graph, WideTerms terms, const Context& context)
    : graph_(&graph),
      context_(&context),
      terms_(std::move(terms)),
      zero_(terms_.graph.unary_minimum()),
      one_(zero_),
      scratch_(zero_),
      nodes_(zero_.size(), kNone) {}

std::optional<WideCuts> WideCuts::from(const FactorGraph& graph, const Context& context) {
  std::optional<WideTerms> terms = WideTerms::from(graph, context);
  if (!terms) return std::nullopt;
  WideCuts cuts(graph, *std::move(terms), context);
  return cuts.model_terms() ? std::optional(std::move(cuts)) : std::nullopt;
}

bool WideCuts::model_terms() {
  const reduced::ReducedGraph& graph = terms_.graph;
  double largest = 0;
  const auto note = [&](double range) {
    forbidden_ += range;
    largest = std::max(largest, range);
  };
  for (const double energy : graph.unary) note(energy < kInfinity ? energy : 0);
  for (Index f = 0; f < graph.factor_count(); ++f)
    note(graph.factors[f].multiplier * graph.table_of(f).highest);
  forbidden_ = 2 * forbidden_ + 1;
  for (Index f = 0; f < graph.factor_count(); ++f) {
    if (terms_.helper_of(f) == kNone && graph.table_of(f).has_zeros()) largest = forbidden_;
  }
  if (largest > kMostEnergy) return false;

  const bool two_labels =
      std::ranges::all_of(terms_.declared, [&](VarId v) { return graph.states(v) == 2; });
  binary_ = two_labels;
  fit_of_.assign(terms_.size(), kNone);
  DistinctLists<double> structures;
  std::vector<Index> fit_of_structure;
  for (Index term = 0; term < terms_.size(); ++term) {
    if (term % 1024 == 0) context_->throw_if_stopped();
    const std::size_t size = terms_.variables[term].size();
    const bool tabulated = size <= (two_labels ? kMostBinary : kMostInMoves);
    if (two_labels && tabulated) continue;
    const Index structure = size <= kMostCompared ? structures.add(terms_.structure(term)) : kNone;
    if (structure < fit_of_structure.size()) {
      fit_of_[term] = fit_of_structure[structure];
    } else if (std::optional<CountTerm> fit = fit_counts(terms_, term, scratch_.data())) {
      fit_of_[term] = static_cast<Index>(fits_.size());
      fits_.push_back(*std::move(fit));
      binary_ = binary_ && is_symmetric(terms_, term, scratch_.data());
    }
    if (structure == fit_of_structure.size()) fit_of_structure.push_back(fit_of_[term]);
    if (fit_of_[term] == kNone && !tabulated) return false;
  }
  return true;
}

void WideCuts::add_table(std::span<const VarId> variables, FunctionRef<double()> evaluate,
                         BinaryEnergy& energy) {
  std::array<VarId, kMostBinary> members;
  std::array<Node, kMostBinary> nodes;
  std::size_t count = 0;
  for (const VarId v : variables) {
    scratch_[v] = zero_[v];
    if (nodes_[v] == kNone) continue;
    members[count] = v;
    nodes[count++] = nodes_[v];
  }
  std::array<double, 1U << kMostBinary> table;
  for (std::size_t entry = 0; entry < std::size_t{1} << count; ++entry) {
    for (std::size_t i = 0; i < count; ++i)
      scratch_[members[i]] = ((entry >> i & 1) != 0 ? one_ : zero_)[members[i]];
    table[entry] = std::min(evaluate(), forbidden_);
  }
  energy.add_table(std::span(nodes).first(count), std::span(table).first(std::size_t{1} << count));
}

// In a move, the nodes that may enter or leave a set of labels all do the same by choosing 1.
void WideCuts::add_counts(Index term, BinaryEnergy& energy) {
  const CountTerm& fit = fits_[fit_of_[term]];
  const std::span<const VarId> variables = terms_.variables[term];
  for (const VarId v : variables) {
    const double slope = fit.slopes[fit.set_of[zero_[v]]];
    energy.add_constant(slope);
    if (nodes_[v] != kNone) energy.add_slope(nodes_[v], fit.slopes[fit.set_of[one_[v]]] - slope);
  }
  std::vector<Node> nodes;
  double held = 0;  // where all choose 0
  bool gains = false;
  for (std::size_t h = 0; h < fit.hinges.size(); ++h) {
    const auto [set, corner, weight] = fit.hinges[h];
    if (h == 0 || fit.hinges[h - 1].set != set) {
      nodes.clear();
      held = 0;
      for (const VarId v : variables) {
        const bool inside = fit.set_of[zero_[v]] == set;
        held += inside ? 1 : 0;
        if (inside == (fit.set_of[one_[v]] == set)) continue;
        nodes.push_back(nodes_[v]);
        gains = !inside;
      }
    }
    if (gains && !nodes.empty()) {
      energy.add_hinge(nodes, corner - held, weight);
      continue;
    }
    // min(0, a + sum) = a + sum + min(0, -a - sum)
    if (corner >= held) continue;
    energy.add_constant(weight * (corner - held));
    for (const Node p : nodes) energy.add_slope(p, weight);
    energy.add_hinge(nodes, held - corner, weight);
  }
}

BinaryEnergy WideCuts::move_energy() {
  constexpr double kBytesPerEdge = 80;
  const reduced::ReducedGraph& graph = terms_.graph;
  context_->require_memory(kBytesPerEdge * static_cast<double>(graph.edges.size()) / 2,
                           "the graph cut");
  Node count = 0;
  for (const VarId v : terms_.declared) nodes_[v] = zero_[v] == one_[v] ? kNone : count++;
  BinaryEnergy energy(count);
  for (const VarId v : terms_.declared) {
    const std::span<const double> unary = graph.unary_of(v);
    energy.add_constant(unary[zero_[v]]);
    if (nodes_[v] != kNone) energy.add_slope(nodes_[v], unary[one_[v]] - unary[zero_[v]]);
  }
  for (const Index f : terms_.pairs) {
    const std::array ends{graph.scope(f)[0].variable, graph.scope(f)[1].variable};
    add_table(ends, [&] { return graph.factor_energy(f, scratch_.data()); }, energy);
  }
  for (Index term = 0; term < terms_.size(); ++term) {
    if (term % 1024 == 0) context_->throw_if_stopped();
    if (fit_of_[term] != kNone) {
      add_counts(term, energy);
    } else {
      add_table(
          terms_.variables[term], [&] { return terms_.evaluate(term, scratch_.data()); }, energy);
    }
  }
  return energy;
}

void WideCuts::offer_both_labels() {
  for (const VarId v : terms_.declared) {
    zero_[v] = 0;
    one_[v] = 1;
  }
}

bool WideCuts::submodular() {
  if (!binary_) return false;
  offer_both_labels();
  return move_energy().submodular();
}

Solution WideCuts::roof_dual() {
  offer_both_labels();
  const std::optional<BinaryEnergy::Minimum> found = move_energy().minimize(*context_);
  Solution solution{.summary = {.engine = GraphCutOptions::kName, .stopped = !found},
                    .states = zero_};
  std::vector<State>& states = solution.states;
  for (const VarId v : terms_.declared) states[v] = found ? found->choices[nodes_[v]] : kFree;
  if (found && found->bound > 0.75 * forbidden_) throw NoAnswer::impossible();
  if (std::ranges::count(states, kFree) == 0) {
    terms_.energy(states);
    solution.energy = energy_of(*graph_, states);
    solution.lower_bound = solution.energy;
    solution.summary.exact = true;
    return solution;
  }
  for (const Index f : terms_.factors.items()) {
    if (const VarId helper = terms_.helper_of(f); helper != kNone) states[helper] = kFree;
  }
  solution.energy = kInfinity;
  if (found) {
    const double bound = terms_.graph.constant_energy + found->bound;
    solution.lower_bound = bound - kRoundingError * (std::abs(bound) + found->bound);
  }
  return solution;
}

// Keeps the best move only if it lowers the true energy. Where roof duality leaves a variable open
// it keeps its label, which is then no worse than that all do.
bool WideCuts::try_move(std::vector<State>& states, double& energy) {
  constexpr double kRounding = 1e-13;
  const std::optional<BinaryEnergy::Minimum> found = move_energy().minimize(*context_);
  if (!found) return false;
  std::vector<State> moved = states;
  for (const VarId v : terms_.declared) {
    const State choice = nodes_[v] == kNone ? kFree : found->choices[nodes_[v]];
    if (choice != kFree) moved[v] = (choice == 1 ? one_ : zero_)[v];
  }
  if (moved == states) return false;
  const double after = terms_.energy(moved);
  if (after >= energy * (1 - kRounding)) return false;
  energy = after;
  states = std::move(moved);
  return true;
}

bool WideCuts::allows(VarId v, State label) const {
  const reduced::ReducedGraph& graph = terms_.graph;
  return label != kFree && label < graph.states(v) && graph.unary_of(v)[label] < kInfinity;
}

State WideCuts::most_labels() const {
  State labels = 0;
  for (const VarId v : terms_.declared) labels = std::max(labels, terms_.graph.states(v));
  return labels;
}

Cycles WideCuts::descend(MoveKind kind, Labelling& now, std::size_t most_cycles, State banned) {
  return cycle_through(kind, most_labels(), most_cycles, *context_, [&](const Move& move) {
    if (move.one == banned) return false;
    bool offers = false;
    for (const VarId v : terms_.declared) {
      const State own = now.states[v];
      const State zero = move.zero == Move::kOwn ? own : move.zero;
      const bool member =
          (own == zero || own == move.one) && allows(v, zero) && allows(v, move.one);
      zero_[v] = member ? zero : own;
      one_[v] = member ? move.one : own;
      offers = offers || zero_[v] != one_[v];
    }
    try {
      return offers && try_move(now.states, now.energy);
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped) throw;
      return false;
    }
  });
}

// Under label costs, a better set of labels may be two or three changes away, where an expansion
// brings in one. So each label in turn is given up for the cheapest others, and the moves go on
// without it. The work is fixed, so a large model gets none of this.
void WideCuts::exchange_labels(Labelling& best) {
  constexpr double kMostWork = 6e6;  // factors times moves
  constexpr std::size_t kTrialCycles = 2;
  constexpr std::size_t kManyCycles = 100;
  const State labels = most_labels();
  bool priced = false;
  for (Index term = 0; term < terms_.size(); ++term)
    priced = priced || 4 * terms_.variables[term].size() > terms_.declared.size();
  double cycles = kMostWork / static_cast<double>(terms_.graph.factor_count() * labels + 1);
  if (!priced || labels < 3 || cycles < labels) return;
  for (State label = 0, failures = 0; failures < labels && cycles > 0 && !context_->should_stop();
       label = (label + 1) % labels, ++failures) {
    Labelling trial = best;
    for (const VarId v : terms_.declared) {
      if (best.states[v] != label) continue;
      const std::span<const double> unary = terms_.graph.unary_of(v);
      State& other = trial.states[v];
      for (State k = 0; k < std::ssize(unary); ++k) {
        if (k != label && allows(v, k) && (other == label || unary[k] < unary[other])) other = k;
      }
    }
    if (trial.states == best.states) continue;
    trial.energy = terms_.energy(trial.states);
    if (trial.energy == kInfinity) continue;
    cycles -= static_cast<double>(descend(MoveKind::expansion, trial, kTrialCycles, label).count);
    if (trial.energy >= best.energy * (1 - kRoundingError)) continue;
    cycles -= static_cast<double>(descend(MoveKind::expansion, trial, kManyCycles).count);
    best = std::move(trial);
    failures = 0;
  }
}

Solution WideCuts::improve(MoveKind kind, std::span<const State> given, std::size_t most_cycles) {
  const reduced::ReducedGraph& graph = terms_.graph;
  const std::vector<State> cheapest = graph.unary_minimum();
  std::vector start(given.begin(), given.end());
  start.resize(cheapest.size(), kFree);
  for (VarId v = 0; v < start.size(); ++v) {
    if (!allows(v, start[v]) || graph.links_of(v).empty()) start[v] = cheapest[v];
  }
  Labelling best{std::move(start)};
  best.energy = terms_.energy(best.states);
  if (best.energy == kInfinity) {
    best.states = reduced::feasible_near(graph, best.states, *context_);
    best.energy = terms_.energy(best.states);
  }
  const Cycles cycles = descend(kind, best, most_cycles);
  if (cycles.converged && kind == MoveKind::expansion) exchange_labels(best);
  Solution solution{
      .summary = {.engine = kind == MoveKind::swap ? SwapOptions::kName : ExpansionOptions::kName,
                  .stopped = !cycles.converged && context_->should_stop(),
                  .converged = cycles.converged,
                  .iterations = cycles.count},
      .states = std::move(best.states)};
  solution.energy = energy_of(*graph_, solution.states);
  return solution;
}

WideCuts require_wide_cuts(const FactorGraph& graph, std::string_view engine,
                           const Context& context) {
  if (std::optional<WideCuts> cuts = WideCuts::from(graph, context)) return *std::move(cuts);
  throw NoAnswer(
      NoAnswer::Reason::unsupported,
      fmt::format("{} needs terms of at most {} variables ({} binary ones) or concave in "
                  "the counts of their labels, and energies up to {:g}; use auto, bp or "
                  "anneal",
                  engine, kMostInMoves, kMostBinary, kMostEnergy));
}

}  // namespace sepset::pairwise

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

// In a move, the nodes that may take a label either all gain it by choosing 1, or all lose it.
void WideCuts::add_counts(Index term, BinaryEnergy& energy) {
  const CountTerm& fit = fits_[fit_of_[term]];
  const std::span<const VarId> variables = terms_.variables[term];
  for (const VarId v : variables) {
    energy.add_constant(fit.slopes[zero_[v]]);
    if (nodes_[v] != kNone) energy.add_slope(nodes_[v], fit.slopes[one_[v]] - fit.slopes[zero_[v]]);
  }
  std::vector<Node> nodes;
  double held = 0;  // where all choose 0
  bool gains = false;
  for (std::size_t h = 0; h < fit.hinges.size(); ++h) {
    const auto [label, corner, weight] = fit.hinges[h];
    if (h == 0 || fit.hinges[h - 1].label != label) {
      nodes.clear();
      held = 0;
      for (const VarId v : variables) {
        held += zero_[v] == label ? 1 : 0;
        if (nodes_[v] == kNone || (zero_[v] != label && one_[v] != label)) continue;
        nodes.push_back(nodes_[v]);
        gains = one_[v] == label;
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

Solution WideCuts::improve(MoveKind kind, std::vector<State> states, std::size_t most_cycles) {
  const reduced::ReducedGraph& graph = terms_.graph;
  const std::vector<State> cheapest = graph.unary_minimum();
  states.resize(cheapest.size(), kFree);
  const auto allows = [&](VarId v, State label) {
    return label != kFree && label < graph.states(v) && graph.unary_of(v)[label] < kInfinity;
  };
  State labels = 0;
  for (const VarId v : terms_.declared) labels = std::max(labels, graph.states(v));
  for (VarId v = 0; v < states.size(); ++v) {
    if (!allows(v, states[v]) || graph.links_of(v).empty()) states[v] = cheapest[v];
  }
  double energy = terms_.energy(states);
  if (energy == kInfinity) {
    states = reduced::feasible_near(graph, states, *context_);
    energy = terms_.energy(states);
  }
  const auto attempt = [&](const Move& move) {
    bool offers = false;
    for (const VarId v : terms_.declared) {
      const State zero = move.zero == Move::kOwn ? states[v] : move.zero;
      const bool member =
          (states[v] == zero || states[v] == move.one) && allows(v, zero) && allows(v, move.one);
      zero_[v] = member ? zero : states[v];
      one_[v] = member ? move.one : states[v];
      offers = offers || zero_[v] != one_[v];
    }
    try {
      return offers && try_move(states, energy);
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::stopped) throw;
      return false;
    }
  };
  const Cycles cycles = cycle_through(kind, labels, most_cycles, *context_, attempt);
  Solution solution{
      .summary = {.engine = kind == MoveKind::swap ? SwapOptions::kName : ExpansionOptions::kName,
                  .stopped = !cycles.converged && context_->should_stop(),
                  .converged = cycles.converged,
                  .iterations = cycles.count},
      .states = std::move(states)};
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

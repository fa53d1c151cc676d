// What `auto` does for a model that is too wide for exact elimination.
#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/dispatch/allowance.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/optimizers.hpp"
#include "runtime/dispatch/pairwise_mix.hpp"
#include "runtime/engines/bp/bp.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/wide_cuts.hpp"
#include "runtime/engines/local_search/anneal.hpp"
#include "runtime/engines/local_search/icm.hpp"
#include "runtime/engines/local_search/start.hpp"
#include "runtime/engines/search/search.hpp"
#include "runtime/pairwise/model.hpp"
#include "runtime/pairwise/offsets.hpp"
#include "runtime/pairwise/relaxation.hpp"
#include "runtime/pairwise/solution.hpp"
#include "runtime/reduced_graph/listed_tables.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset {
namespace pairwise {
namespace {

// Whether the search could pass over the tables this many times.
bool affords_passes(const FactorGraph& graph, double passes, double effort) {
  constexpr double kWorkPerFactor = 100;
  double work = 0;
  for (const FactorGroup& group : graph.groups) {
    work += static_cast<double>(group.count) *
            (static_cast<double>(group.tables.size) + kWorkPerFactor);
  }
  return passes * work <= std::max(effort, 1.0) * kSearchWork;
}

// In a larger model the search's many short runs are no match for one long one.
bool suits_search(const FactorGraph& graph, double effort) {
  constexpr double kMostVariables = 10000;
  constexpr double kManyPasses = 800;
  const auto free =
      graph.clamped.empty() ? graph.variable_count() : std::ranges::count(graph.clamped, kFree);
  return static_cast<double>(free) <= std::max(effort, 1.0) * kMostVariables &&
         affords_passes(graph, kManyPasses, effort);
}

// The better of max-product BP and annealing, each finished by ICM.
Solution minimize_higher_order(const FactorGraph& graph, Allowance allowance,
                               const Context& context) {
  // However large the model: with fewer, the result is little better than its start.
  constexpr std::size_t kFewestBpIterations = 10;
  constexpr std::size_t kFewestSweeps = 20;
  double message_work = 0;
  for (const FactorGroup& group : graph.groups) {
    message_work += static_cast<double>(group.count) * group.arity() *
                    (reduced::message_entries(group) + kWorkPerVisit);
  }
  BpOptions bp;
  bp.iterations =
      affordable(allowance.messages(), message_work, kFewestBpIterations, kMostBpIterations);
  const std::optional<Solution> passed = attempt([&] {
    Solution found = solve_bp(graph, {Task::Kind::map, {{0, graph.variable_count()}}}, bp, context);
    polish(graph, found.states, context);
    found.energy = energy_of(graph, found.states);
    return found;
  });
  if (passed && (passed->summary.exact || passed->summary.stopped)) return *passed;

  const AnnealOptions anneal{
      .sweeps = affordable(allowance.annealing(), sweep_work(graph), kFewestSweeps, kMostSweeps)};
  const auto run_anneal = [&] {
    return anneal_within(graph, anneal, allowance.annealing(), context);
  };
  if (!passed) return run_anneal();
  const std::optional<Solution> annealed = attempt(run_anneal);
  Solution best = annealed && annealed->energy < passed->energy ? *annealed : *passed;
  best.summary.stopped = annealed ? annealed->summary.stopped : context.should_stop();
  return best;
}

// Chooses the mix that suits a graph, and runs it. Its members refer to each other: it never moves.
class Minimizer {
 public:
  Minimizer(const FactorGraph& whole, double effort, const Context& context)
      : whole_(whole),
        context_(context),
        allowance_{effort, suits_search(whole, effort)},
        model_(pairwise_model(whole, context)),
        wide_(!model_) {
    if (wide_ ? may_suit_cuts(whole)
              : most_labels(*model_) == 2 && !is_cut(*model_) && affords_passes(whole, 1, effort))
      cuts_ = attempt([&] { return WideCuts::from(whole, context); }).value_or(std::nullopt);
    if (cuts_ && !cuts_->binary() && !cuts_->counts_only()) {
      moves_follow_ = !allowance_.search_leads;
      cuts_.reset();
    }
    if (!wide_ || (cuts_ && !cuts_->binary())) return;  // moves need no relaxation
    // Energies are compared without their constants, which could round a difference away.
    graph_ = without_offsets(whole, context).value_or(whole);
    graph_.constant_energy = 0;
    parts_ = relax(graph_);
    if (parts_) model_ = attempt([&] { return pairwise_model(parts_->pairwise, context).value(); });
  }

  std::string_view first_engine() {
    if (cuts_ && cuts_->submodular()) return GraphCutOptions::kName;
    if (cuts_ && !cuts_->binary()) return ExpansionOptions::kName;
    if (!model_) return allowance_.search_leads ? SearchOptions::kName : BpOptions::kName;
    return is_cut(*model_) ? GraphCutOptions::kName : TrwsOptions::kName;
  }

  Solution run() {
    if (cuts_ && !cuts_->binary()) return run_moves();
    const std::optional<Solution> roof =
        cuts_ ? attempt([&] { return cuts_->roof_dual(); }) : std::nullopt;
    cuts_.reset();
    if (roof && roof->summary.exact) return *roof;
    std::optional<Solution> best = roof ? finish_roof(*roof) : std::nullopt;
    if (!best) best = run_mix();
    if (roof && best->summary.exact) {
      best->lower_bound = best->energy;
    } else if (roof && roof->lower_bound > best->lower_bound) {
      best->lower_bound = std::min(*roof->lower_bound, best->energy);
    }
    return *std::move(best);
  }

 private:
  // Where wide terms are many and unlike, as in a large network, it is not worth a look.
  static bool may_suit_cuts(const FactorGraph& graph) {
    State labels = 0;
    for (const VariableBlock& block : graph.blocks) {
      if (block.role != VariableBlock::Role::declared) continue;
      if (labels != 0 && block.cardinality != labels) return false;
      labels = block.cardinality;
    }
    return true;
  }

  // What roof duality leaves open often falls into parts that are small enough to eliminate.
  // Nothing if it has decided too few variables to matter.
  std::optional<Solution> finish_roof(const Solution& roof) {
    constexpr double kFewDecided = 0.1;
    FactorGraph rest = whole_;
    double decided = 0;
    for (VarId v = 0; v < roof.states.size(); ++v) {
      if (roof.states[v] == kFree || rest.clamp_of(v) != kFree) continue;
      rest.clamp(v, roof.states[v]);
      ++decided;
    }
    if (decided < kFewDecided * static_cast<double>(std::ranges::count(roof.states, kFree)) ||
        decided == 0)
      return std::nullopt;
    model_.reset();
    parts_.reset();
    Solution best = run_engine(AutoOptions{allowance_.effort}, rest,
                               {Task::Kind::map, {{0, rest.variable_count()}}}, context_);
    const std::string_view then = best.summary.engine;
    best.summary.engine = then == JtOptions::kName   ? "graph_cut+jt"
                          : then.ends_with("search") ? "graph_cut+search"
                          : then.starts_with("trws") ? "graph_cut+trws"
                                                     : then;
    return best;
  }

  [[nodiscard]] std::size_t affordable_cycles() const {
    const double work =
        kWorkPerCutNode * whole_.blocks[0].cardinality * static_cast<double>(whole_.factor_count());
    constexpr std::size_t kFewestCycles = 5;  // little else helps a large model
    return affordable(allowance_.messages(), work, kFewestCycles, kMostCycles);
  }

  // With other wide terms the moves are not exact, and yet they beat local ones on an image.
  void add_moves(Solution& best) const {
    const std::optional<Solution> moved = attempt([&] {
      return require_wide_cuts(whole_, ExpansionOptions::kName, context_)
          .improve(MoveKind::expansion, best.states, affordable_cycles());
    });
    best.summary.stopped = context_.should_stop();
    if (!moved || moved->energy >= best.energy) return;
    best.summary = moved->summary;
    best.states = moved->states;
    best.energy = moved->energy;
    if (best.lower_bound) best.lower_bound = std::min(*best.lower_bound, best.energy);
  }

  Solution run_moves() {
    Solution best =
        cuts_->improve(MoveKind::expansion, reduced::start_of(whole_), affordable_cycles());
    cuts_.reset();
    if (best.summary.stopped || !allowance_.search_leads) return best;
    return search_further(std::move(best), allowance_.effort / 4);
  }

  Solution run_mix() {
    if (!model_ && allowance_.search_leads)
      return search_from(whole_, {}, allowance_.effort, context_);
    std::optional<Solution> first;
    if (!wide_) {
      first = minimize_pairwise(whole_, *model_, allowance_, context_);
    } else if (model_) {
      first = attempt([&] { return run_relaxed(); });
    }
    const double effort = effort_of_search(first);
    model_.reset();
    parts_.reset();
    if (!first) first = minimize_higher_order(graph_, allowance_, context_);
    if (wide_) {
      const double energy = energy_of(whole_, first->states);
      if (first->lower_bound)
        first->lower_bound = bound_below(energy, first->energy - *first->lower_bound);
      first->energy = energy;
    }
    if (moves_follow_ && !first->summary.exact && !first->summary.stopped) add_moves(*first);
    if (effort == 0 || first->summary.exact || first->summary.stopped) return std::move(*first);
    return search_further(std::move(*first), effort);
  }

  // After the answer of the pairwise engines, if they have one. 0 for no search.
  [[nodiscard]] double effort_of_search(const std::optional<Solution>& first) const {
    const double effort = allowance_.effort;
    if (first && (first->summary.exact || first->summary.stopped)) return 0;
    constexpr double kFewestPasses = 40;
    if (!affords_passes(whole_, kFewestPasses, effort)) return 0;
    const double full = allowance_.search_leads ? effort : effort / 2;
    if (!first || !first->lower_bound || effort > 1 || lattice_of(*model_) == nullptr) return full;
    const double excess = estimate_scale(*model_, labels_of(*model_, first->states)).excess;
    if (first->energy - *first->lower_bound > kWideGap * excess) return full;
    // What is left to gain hardly shows in a picture. It is worth no more than annealing a small
    // one.
    if (!allowance_.search_leads || cycle_work(*model_) > kSmallWork) return 0;
    return effort * std::min(kMostAnnealingWork, kMostSweeps * sweep_work(whole_)) / kSearchWork;
  }

  Solution search_further(Solution first, double effort) const {
    std::optional<Solution> found = attempt([&] {
      return within_limit(context_, [&] { return search_from(whole_, first, effort, context_); });
    });
    if (!found) {
      first.summary.stopped = context_.should_stop();
      return first;
    }
    found->summary.engine = with_search(first.summary.engine);
    return std::move(*found);
  }

  // Minimizes the pairwise part, which bounds the whole. If the other terms are then at their
  // least, nothing is lost. If not, local moves mend the state, and where the gap stays wide the
  // general engines get a turn.
  Solution run_relaxed() {
    relaxed_ = minimize_pairwise(parts_->pairwise, *model_, allowance_, context_);
    Solution best = relaxed_;
    if (!complete(best.states)) {
      best.summary.exact = false;
      best.summary.engine = is_cut(*model_)               ? "graph_cut+icm"
                            : relaxed_.summary.iterations ? "trws+icm"
                                                          : "expansion+icm";
      polish(graph_, best.states, context_);
      best.summary.stopped = context_.should_stop();
      best.energy = energy_of(graph_, best.states);
      const double excess = estimate_scale(*model_, labels_of(*model_, best.states)).excess;
      const bool small = cycle_work(*model_) <= kSmallWork;
      if (!best.summary.stopped && !allowance_.search_leads &&
          (small || gap_of(best) > kWideGap * excess))
        try_general(best);
      best.summary.converged = best.summary.exact || gap_of(best) <= kCloseGap * excess;
    }
    best.energy = energy_of(graph_, best.states);
    best.lower_bound.reset();
    if (const double gap = gap_of(best); gap < kInfinity) {
      best.lower_bound = bound_below(best.energy, gap);
    }
    return best;
  }

  // Sets the variables that only the other terms hold. True if those terms are then at their least.
  bool complete(std::vector<State>& states) const {
    if (excess_of(parts_->rest, states) == 0) return true;
    FactorGraph rest = parts_->rest;
    for (VarId v = 0; v < states.size(); ++v) {
      if (parts_->pairwise.clamp_of(v) == kFree) rest.clamp(v, states[v]);
    }
    try {
      polish(rest, states, context_);
    } catch (const NoAnswer&) {
      return false;  // only under these clamps
    }
    return excess_of(parts_->rest, states) == 0;
  }

  void try_general(Solution& best) const {
    const std::optional<Solution> other =
        attempt([&] { return minimize_higher_order(graph_, allowance_, context_); });
    if (other && (other->summary.exact || other->energy < best.energy)) best = *other;
    best.summary.stopped = !best.summary.exact && context_.should_stop();
  }

  [[nodiscard]] double gap_of(const Solution& solution) const {
    if (solution.summary.exact) return 0;
    if (!relaxed_.lower_bound) return kInfinity;
    FactorGraph pairwise = parts_->pairwise;
    pairwise.clamped = graph_.clamped;
    const double energy = energy_of(pairwise, solution.states);
    const double rounding = 4 * std::numeric_limits<double>::epsilon() * std::abs(energy);
    return energy - *relaxed_.lower_bound + excess_of(parts_->rest, solution.states) + rounding;
  }

  const FactorGraph& whole_;
  const Context& context_;
  Allowance allowance_;
  std::optional<Model> model_;  // of the whole graph, or else of its pairwise part
  bool wide_;                   // some terms are not pairwise; the rest is only for that case
  FactorGraph graph_;
  std::optional<Relaxation> parts_;
  std::optional<WideCuts> cuts_;
  bool moves_follow_ = false;
  Solution relaxed_;
};

}  // namespace
}  // namespace pairwise

Solution minimize_energy(const FactorGraph& graph, double effort, const Context& context) {
  return pairwise::Minimizer(graph, effort, context).run();
}

std::string_view choose_minimizer(const FactorGraph& graph, double effort, const Context& context) {
  return pairwise::Minimizer(graph, effort, context).first_engine();
}

std::string_view with_search(std::string_view engine) {
  const std::string_view first = engine.substr(0, engine.find('+'));
  for (const std::string_view name :
       {"trws+search", "graph_cut+search", "expansion+search", "bp+search", "anneal+search"}) {
    if (name.starts_with(first)) return name;
  }
  return SearchOptions::kName;
}

}  // namespace sepset

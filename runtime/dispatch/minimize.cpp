// What `auto` does for a model that is too wide for exact elimination. Effort is counted in work,
// whose unit is about a nanosecond of one core, so that the answer does not depend on the clock.
#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/dispatch/optimizers.hpp"
#include "runtime/engines/bp/bp.hpp"
#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"
#include "runtime/engines/local_search/anneal.hpp"
#include "runtime/engines/local_search/icm.hpp"
#include "runtime/engines/search/search.hpp"
#include "runtime/engines/trws/trws.hpp"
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

constexpr double kSmallWork = 3e7;  // too little to be worth saving
// A few seconds each: what a user who has chosen no engine will wait for.
constexpr double kMostMessageWork = 3e9;
constexpr double kMostAnnealingWork = 2e9;
constexpr double kWorkPerVisit = 20;  // of a variable or factor, apart from its entries
constexpr double kWorkPerLookup = 4;  // finding a factor's entries for one variable
constexpr double kWorkPerCutNode = 200;

// Where the work above would allow a small model far more, so that it is still answered at once.
constexpr std::size_t kMostCycles = 20;
constexpr std::size_t kMostSweeps = 5000;
constexpr std::size_t kMostBpIterations = 200;
constexpr std::size_t kBriefCycles = 2;  // of moves; the first ones make most of the gain

// Gaps between energy and bound, as parts of Scale::excess.
constexpr double kCloseGap = 1e-3;  // counts as converged
constexpr double kWideGap = 2e-2;   // the relaxation misleads, so other engines get a turn

// What the engines before `search` may spend.
struct Allowance {
  double effort;
  bool search_leads;  // the model is small enough for it to do most of the job

  [[nodiscard]] double messages() const {
    return effort * kMostMessageWork / (search_leads ? 3 : 1);
  }
  [[nodiscard]] double annealing() const { return effort * kMostAnnealingWork; }
};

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

std::size_t affordable(double work, double each, std::size_t least, std::size_t most) {
  return static_cast<std::size_t>(std::clamp<double>(work / std::max(each, 1.0), least, most));
}

// The entries that a sweep of single-variable updates reads.
double sweep_work(const FactorGraph& graph) {
  double work = kWorkPerVisit * graph.variable_count();
  for (const FactorGroup& group : graph.groups) {
    for (const State states : group.shape)
      work += static_cast<double>(group.count) * (states + kWorkPerLookup);
  }
  return work;
}

double cycle_work(const Model& model) {
  return kWorkPerCutNode * node_count(model) * most_labels(model);
}

// No value if the engine finds no allowed state or has no room, since another one may do better.
template <class Work>
std::optional<std::invoke_result_t<Work>> attempt(const Work& engine) {
  try {
    return engine();
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) throw;
    return std::nullopt;
  }
}

// TRW-S in ever longer stages, each followed by expansion moves among the labels that it favours.
// Where the gap stays wide the relaxation misleads, and annealing gets a turn.
class PairwiseMix {
 public:
  PairwiseMix(const FactorGraph& graph, const Model& model, Allowance allowance,
              const Context& context)
      : graph_(graph), model_(model), allowance_(allowance), context_(context) {}

  Solution run() {
    pass_messages();
    make_feasible(graph_, model_, best_, context_);
    const bool small = cycle_work(model_) <= kSmallWork;
    if (unfinished() && (small || !summary_.iterations)) {
      improve(MoveKind::expansion,
              affordable(allowance_.messages(), cycle_work(model_), kBriefCycles, kMostCycles));
    }
    if (unfinished() && summary_.iterations && !allowance_.search_leads &&
        (small || !within(kWideGap)))
      anneal();
    if (unfinished() && small) improve(MoveKind::swap, kMostCycles);
    summary_.converged = within(kCloseGap);
    return to_solution(graph_, model_, std::move(best_), summary_, context_);
  }

 private:
  [[nodiscard]] bool unfinished() const { return !best_.optimal() && !best_.stopped; }

  [[nodiscard]] Scale scale() const { return estimate_scale(model_, best_.labels); }
  [[nodiscard]] bool within(double gap) const {
    return best_.optimal() ||
           (best_.energy < kInfinity && best_.energy - best_.bound <= gap * scale().excess);
  }

  void pass_messages() {
    constexpr std::size_t kFirstStage = 20;
    constexpr std::size_t kGrowth = 4;  // of the stages, so that the moves between them cost little
    constexpr std::size_t kMostIterations = 2000;
    std::optional<Trws> trws;
    try {
      trws.emplace(model_, context_);
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::too_large) throw;
      summary_.engine = ExpansionOptions::kName;  // which needs far less memory
      renamed_ = true;
      return;
    }
    const double work = trws->work_per_iteration();
    const std::size_t limit = affordable(allowance_.messages(), work, kFirstStage, kMostIterations);
    const std::size_t cheap = affordable(kSmallWork, work, 0, kMostIterations);
    const auto wants_more = [&] {
      return unfinished() && (trws->iterations() < cheap || !within(kCloseGap));
    };
    for (std::size_t stage = kFirstStage; wants_more();
         stage = 2 * kGrowth * stage > limit ? limit : kGrowth * stage) {
      while (wants_more() && trws->iterations() + 1 < stage && !trws->converged()) {
        context_.report(TrwsOptions::kName, static_cast<double>(trws->iterations()) / limit);
        trws->advance(best_, stage - 1);
      }
      if (unfinished()) refine(*trws);
      if (stage == limit || trws->converged()) break;
    }
    summary_.iterations = trws->iterations();
  }

  // One more iteration, and moves among the labels that it favours.
  void refine(Trws& trws) {
    // A wider margin gains little, and costs as much more as it is wider.
    constexpr double kMargin = 0.25;
    make_feasible(graph_, model_, best_, context_);
    Shortlist shortlist(node_count(model_), most_labels(model_), kMargin * scale().edge_range);
    trws.advance(best_, trws.iterations() + 1, &shortlist);
    if (unfinished()) improve(MoveKind::expansion, kBriefCycles, &shortlist);
  }

  void improve(MoveKind kind, std::size_t cycles, const Shortlist* shortlist = nullptr) {
    const double before = best_.energy;
    improve_by_moves(model_, kind, best_, context_, cycles, shortlist);
    if (best_.energy < before && !std::exchange(renamed_, true)) {
      summary_.engine = kind == MoveKind::expansion ? "trws+expansion" : "trws+swap";
    }
  }

  void anneal() {
    constexpr std::size_t kFewestSweeps = 100;  // a quicker cooling is no match for the moves
    const std::size_t sweeps =
        affordable(allowance_.annealing(), sweep_work(graph_), 0, kMostSweeps);
    if (sweeps < kFewestSweeps) return;
    const std::optional<Solution> annealed = attempt([&] {
      return anneal_within(graph_, {.sweeps = sweeps}, allowance_.annealing(), context_);
    });
    best_.stopped = context_.should_stop();
    if (!annealed) return;
    Incumbent other{labels_of(model_, annealed->states)};
    improve_by_moves(model_, MoveKind::expansion, other, context_, kBriefCycles);
    if (other.energy < best_.energy) {
      summary_.engine = "trws+anneal";
      renamed_ = true;
    }
    best_.offer(model_, other.labels, context_);
  }

  const FactorGraph& graph_;
  const Model& model_;
  Allowance allowance_;
  const Context& context_;
  Incumbent best_;
  Summary summary_{.engine = TrwsOptions::kName};
  bool renamed_ = false;  // after the first other engine that has had a part in the answer
};

Solution minimize_pairwise(const FactorGraph& graph, const Model& model, Allowance allowance,
                           const Context& context) {
  if (!is_cut(model)) return PairwiseMix(graph, model, allowance, context).run();
  return to_solution(graph, model, minimum_cut(model, context), {.engine = GraphCutOptions::kName},
                     context);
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
    if (!wide_) return;
    // Energies are compared without their constants, which could round a difference away.
    graph_ = without_offsets(whole, context).value_or(whole);
    graph_.constant_energy = 0;
    parts_ = relax(graph_);
    if (parts_) model_ = attempt([&] { return pairwise_model(parts_->pairwise, context).value(); });
  }

  [[nodiscard]] std::string_view first_engine() const {
    if (!model_) return allowance_.search_leads ? SearchOptions::kName : BpOptions::kName;
    return is_cut(*model_) ? GraphCutOptions::kName : TrwsOptions::kName;
  }

  Solution run() {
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
    if (effort == 0 || first->summary.exact || first->summary.stopped) return std::move(*first);
    return search_further(std::move(*first), effort);
  }

 private:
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

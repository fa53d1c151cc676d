#include "runtime/dispatch/pairwise_mix.hpp"

#include <utility>

#include "runtime/engines/graph_cuts/graph_cut.hpp"
#include "runtime/engines/graph_cuts/moves.hpp"
#include "runtime/engines/local_search/anneal.hpp"
#include "runtime/engines/trws/trws.hpp"
#include "runtime/pairwise/solution.hpp"

namespace sepset::pairwise {
namespace {

// TRW-S in ever longer stages, each followed by expansion moves among the labels that it favours.
// On a large grid it has momentum, and its messages are sharpened first, which often spares the
// moves. Where the gap stays wide the relaxation misleads, and annealing gets a turn.
class PairwiseMix {
 public:
  PairwiseMix(const FactorGraph& graph, const Model& model, Allowance allowance,
              const Context& context)
      : graph_(graph),
        model_(model),
        allowance_(allowance),
        context_(context),
        best_(starting_incumbent(model, graph, context)) {}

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
  // After this part of the allowance, a fair gap will do: the rest is not worth the wait.
  static constexpr double kPatience = 0.1;
  static constexpr double kFairGap = 5e-3;

  [[nodiscard]] bool unfinished() const { return !best_.optimal() && !best_.stopped; }

  [[nodiscard]] Scale scale() const { return estimate_scale(model_, best_.labels); }
  // Once the bound has risen by `rise`.
  [[nodiscard]] bool within(double gap, double rise = 0) const {
    return best_.optimal() ||
           (best_.energy < kInfinity && best_.energy - best_.bound - rise <= gap * scale().excess);
  }

  void pass_messages() {
    constexpr std::size_t kFirstStage = 20;
    constexpr std::size_t kGrowth = 4;  // of the stages, so that the moves between them cost little
    constexpr std::size_t kSharpening = 12;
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
    limit_ = affordable(allowance_.messages(), work, kFirstStage, kMostIterations);
    cheap_ = affordable(kSmallWork, work, 0, kMostIterations);
    patient_ = affordable(kPatience * allowance_.messages(), work, 0, limit_);
    const bool accelerated = cheap_ < kFirstStage && trws->accelerate();
    for (std::size_t stage = kFirstStage; wants_more(*trws);
         stage = 2 * kGrowth * stage > limit_ ? limit_ : kGrowth * stage) {
      run_stage(*trws, stage - 1);
      if (accelerated && wants_more(*trws)) {
        trws->sharpen(best_, kSharpening);
        sharpened_ += kSharpening;
      }
      const bool last = stage == limit_ || trws->converged();
      if (unfinished() && (!accelerated || worth_moves(*trws, last))) refine(*trws);
      if (stage == limit_ || trws->converged()) break;
    }
    summary_.iterations = trws->iterations() + sharpened_;
  }

  [[nodiscard]] bool wants_more(const Trws& trws, double rise = 0) const {
    const double gap = sharpened_ > 0 && trws.iterations() >= patient_ ? kFairGap : kCloseGap;
    return unfinished() && (trws.iterations() < cheap_ || !within(gap, rise));
  }

  void run_stage(Trws& trws, std::size_t end) {
    constexpr std::size_t kBetweenLooks = 4;
    while (wants_more(trws) && trws.iterations() < end && !trws.converged()) {
      context_.report(TrwsOptions::kName, static_cast<double>(trws.iterations()) / limit_);
      if (sharpened_ > 0) {
        // Its own labels would be no match for the sharpened ones.
        trws.raise_bound(best_, std::min(kBetweenLooks, end - trws.iterations()));
      } else {
        trws.advance(best_, end);
      }
    }
  }

  // Moves cost as much as dozens of iterations. So they wait while the bound promises to close the
  // gap, and polish an answer that would do only if it came quickly.
  [[nodiscard]] bool worth_moves(const Trws& trws, bool last) const {
    if (!wants_more(trws)) return trws.iterations() + sharpened_ < patient_;
    return last || wants_more(trws, trws.promise());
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
  // Counts of iterations.
  std::size_t cheap_ = 0;    // not worth saving
  std::size_t patient_ = 0;  // spent on a close gap
  std::size_t limit_ = 0;
  std::size_t sharpened_ = 0;
  bool renamed_ = false;  // after the first other engine that has had a part in the answer
};

}  // namespace

Solution minimize_pairwise(const FactorGraph& graph, const Model& model, Allowance allowance,
                           const Context& context) {
  if (!is_cut(model)) return PairwiseMix(graph, model, allowance, context).run();
  Incumbent best = minimum_cut(model, context);
  if (best.stopped && graph.start) {
    Labels start = starting_labels(model, graph, context);
    best.offer(model, start, context);
  }
  return to_solution(graph, model, std::move(best), {.engine = GraphCutOptions::kName}, context);
}

}  // namespace sepset::pairwise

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

}  // namespace

Solution minimize_pairwise(const FactorGraph& graph, const Model& model, Allowance allowance,
                           const Context& context) {
  if (!is_cut(model)) return PairwiseMix(graph, model, allowance, context).run();
  return to_solution(graph, model, minimum_cut(model, context), {.engine = GraphCutOptions::kName},
                     context);
}

}  // namespace sepset::pairwise

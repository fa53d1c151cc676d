#include "runtime/engines/local_search/anneal.hpp"

#include "runtime/elimination/blocks/block.hpp"
#include "runtime/engines/local_search/start.hpp"
#include "runtime/reduced_graph/moves.hpp"

namespace sepset {
namespace reduced {
namespace {

constexpr double kColdest = 1e100;

// The temperature of each sweep.
class Cooling {
 public:
  Cooling(const AnnealOptions& options, std::span<const double> steps, std::size_t variables)
      : options_(options),
        hot_(steps[steps.size() / 2]),
        cold_(steps[steps.size() / 4] / 10),
        brief_(std::max<std::size_t>(30, variables / 2)),
        first_half_(options.sweeps < 20 * brief_ ? 0 : options.sweeps / 2 / brief_ * brief_) {}

  // 1 / T, for sweeps from 1. `used` is the part of the allowed work that is spent.
  [[nodiscard]] double coldness(std::size_t sweep, double used) const {
    const auto share = [](std::size_t part, std::size_t whole) {
      return static_cast<double>(part) / static_cast<double>(whole);
    };
    const double done = sweep <= first_half_
                            ? share((sweep - 1) % brief_ + 1, brief_)
                            : share(sweep - first_half_, options_.sweeps - first_half_);
    // A brief cooling ends at the bottom of its valley, so that valleys are compared fairly.
    constexpr double kQuenchFrom = 0.9;
    if (!options_.temperature && sweep <= first_half_ && done > kQuenchFrom) return kColdest;
    const double coldness = options_.temperature
                                ? std::log1p(static_cast<double>(sweep)) / *options_.temperature
                                : std::pow(hot_ / cold_, std::max(done, used)) / hot_;
    return std::clamp(coldness, 1 / kColdest, kColdest);
  }

 private:
  AnnealOptions options_;
  double hot_;   // forgets the start
  double cold_;  // seldom takes even a cheap step up
  // A dense model freezes at once into whichever valley it is near, however slow the cooling. So
  // where there are sweeps to spare, half go to coolings of this length.
  std::size_t brief_;
  std::size_t first_half_;
};

class Annealer {
 public:
  Annealer(const ReducedGraph& graph, const SharedBuffer<State>& start, const Context& context)
      : graph_(graph),
        context_(context),
        best_(first_state(graph, start, context)),
        least_(graph.energy(best_)),
        moves_(graph, {}),
        blocks_(choose_annealing_blocks(graph, context)),
        block_scratch_(scratch_size(blocks_)) {}

  Solution run(const AnnealOptions& options, double most_work) {
    constexpr std::size_t kBlocksEvery = 8;  // they cost many sweeps of single moves
    // A large model's energy falls steadily, so looking often would only cost time.
    constexpr std::size_t kLargeModel = 4096;
    const std::size_t look_every = moves_.sites().size() > kLargeModel ? 16 : 1;
    std::vector<State> x = best_;
    std::vector<State> greedy = x;
    descend(graph_, moves_, greedy, context_);
    const Cooling cooling(options, cheapest_steps(graph_, moves_, greedy),
                          moves_.sites().size() + moves_.roots().size());

    Moves::Scratch scratch;
    std::size_t sweep = 0;
    while (sweep < options.sweeps && scratch.work + block_work_ < most_work &&
           !context_.should_stop()) {
      const Random random = Random(context_.seed).keyed(++sweep);
      const auto number = static_cast<double>(sweep);
      const double coldness = cooling.coldness(sweep, (scratch.work + block_work_) / most_work);
      if (sweep % kBlocksEvery == 1) move_blocks(x, random, coldness);
      moves_.resample(x, random.keyed(0), coldness, scratch, context_);
      if (sweep % look_every == 0) consider(x);
      context_.report("anneal", number / static_cast<double>(options.sweeps));
    }
    consider(x);
    if (options.polish) {
      polish(best_);
      polish(std::move(greedy));
    }
    return {.summary = {.engine = AnnealOptions::kName,
                        .stopped = context_.should_stop(),
                        .iterations = sweep},
            .states = std::move(best_)};
  }

 private:
  bool consider(const std::vector<State>& x) {
    const double energy = graph_.energy(x);
    if (energy >= least_) return false;
    least_ = energy;
    best_ = x;
    return true;
  }

  void move_blocks(std::vector<State>& x, Random random, double coldness) {
    for (std::size_t b = 0; b < blocks_.size() && !context_.should_stop(); ++b) {
      blocks_[b].resample(x.data(), random.keyed(b + 1), coldness, block_scratch_.data());
      block_work_ += blocks_[b].work();
    }
  }

  void polish(std::vector<State> x) {
    do {
      move_blocks(x, Random(context_.seed), kColdest);
      descend(graph_, moves_, x, context_);
    } while (consider(x) && !blocks_.empty());
  }

  const ReducedGraph& graph_;
  const Context& context_;
  std::vector<State> best_;
  double least_;
  Moves moves_;
  std::vector<Block> blocks_;
  Buffer<double> block_scratch_;
  double block_work_ = 0;
};

}  // namespace

std::vector<double> cheapest_steps(const ReducedGraph& graph, const Moves& moves,
                                   std::span<State> x) {
  constexpr std::size_t kLookedAt = 4096;
  std::vector<double> steps;
  Moves::Scratch scratch;
  const auto note_step = [&](VarId v) {
    double step = kInfinity;
    for (const double energy : scratch.energies) {
      const double rise = energy - scratch.energies[x[v]];
      if (rise > 0) step = std::min(step, rise);
    }
    if (step < kInfinity) steps.push_back(step);
  };
  for (std::size_t i = 0; i < moves.sites().size(); i += 1 + moves.sites().size() / kLookedAt) {
    const VarId v = moves.sites()[i];
    scratch.energies.resize(graph.states(v));
    site_energies(graph, v, graph.states(v), x.data(), scratch.energies.data());
    note_step(v);
  }
  for (std::size_t i = 0; i < moves.roots().size(); i += 1 + moves.roots().size() / kLookedAt) {
    moves.weigh_root(moves.roots()[i], x, scratch);
    note_step(moves.roots()[i]);
  }
  if (steps.empty()) {  // zeros allow no single step
    for (const double energy : graph.unary) {
      if (energy > 0 && energy < kInfinity) steps.push_back(energy);
    }
    for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
      const double range = graph.factors[f].multiplier * graph.table_of(f).highest;
      if (range > 0) steps.push_back(range);
    }
  }
  if (steps.empty()) steps.push_back(1);
  std::ranges::sort(steps);
  return steps;
}

}  // namespace reduced

Solution solve_anneal(const FactorGraph& graph, const Task& /*task*/, const AnnealOptions& options,
                      const Context& context) {
  return anneal_within(graph, options, kInfinity, context);
}

Solution anneal_within(const FactorGraph& graph, const AnnealOptions& options, double most_work,
                       const Context& context) {
  const reduced::ReducedGraph model = reduced::reduce(graph, context);
  Solution solution = reduced::Annealer(model, graph.start, context).run(options, most_work);
  solution.energy = energy_of(graph, solution.states);
  return solution;
}

}  // namespace sepset

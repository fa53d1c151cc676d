#include "runtime/engines/search/neighbourhoods.hpp"

#include "runtime/elimination/blocks/block_order.hpp"
#include "runtime/support/disjoint_sets.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::search {
namespace {

constexpr std::size_t kMostBlocks = 12;

// Whether it costs a factor anything to take its variables from different parents.
bool couples(const ReducedGraph& graph, std::uint32_t f, std::span<const Candidate> parents) {
  const std::span<const Edge> scope = graph.scope(f);
  if (scope.size() > 2) return true;
  const auto energy = [&](const Candidate& a, const Candidate& b) {
    return graph.energies_of(f)[std::size_t{scope[0].stride} * a.states[scope[0].variable] +
                                b.states[scope[1].variable]];
  };
  const Candidate& first = parents.front();
  return std::ranges::any_of(parents.subspan(1), [&](const Candidate& other) {
    return energy(first, first) + energy(other, other) <
           energy(first, other) + energy(other, first);
  });
}

}  // namespace

std::vector<VarId> grow_region(const ReducedGraph& graph, VarId centre, std::size_t count,
                               Random& random, Meter& meter) {
  std::vector<VarId> region;
  std::vector<bool> inside(graph.variable_count());
  std::vector<VarId> border{centre};  // once for each tie
  while (region.size() < count && !border.empty()) {
    std::swap(border[random.below(border.size())], border.back());
    const VarId v = border.back();
    border.pop_back();
    if (inside[v]) continue;
    inside[v] = true;
    region.push_back(v);
    graph.for_each_neighbour(v, [&](VarId u) {
      if (!inside[u]) border.push_back(u);
    });
    meter.spent += 20.0 * static_cast<double>(graph.links_of(v).size());
  }
  std::ranges::sort(region);
  return region;
}

BlockMoves::BlockMoves(const ReducedGraph& graph, Random random, Meter& meter)
    : graph_(graph), random_(random), meter_(meter) {}

void BlockMoves::guide(std::span<const double> doubts) {
  clarity_.clear();
  for (VarId v = 0; v < graph_.variable_count(); ++v) {
    const double second = second_least(doubts.subspan(graph_.first_state[v], graph_.states(v)));
    clarity_.push_back(std::clamp(second, 1e-15, 1e15));
  }
}

void BlockMoves::add_block() {
  constexpr double kMostCells = 1 << 20;
  constexpr double kBytesPerCell = 64;
  const double start = meter_.spent;
  const VarId count = graph_.variable_count();
  const double states = static_cast<double>(graph_.unary.size()) / count;
  const double bucket = states * states * (2 << random_.below(4));
  const double total =
      std::min(kMostCells, memory_left(meter_.context) / (2 * kMostBlocks * kBytesPerCell));
  const std::vector<VarId> members =
      grow_region(graph_, random_.below(count), 2 + static_cast<std::size_t>(2 * total / bucket),
                  random_, meter_);
  // Leaving out a variable of many ties frees the most others.
  std::vector<float> dispensable(count);
  const double bias = 2 * random_.uniform();
  const bool guided = !clarity_.empty() && random_.below(2) == 0;
  for (const VarId v : members) {
    dispensable[v] =
        static_cast<float>(random_.uniform() * (guided ? clarity_[v] : 1) *
                           std::pow(static_cast<double>(graph_.links_of(v).size()), bias));
    meter_.spent += 150.0 * static_cast<double>(1 + graph_.links_of(v).size());
  }
  const std::vector<VarId> order =
      reduced::order_block(graph_, members, {bucket, total, dispensable}, meter_.context);
  reduced::Block block(graph_, order, reduced::Block::Coldness::any, meter_.context);
  meter_.spent += 5 * (block.work() + pass_work(graph_));
  planning_ += meter_.spent - start;
  scratch_.resize(std::max(scratch_.size(), block.scratch_size()));
  next_ = made_++ % kMostBlocks;
  if (next_ == blocks_.size()) {
    blocks_.push_back(std::move(block));
  } else {
    blocks_[next_] = std::move(block);
  }
}

void BlockMoves::move(States& x, double temperature) {
  constexpr double kColdest = 1e100;
  constexpr std::size_t kFewestBlocks = 4;
  if (blocks_.size() < kFewestBlocks || planning_ < moving_ / 2) add_block();
  const reduced::Block& block = blocks_[next_++ % blocks_.size()];
  block.resample(x.data(), Random(random_.bits()), std::min(1 / temperature, kColdest),
                 scratch_.data());
  const double work = block.work() * (temperature > 0 ? 1 : 0.6);
  meter_.spent += work;
  moving_ += work;
}

Candidate BlockMoves::polish(States x, double limit) {
  constexpr int kPatience = 2;
  Candidate best(graph_, std::move(x));
  for (int idle = 0; idle < kPatience && !meter_.past(limit); ++idle) {
    x = best.states;
    move(x, 0);
    Candidate next(graph_, std::move(x));
    meter_.spent += pass_work(graph_);
    if (next.beats(best)) idle = -1;
    if (!best.beats(next)) best = std::move(next);
  }
  return best;
}

Subproblem recombine(const ReducedGraph& graph, std::span<const Candidate> parents, Meter& meter) {
  // For each parent, in 4 bits, the first that has the same state.
  std::vector<std::uint64_t> patterns(graph.variable_count(), 0);
  for (VarId v = 0; v < patterns.size(); ++v) {
    for (std::size_t p = 1; p < parents.size(); ++p) {
      std::uint64_t first = 0;
      while (parents[first].states[v] != parents[p].states[v]) ++first;
      patterns[v] |= first << (4 * p);
    }
  }
  DisjointSets groups(patterns.size());
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    const std::span<const Edge> scope = graph.scope(f);
    for (std::size_t c = 1; c < scope.size(); ++c) {
      for (const Edge& other : scope.first(c)) {
        const VarId v = scope[c].variable;
        if (patterns[v] != 0 && patterns[v] == patterns[other.variable] &&
            couples(graph, f, parents))
          groups.unite(v, other.variable);
      }
    }
  }
  const Lists members(patterns.size(), [&](auto add) {
    for (VarId v = 0; v < patterns.size(); ++v) {
      if (patterns[v] != 0) add(groups.find(v), v);
    }
  });
  meter.spent += 4 * pass_work(graph);

  Restriction restriction(graph, meter);
  States choices;
  for (const VarId v : members.items()) {
    choices.clear();
    for (std::size_t p = 0; p < parents.size(); ++p) {
      if ((patterns[v] >> (4 * p) & 15) == p) choices.push_back(parents[p].states[v]);
    }
    if (groups.find(v) == v) {
      restriction.keep(v, choices);
    } else {
      restriction.tie(v, choices);
    }
  }
  return restriction.finish(parents.front().states);
}

std::optional<Candidate> Tournament::enter(Candidate entry, Merge merge) {
  constexpr std::size_t kParents = 4;
  for (std::size_t round = 0;; ++round) {
    if (round == rounds_.size()) rounds_.emplace_back();
    std::vector<Candidate>& waiting = rounds_[round];
    waiting.push_back(entry);
    if (waiting.size() < kParents) return round > 0 ? std::optional(entry) : std::nullopt;
    std::ranges::stable_sort(waiting, {}, &Candidate::energy);
    entry = merge(waiting);
    waiting.clear();
  }
}

}  // namespace sepset::search

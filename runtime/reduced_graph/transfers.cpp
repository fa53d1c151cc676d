// The moves that change two roots at once. Under a fixed total, neither can change alone.
#include <algorithm>
#include <cmath>

#include "runtime/reduced_graph/moves.hpp"
#include "runtime/support/disjoint_sets.hpp"

namespace sepset::reduced {

void Moves::find_teams() {
  DisjointSets tied(graph_.variable_count());
  for (std::uint32_t f = 0; f < graph_.factor_count(); ++f) {
    if (!graph_.table_of(f).has_zeros()) continue;
    for (const Edge& edge : graph_.scope(f)) tied.unite(edge.variable, graph_.scope(f)[0].variable);
  }
  const Lists all(graph_.variable_count(), [&](auto add) {
    for (const VarId v : roots_) add(tied.find(v), v);
  });
  for (Index i = 0; i < all.size(); ++i) {
    if (all[i].size() > 1) teams_.add(all[i]);
  }
}

double Moves::weigh_transfer(std::span<const Setting, 2> pair, std::span<State> x,
                             Scratch& scratch) const {
  const auto possible = [&](Setting to) {
    return to.state >= 0 && to.state < graph_.states(to.root) &&
           graph_.unary_of(to.root)[to.state] < kInfinity;
  };
  if (pair[0].root == pair[1].root || !std::ranges::all_of(pair, possible)) return kInfinity;
  return weigh(pair, x, scratch);
}

// The pair and its steps do not depend on x, and the opposite steps are as likely. So drawing
// between the two states by their weights leaves the distribution unchanged.
void Moves::resample_transfers(std::span<State> x, Random random, double coldness, Scratch& scratch,
                               const Context& context) const {
  constexpr std::size_t kTriesPerRoot = 4;
  const auto stepped = [&](VarId v, bool up) {
    const auto size = static_cast<State>(
        random.below(4) > 0 ? 1 : 1 + random.below(std::max(1, graph_.states(v) - 1)));
    return Setting{v, x[v] + (up ? size : -size)};
  };
  for (Index t = 0; t < teams_.size(); ++t) {
    const std::span<const VarId> team = teams_[t];
    for (std::size_t i = 0; i < kTriesPerRoot * team.size(); ++i) {
      if (i % 1024 == 1023 && context.should_stop()) return;
      // Mostly near partners and opposite steps, which change few partial sums.
      const auto apart = static_cast<std::size_t>(std::pow(team.size(), random.uniform()));
      const bool up = random.below(2) == 0;
      const bool opposite = random.below(8) > 0;
      const std::array pair{stepped(team[i % team.size()], up),
                            stepped(team[(i + apart) % team.size()], up != opposite)};
      const double rise = weigh_transfer(pair, x, scratch);
      if (rise < kInfinity && random.uniform() < 1 / (1 + std::exp(coldness * rise)))
        move(pair, x, scratch);
    }
  }
}

bool Moves::descend_transfers(std::span<State> x, Scratch& scratch, FunctionRef<void()> on_move,
                              const Context& context) const {
  constexpr std::size_t kPairsTried = 1 << 15;  // all of them, up to 180 roots
  constexpr std::size_t kFewestPartners = 8;
  bool moved = false;
  for (Index t = 0; t < teams_.size(); ++t) {
    const std::span<const VarId> team = teams_[t];
    const std::size_t partners =
        std::min(team.size() - 1, std::max(kFewestPartners, kPairsTried / teams_.total()));
    for (std::size_t i = 0; i < team.size() && !context.should_stop(); ++i) {
      for (std::size_t p = 0; p < partners; ++p) {
        const VarId v = team[i];
        const VarId u = team[(i + 1 + p * (team.size() - 1) / partners) % team.size()];
        for (const State step : {1, -1}) {
          const std::array pair{Setting{v, x[v] + step}, Setting{u, x[u] - step}};
          if (weigh_transfer(pair, x, scratch) >= 0) continue;
          move(pair, x, scratch);
          on_move();
          moved = true;
        }
      }
    }
  }
  return moved;
}

}  // namespace sepset::reduced

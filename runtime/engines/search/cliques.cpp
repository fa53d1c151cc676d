#include "runtime/engines/search/cliques.hpp"

#include <unordered_map>

namespace sepset::search {
namespace {

// Covers the zeros greedily: each that no clique has yet starts one, which grows while it can.
class CliqueCover {
 public:
  CliqueCover(const ReducedGraph& graph, Meter& meter)
      : graph_(graph), meter_(meter), first_zero_(graph.factor_count()) {
    for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
      if (!excludes(f)) continue;
      const std::span<const Edge> scope = graph.scope(f);
      pairs_.emplace(key(scope[0].variable, scope[1].variable), f);
      first_zero_[f] = zeros_.size();
      const double* energies = graph.energies_of(f);
      for (std::uint32_t entry = 0; entry < graph.table_of(f).size; ++entry) {
        if (energies[entry] == kInfinity) zeros_.push_back(entry);
      }
      meter.spent += 100 + graph.table_of(f).size;
    }
    done_.resize(zeros_.size());
  }

  Exclusions run() {
    constexpr double kWorkPerZero = 1000;
    const double limit = meter_.spent + kWorkPerZero * static_cast<double>(zeros_.size());
    Exclusions found{.covered = std::vector<bool>(graph_.factor_count())};
    for (std::uint32_t f = 0; f < graph_.factor_count() && !meter_.past(limit); ++f) {
      if (!excludes(f)) continue;
      const std::span<const Edge> scope = graph_.scope(f);
      bool covered = graph_.table_of(f).highest == 0;
      for (std::size_t z = first_zero_[f]; z < first_zero_[f] + zeros_of(f); ++z) {
        if (done_[z]) continue;
        std::vector<Choice> clique{
            {scope[0].variable, static_cast<State>(zeros_[z] / scope[0].stride)},
            {scope[1].variable, static_cast<State>(zeros_[z] % scope[0].stride)}};
        grow(clique);
        covered = covered && clique.size() > 2;
        if (clique.size() > 2) take(clique, found);
      }
      found.covered[f] = covered;
    }
    return found;
  }

 private:
  static std::uint64_t key(VarId u, VarId v) {
    return std::uint64_t{std::min(u, v)} << 32 | std::max(u, v);
  }
  [[nodiscard]] std::size_t zeros_of(std::uint32_t f) const {
    return graph_.table_of(f).size - graph_.table_of(f).allowed;
  }
  // With more zeros than "must differ" has, the cliques would cost more than the table.
  [[nodiscard]] bool excludes(std::uint32_t f) const {
    const std::span<const Edge> scope = graph_.scope(f);
    return scope.size() == 2 && zeros_of(f) > 0 &&
           zeros_of(f) <= static_cast<std::size_t>(std::min(scope[0].states, scope[1].states));
  }

  // The place in zeros_ of the zero that forbids both.
  std::optional<std::size_t> find_zero(Choice a, Choice b) {
    meter_.spent += 30;
    const auto pair = pairs_.find(key(a.variable, b.variable));
    if (pair == pairs_.end()) return std::nullopt;
    const std::uint32_t f = pair->second;
    if (graph_.scope(f)[0].variable != a.variable) std::swap(a, b);
    const std::uint32_t entry = graph_.scope(f)[0].stride * a.state + b.state;
    if (graph_.energies_of(f)[entry] < kInfinity) return std::nullopt;
    const std::span own(&zeros_[first_zero_[f]], zeros_of(f));
    return first_zero_[f] + (std::ranges::lower_bound(own, entry) - own.begin());
  }

  void grow(std::vector<Choice>& clique) {
    const auto [v, state] = clique[0];
    for (const Link link : graph_.links_of(v)) {
      if (!excludes(link.factor)) continue;
      const std::span<const Edge> scope = graph_.scope(link.factor);
      const Edge& other = scope[scope[0].variable == v ? 1 : 0];
      const double* row =
          graph_.energies_of(link.factor) + std::size_t{graph_.edges[link.edge].stride} * state;
      meter_.spent += 10 + other.states;
      for (State s = 0; s < other.states; ++s) {
        const Choice next{other.variable, s};
        const auto conflicts = [&](Choice member) { return find_zero(member, next).has_value(); };
        if (row[std::size_t{other.stride} * s] == kInfinity &&
            std::ranges::all_of(clique, conflicts))
          clique.push_back(next);
      }
    }
  }

  void take(std::span<const Choice> clique, Exclusions& found) {
    found.cliques.add(clique);
    for (std::size_t i = 1; i < clique.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        if (const auto zero = find_zero(clique[i], clique[j])) done_[*zero] = true;
      }
    }
  }

  const ReducedGraph& graph_;
  Meter& meter_;
  std::unordered_map<std::uint64_t, std::uint32_t> pairs_;  // the factors that exclude
  std::vector<std::size_t> first_zero_;                     // per factor
  std::vector<std::uint32_t> zeros_;                        // entries, ascending in each factor
  std::vector<bool> done_;
};

}  // namespace

Exclusions find_exclusions(const ReducedGraph& graph, Meter& meter) {
  return CliqueCover(graph, meter).run();
}

}  // namespace sepset::search

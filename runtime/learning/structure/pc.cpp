#include "runtime/learning/structure/pc.hpp"

#include <map>

#include "runtime/support/function_ref.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset::structure {
namespace {

// Visits `chosen` with each `size` more of `rest`, until a visit returns true.
bool any_subset(std::span<const Index> rest, std::size_t size, Set& chosen,
                FunctionRef<bool(const Set&)> visit) {
  if (size == 0) return visit(chosen);
  for (; rest.size() >= size; rest = rest.subspan(1)) {
    chosen.push_back(rest[0]);
    const bool found = any_subset(rest.subspan(1), size - 1, chosen, visit);
    chosen.pop_back();
    if (found) return true;
  }
  return false;
}

struct Separator {
  Set given;
  double p_value = -1;
};

class PcRun {
 public:
  PcRun(const IndependenceTest& test, const Constraints& constraints, double alpha,
        const Context& context)
      : test_(test),
        constraints_(constraints),
        alpha_(alpha),
        context_(context),
        neighbours_(constraints.required.size()) {
    for (Index a = 0; a < neighbours_.size(); ++a) {
      for (Index b = 0; b < neighbours_.size(); ++b) {
        if (a != b && (constraints.allows(a, b) || constraints.allows(b, a))) {
          neighbours_[a].push_back(b);
        }
      }
    }
  }

  Pattern run() {
    for (std::size_t size = 0; !context_.should_stop() && thin(size);) ++size;
    Pattern pattern{Pdag(neighbours_)};
    pattern.graph.obey(constraints_);
    direct_colliders(pattern);
    pattern.graph.close();
    return pattern;
  }

 private:
  // The sets of this size among the neighbours of either end, each once.
  bool any_candidate(Arc pair, std::size_t size, FunctionRef<bool(const Set&)> visit) const {
    const Set first = without(neighbours_[pair.first], pair.second);
    const Set second = without(neighbours_[pair.second], pair.first);
    Set chosen;
    return any_subset(first, size, chosen, visit) ||
           any_subset(second, size, chosen, [&](const Set& given) {
             return !std::ranges::includes(first, given) && visit(given);
           });
  }

  // Removes the edges that a set of this size separates. False if there is no such set to try.
  bool thin(std::size_t size) {
    context_.report("testing", 1 - 1 / static_cast<double>(size + 1));
    std::vector<Arc> edges;
    for (Index a = 0; a < neighbours_.size(); ++a) {
      for (const Index b : neighbours_[a]) {
        const bool fixed =
            contains(constraints_.required[a], b) || contains(constraints_.required[b], a);
        const bool room = std::max(neighbours_[a].size(), neighbours_[b].size()) > size;
        if (a < b && !fixed && room) edges.emplace_back(a, b);
      }
    }
    std::vector<Separator> found(edges.size());
    parallel_for(context_, edges.size(), kPairsPerTask, [&](std::size_t e, std::size_t end) {
      for (; e < end; ++e) {
        any_candidate(edges[e], size, [&](const Set& given) {
          if (context_.should_stop()) return true;
          // What cannot be tested keeps its edge, unless it shows no dependence to begin with.
          const double p =
              test_(edges[e].first, edges[e].second, given).value_or(size == 0 ? 1 : 0);
          if (p > alpha_) found[e] = {given, p};
          return p > alpha_;
        });
      }
    });
    for (std::size_t e = 0; e < edges.size(); ++e) {
      if (found[e].p_value < 0) continue;
      const auto [a, b] = edges[e];
      std::erase(neighbours_[a], b);
      std::erase(neighbours_[b], a);
      separators_[edges[e]] = found[e];
    }
    return !edges.empty();
  }

  [[nodiscard]] Separator best_separator(Arc pair) const {
    // Around a hub the subsets are too many, and the large ones have little power.
    constexpr std::size_t kMostTests = 200;
    const auto known = separators_.find(pair);
    Separator best;
    std::size_t tests = 0;
    const auto consider = [&](const Set& given) {
      if (context_.should_stop()) return true;
      const double p = test_(pair.first, pair.second, given).value_or(0);
      if (p > std::max(best.p_value, alpha_)) best = {given, p};
      ++tests;
      return false;
    };
    const std::size_t most =
        std::max(neighbours_[pair.first].size(), neighbours_[pair.second].size());
    for (std::size_t size = 0; size <= most && tests < kMostTests; ++size) {
      any_candidate(pair, size, consider);
    }
    return best.p_value < 0 && known != separators_.end() ? known->second : best;
  }

  void direct_colliders(Pattern& pattern) const {
    Pdag& graph = pattern.graph;
    std::map<Arc, Set> middles;
    for (Index c = 0; c < neighbours_.size() && !context_.should_stop(); ++c) {
      for (const Index a : graph.neighbours(c)) {
        for (const Index b : graph.neighbours(c)) {
          if (a < b && !contains(neighbours_[a], b)) middles[{a, b}].push_back(c);
        }
      }
    }
    std::vector<std::pair<Arc, Separator>> pairs;
    pairs.reserve(middles.size());
    for (const auto& [pair, between] : middles) pairs.emplace_back(pair, Separator{});
    parallel_for(context_, pairs.size(), kPairsPerTask, [&](std::size_t i, std::size_t end) {
      for (; i < end; ++i) pairs[i].second = best_separator(pairs[i].first);
    });
    std::ranges::stable_sort(pairs, std::greater(), [](const auto& p) { return p.second.p_value; });
    for (const auto& [pair, separator] : pairs) {
      for (const Index c : middles[pair]) {
        if (separator.p_value < 0 || contains(separator.given, c)) continue;
        if (graph.can_direct(pair.first, c) && graph.can_direct(pair.second, c)) {
          graph.direct(pair.first, c);
          graph.direct(pair.second, c);
        } else {
          ++pattern.conflicts;
        }
      }
    }
  }

  static constexpr std::size_t kPairsPerTask = 4;

  const IndependenceTest& test_;
  const Constraints& constraints_;
  double alpha_;
  const Context& context_;
  std::vector<Set> neighbours_;
  std::map<Arc, Separator> separators_;
};

}  // namespace

Pattern pc(const IndependenceTest& test, const Constraints& constraints, double alpha,
           const Context& context) {
  return PcRun(test, constraints, alpha, context).run();
}

}  // namespace sepset::structure

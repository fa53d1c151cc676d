// Proves by induction that each helper, and each factor's energy, is a function of the sum of the
// variables below it.
#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "runtime/engines/graph_cuts/count_terms.hpp"
#include "runtime/recognition/interaction.hpp"

namespace sepset::pairwise {
namespace {

// The value for the sums from `first` to `last`.
struct Step {
  Index first;
  Index last;
  double value;
};

struct OfSum {
  std::unordered_set<VarId> variables;
  std::vector<Step> steps;  // in order, without gaps
};

class SymmetryProof {
 public:
  SymmetryProof(const WideTerms& terms, State* x) : terms_(terms), graph_(terms.graph), x_(x) {}

  bool run(Index term) {
    const std::size_t count = terms_.variables[term].size();
    for (const Index f : terms_.factors[term]) {
      std::optional<OfSum> found = of_factor(f);
      if (!found) return false;
      const VarId helper = terms_.helper_of(f);
      const auto costs = [](double energy) { return energy > 0 && energy < kInfinity; };
      const bool adds_energy =
          helper == kNone || std::ranges::any_of(graph_.unary_of(helper), costs);
      if (adds_energy && found->variables.size() < count) return false;
      if (helper == kNone) continue;
      readers_[helper] = graph_.links_of(helper).size() - 1;
      known_[helper] = *std::move(found);
    }
    return true;
  }

 private:
  // Parents over the same variables, and the single variables among those.
  struct Group {
    std::vector<VarId> helpers;
    std::vector<VarId> singles;
    Index size;
  };

  std::optional<OfSum> of_factor(Index f) {
    const VarId child = terms_.helper_of(f);
    groups_.clear();
    std::vector<VarId> singles;
    for (const reduced::Edge& edge : graph_.scope(f)) {
      const VarId v = edge.variable;
      if (v == child) continue;
      if (!known_.contains(v)) {
        singles.push_back(v);
        continue;
      }
      const auto same = std::ranges::find_if(groups_, [&](const Group& g) {
        return known_[g.helpers[0]].variables == known_[v].variables;
      });
      if (same != groups_.end()) {
        same->helpers.push_back(v);
      } else {
        groups_.push_back({{v}, {}, static_cast<Index>(known_[v].variables.size())});
      }
    }
    const std::size_t with_helpers = groups_.size();
    for (const VarId v : singles) {
      std::size_t g = 0;
      while (g < with_helpers && !known_[groups_[g].helpers[0]].variables.contains(v)) ++g;
      (g < with_helpers ? groups_[g] : groups_.emplace_back(Group{{}, {}, 1})).singles.push_back(v);
    }
    steps_.clear();
    choose(f, 0, 0, 0);
    OfSum made;
    if (!join_steps(made.steps) || !join_variables(made.variables)) return std::nullopt;
    return made;
  }

  // Goes through what the groups from g on may be, where those before sum to `first` to `last`.
  void choose(Index f, std::size_t g, Index first, Index last) {
    if (g == groups_.size()) {
      const bool gives_helper = terms_.helper_of(f) != kNone;
      steps_.push_back(
          {first, last, gives_helper ? terms_.helper_state(f, x_) : graph_.factor_energy(f, x_)});
      return;
    }
    const Group& group = groups_[g];
    for (Index low = 0, high = 0; low <= group.size; low = high + 1) {
      high = group.size;
      for (const VarId helper : group.helpers) {
        const Step& step = *std::ranges::lower_bound(known_[helper].steps, low, {}, &Step::last);
        x_[helper] = static_cast<State>(step.value);
        high = std::min(high, step.last);
      }
      const auto singles = static_cast<Index>(group.singles.size());
      for (Index bits = 0; bits < 1U << singles; ++bits) {
        Index ones = 0;
        for (Index i = 0; i < singles; ++i)
          ones += x_[group.singles[i]] = static_cast<State>(bits >> i & 1);
        const Index least = std::max(low, ones);
        const Index most = std::min(high, group.size - (singles - ones));
        if (least <= most) choose(f, g + 1, first + least, last + most);
      }
    }
  }

  // False if one sum has two values.
  bool join_steps(std::vector<Step>& joined) {
    std::ranges::sort(steps_, {}, &Step::first);
    for (const Step& step : steps_) {
      const double value = joined.empty() ? -1 : joined.back().value;
      if (value == step.value ||
          std::abs(value - step.value) <= kRoundingError * std::min(value, step.value)) {
        joined.back().last = std::max(joined.back().last, step.last);
      } else if (joined.empty() || step.first > joined.back().last) {
        joined.push_back(step);
      } else {
        return false;
      }
    }
    return true;
  }

  // False if two groups overlap. A long chain hands its set on without copying it.
  bool join_variables(std::unordered_set<VarId>& all) {
    std::size_t count = 0;
    for (const Group& group : groups_) {
      count += group.size;
      for (const VarId helper : group.helpers) {
        std::unordered_set<VarId>& own = known_[helper].variables;
        if (--readers_[helper] == 0 && own.size() > all.size()) own.swap(all);
        all.insert(own.begin(), own.end());
        if (readers_[helper] == 0) own = {};
      }
      all.insert(group.singles.begin(), group.singles.end());
    }
    return all.size() == count;
  }

  const WideTerms& terms_;
  const reduced::ReducedGraph& graph_;
  State* x_;
  std::unordered_map<VarId, OfSum> known_;
  std::unordered_map<VarId, std::size_t> readers_;  // that are still to come
  std::vector<Group> groups_;
  std::vector<Step> steps_;
};

}  // namespace

bool is_symmetric(const WideTerms& terms, Index term, State* x) {
  return SymmetryProof(terms, x).run(term);
}

}  // namespace sepset::pairwise

#include "compiler/lowering/sweep_order.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/evaluation/term_expression.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kLocalScope = 16;  // variables of a term that says what is near
constexpr std::size_t kHubDegree = 64;   // terms of a variable that is near to everything

// The free variables of each small term. Empty if there would be more than `most` in all.
Lists local_ties(const GraphBuilder& builder, std::size_t most) {
  const Model& model = builder.model();
  std::size_t size = model.variable_count();
  for (const Term& term : model.terms) {
    size += term.scope.size() <= kLocalScope ? term.count * term.scope.size() : 1;
    if (size > most) return {};
  }
  Lists ties;
  std::vector<Index> hidden;
  for (const Term& term : model.terms) {
    if (term.scope.size() < 2 || term.scope.size() > kLocalScope) continue;
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      hidden.clear();
      std::ranges::copy_if(scope, std::back_inserter(hidden),
                           [&](VarId v) { return std::isnan(builder.value_of(v)); });
      if (hidden.size() > 1) ties.add(hidden);
    });
  }
  return ties;
}

// Other chains may keep to the written order, and a new order has to be worth crossing them. All
// the sums of a model get the same answer, so they go on sharing their helpers.
int bearable_cutwidth(const Model& model) {
  int chains = 0;
  for (const Term& term : model.terms) {
    if (term.scope.size() <= kLocalScope || !term.expression) continue;
    if (++chains > 1 || term.expression->off) return 16;
  }
  return 7;
}

class Sweeps {
 public:
  Sweeps(Lists ties, VarId variables)
      : ties_(std::move(ties)), ties_of_(ties_.inverse(variables)) {}

  // Each connected part from one of its far ends.
  [[nodiscard]] std::vector<Index> order(std::span<const VarId> variables) const {
    std::vector<Index> trial(ties_of_.size(), kNone);
    std::vector<Index> marks = trial;
    std::vector<Index> ranks = trial;
    Index next = 0;
    for (const VarId v : variables) {
      if (marks[v] != kNone) continue;
      trial[v] = 0;
      const VarId far = spread({v}, trial).back();
      marks[far] = 0;
      for (const VarId met : spread({far}, marks)) ranks[met] = next++;
    }
    std::vector<Index> places(variables.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, {}, [&](Index k) { return ranks[variables[k]]; });
    return places;
  }

  // The most ties that cross one point of the line. Other variables stand with their nearest.
  [[nodiscard]] int cutwidth(const std::vector<VarId>& line) const {
    std::vector<Index> places(ties_of_.size(), kNone);
    for (Index k = 0; k < line.size(); ++k) places[line[k]] = k;
    spread(line, places);
    std::vector<int> crossing(line.size());
    for (Index t = 0; t < ties_.size(); ++t) {
      Index first = kNone;
      Index last = 0;
      for (const VarId v : ties_[t]) {
        if (places[v] == kNone || is_hub(v)) continue;
        first = std::min(first, places[v]);
        last = std::max(last, places[v]);
      }
      if (first == kNone) continue;
      ++crossing[first];
      --crossing[last];
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
    return std::ranges::max(crossing);
  }

 private:
  [[nodiscard]] bool is_hub(VarId v) const { return ties_of_[v].size() > kHubDegree; }

  // Hands the labels of `queue` on to variables without one. Returns all in the order met.
  std::vector<VarId> spread(std::vector<VarId> queue, std::vector<Index>& labels) const {
    for (std::size_t k = 0; k < queue.size(); ++k) {
      if (is_hub(queue[k])) continue;
      for (const Index t : ties_of_[queue[k]]) {
        for (const VarId v : ties_[t]) {
          if (labels[v] != kNone || is_hub(v)) continue;
          labels[v] = labels[queue[k]];
          queue.push_back(v);
        }
      }
    }
    return queue;
  }

  Lists ties_;
  Lists ties_of_;
};

}  // namespace

std::vector<Index> sweep_order(std::span<const VarId> variables, const GraphBuilder& builder) {
  constexpr std::size_t kWorkPerAddend = 256;
  Lists ties = local_ties(builder, kWorkPerAddend * variables.size());
  if (ties.size() == 0) return {};
  const Sweeps sweeps(std::move(ties), builder.model().variable_count());
  std::vector<Index> places = sweeps.order(variables);
  std::vector<VarId> swept;
  swept.reserve(places.size());
  for (const Index k : places) swept.push_back(variables[k]);
  const int written = sweeps.cutwidth({variables.begin(), variables.end()});
  if (written <= bearable_cutwidth(builder.model()) || 3 * sweeps.cutwidth(swept) >= 2 * written)
    places.clear();
  return places;
}

}  // namespace sepset::semantics

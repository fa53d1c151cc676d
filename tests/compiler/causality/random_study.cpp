#include "tests/compiler/causality/random_study.hpp"

#include <numeric>

namespace sepset::test {
namespace {

std::vector<Mask> random_parents(Random& random, Index variables, Index hidden) {
  std::vector<Mask> parents(variables + hidden);
  const double density = 0.25 + 0.35 * random.uniform();
  std::vector<Index> order(variables);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = 1; i < variables; ++i) std::swap(order[i], order[random.below(i + 1)]);
  for (Index i = 1; i < variables; ++i) {
    for (Index j = 0; j < i; ++j) {
      if (random.uniform() < (j + 1 == i ? 0.7 : density / 2)) parents[order[i]] |= 1U << order[j];
    }
  }
  for (Index h = variables; h < parents.size(); ++h) {
    const Index a = random.below(variables);
    parents[a] |= 1U << h;
    parents[(a + 1 + random.below(variables - 1)) % variables] |= 1U << h;
  }
  return parents;
}

// Whether hidden causes join all of the set.
bool is_district(const Study& study, Mask set) {
  Mask joined = set & -set;
  for (int round = 0; round < std::popcount(set); ++round) {
    const Mask causes = study.ancestors(joined, ~study.observed);
    for (const Index v : members(set)) {
      if ((study.ancestors(1U << v, ~study.observed) & causes) != 0) joined |= 1U << v;
    }
  }
  return joined == set;
}

}  // namespace

Mask mask_of(const std::vector<Index>& nodes) {
  Mask set = 0;
  for (const Index n : nodes) set |= 1U << n;
  return set;
}

std::vector<Index> members(Mask set) {
  std::vector<Index> nodes;
  for (; set != 0; set &= set - 1) nodes.push_back(std::countr_zero(set));
  return nodes;
}

std::vector<Mask> subsets(Mask set) {
  std::vector<Mask> all{0};
  while (all.back() != set) all.push_back((all.back() - set) & set);
  return all;
}

Study::Study(Random& random, Index variables, Index hidden)
    : parents(random_parents(random, variables, hidden)),
      dag(variables, Lists(parents.size(), [&](auto add) {
            for (Index n = 0; n < parents.size(); ++n) {
              for (const Index parent : members(parents[n])) add(n, parent);
            }
          })) {
  const Mask all = (1U << variables) - 1;
  const auto pick = [&](Mask set) { return 1U << members(set)[random.below(std::popcount(set))]; };
  // Mostly an outcome with many ancestors, and an exposure among them.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Mask y = pick(all);
    if (std::popcount(ancestors(y)) > std::popcount(ancestors(outcomes))) outcomes = y;
  }
  const Mask causes = ancestors(outcomes) & all & ~outcomes;
  exposures = pick(causes != 0 && random.uniform() < 0.9 ? causes : all & ~outcomes);
  if (random.uniform() < 0.25) exposures |= pick(all & ~outcomes);
  if (random.uniform() < 0.25) outcomes |= pick(all & ~exposures);
  observed = exposures | outcomes;
  for (Index v = 0; v < variables; ++v) observed |= random.uniform() < 0.88 ? 1U << v : 0;
}

causality::Problem Study::problem() const {
  return {dag, causality::flags_of(dag, members(observed)), members(exposures), members(outcomes)};
}

Mask Study::ancestors(Mask set, Mask within) const {
  for (Mask waiting = set; waiting != 0;) {
    const Mask added = parents[std::countr_zero(waiting)] & within & ~set;
    waiting = (waiting & (waiting - 1)) | added;
    set |= added;
  }
  return set;
}

Mask Study::descendants(Mask set) const {
  Mask found = 0;
  for (Index n = 0; n < parents.size(); ++n) found |= (ancestors(1U << n) & set) != 0 ? 1U << n : 0;
  return found;
}

bool Study::separated(Mask a, Mask b, Mask given, Mask within) const {
  const std::vector<Index> present = members(ancestors(a | b | given, within));
  for (Mask before = 0; before != a;) {
    before = a;
    for (const Index n : present) {
      const Mask family = (parents[n] & within) | 1U << n;
      if ((family & a) != 0) a |= family & ~given;
    }
  }
  return (a & b) == 0;
}

bool Study::is_hedge(Mask forest, Mask subforest) const {
  return subforest != 0 && (subforest & ~forest) == 0 && (forest & exposures) != 0 &&
         (subforest & ~ancestors(outcomes, ~exposures)) == 0 &&
         (ancestors(subforest, forest | ~observed) & observed) == forest &&
         is_district(*this, forest) && is_district(*this, subforest);
}

World::World(const Study& study, Random& random, double certain) : study_(study) {
  for (const Mask parents : study.parents) {
    std::vector<double>& chances = chances_.emplace_back(parents + 1);
    for (const Mask state : subsets(parents)) {
      const bool sure = parents != 0 && random.uniform() < certain;
      chances[state] = sure ? random.below(2) : 0.05 + 0.9 * random.uniform();
    }
  }
}

std::vector<double> World::distribution(Mask fixed, Mask state) const {
  const Index size = study_.dag.size();
  std::vector<double> distribution(study_.observed + 1);
  for (Mask all : subsets(((1U << size) - 1) & ~fixed)) {
    all |= state;
    double p = 1;
    for (Index n = 0; n < size; ++n) {
      const double chance = chances_[n][all & study_.parents[n]];
      if (!in(fixed, n)) p *= in(all, n) ? chance : 1 - chance;
    }
    distribution[all & study_.observed] += p;
  }
  return distribution;
}

std::vector<double> marginal(const std::vector<double>& distribution, Mask set) {
  std::vector<double> sums(set + 1);
  for (Mask state = 0; state < distribution.size(); ++state)
    sums[state & set] += distribution[state];
  return sums;
}

}  // namespace sepset::test

#include "compiler/causality/adjustment.hpp"

#include <cmath>
#include <set>

#include "compiler/causality/instruments.hpp"
#include "compiler/independence/searches.hpp"
#include "tests/compiler/causality/random_study.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using causality::BackDoor;

bool passes(const BackDoor& back_door, Mask set) {
  structure::Roles roles = back_door.roles(members(set));
  structure::mark_ancestors(back_door.graph(), structure::role::kEvidence, roles);
  return std::ranges::none_of(members(set), [&](Index z) { return back_door.forbids(z); }) &&
         structure::find_open_path(back_door.graph(), roles).path.empty();
}

// The sets for which the adjustment formula gives the true effect in this world.
std::set<Mask> sets_that_work(const Study& study, const World& world) {
  const std::vector<double> seen = world.distribution();
  const std::vector<double> truth =
      marginal(world.distribution(study.exposures, study.exposures), study.outcomes);
  std::set<Mask> sets;
  for (const Mask set : subsets(study.others())) {
    const std::vector<double> xyz = marginal(seen, study.exposures | study.outcomes | set);
    const std::vector<double> xz = marginal(xyz, study.exposures | set);
    const std::vector<double> z = marginal(xz, set);
    double error = 0;
    for (const Mask y : subsets(study.outcomes)) {
      double p = 0;
      for (const Mask s : subsets(set))
        p += xyz[study.exposures | y | s] / xz[study.exposures | s] * z[s];
      error += std::abs(p - truth[y]);
    }
    if (error < 1e-13) sets.insert(set);
  }
  return sets;
}

std::set<Mask> minimal_among(std::set<Mask> sets) {
  const std::set<Mask> all = sets;
  std::erase_if(sets, [&](Mask set) {
    return std::ranges::any_of(all,
                               [&](Mask other) { return other != set && (other & ~set) == 0; });
  });
  return sets;
}

std::set<Mask> masks_of(const AdjustmentSets& found) {
  std::set<Mask> masks;
  for (const std::vector<VarId>& set : found.sets) masks.insert(mask_of(set));
  REQUIRE(masks.size() == found.sets.size());
  return masks;
}

TEST_CASE("a set is valid just where adjusting for it gives the true effect") {
  int valid = 0;
  int invalid = 0;
  for (int seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Study study(random, 4 + seed % 4, seed % 3);
    const causality::Problem problem = study.problem();
    const BackDoor back_door(problem);
    const std::set<Mask> working = sets_that_work(study, World(study, random));
    for (const Mask set : subsets(study.others())) {
      REQUIRE(passes(back_door, set) == working.contains(set));
      ++(working.contains(set) ? valid : invalid);
    }
    REQUIRE(passes(back_door, mask_of(back_door.canonical_set())) == !working.empty());
    REQUIRE(masks_of(back_door.minimal_sets(1000, {})) == minimal_among(working));
  }
  CHECK(valid > 500);
  CHECK(invalid > 500);
}

TEST_CASE("the minimal sets are those of all subsets, and a limit keeps a smallest one") {
  int several = 0;
  for (int seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Study study(random, 11, seed % 2);
    // An exposure late in the graph leaves more to adjust for.
    const Mask causes = study.ancestors(study.outcomes) & study.observed & ~study.outcomes;
    if (causes == 0) continue;
    study.exposures = 1U << std::ranges::max(members(causes), {}, [&](Index v) {
                        return std::popcount(study.ancestors(1U << v));
                      });
    const causality::Problem problem = study.problem();
    const BackDoor back_door(problem);
    std::set<Mask> valid;
    Mask allowed = study.others();
    for (const Index z : members(allowed)) allowed &= back_door.forbids(z) ? ~(1U << z) : ~0U;
    for (const Mask set : subsets(allowed)) {
      if (passes(back_door, set)) valid.insert(set);
    }
    const std::set<Mask> minimal = minimal_among(valid);
    const AdjustmentSets all = back_door.minimal_sets(std::max<std::size_t>(minimal.size(), 1), {});
    REQUIRE(masks_of(all) == minimal);
    REQUIRE(all.complete);
    REQUIRE(std::ranges::is_sorted(all.sets, {}, [](const auto& set) { return set.size(); }));
    if (minimal.size() < 3) continue;
    ++several;
    const AdjustmentSets some = back_door.minimal_sets(2, {});
    REQUIRE(!some.complete);
    REQUIRE(some.sets.size() == 2);
    REQUIRE(some.sets[0] == all.sets[0]);
    REQUIRE(std::ranges::includes(minimal, masks_of(some)));
  }
  CHECK(several > 15);
}

TEST_CASE("the instruments are those that some set of ancestors makes one") {
  int conditional = 0;
  for (int seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Study study(random, 5 + seed % 5, seed % 6);
    const Mask usable = study.observed & ~study.descendants(study.exposures | study.outcomes);
    const auto works = [&](Mask z, Mask given) {
      return study.separated(z, study.outcomes, given, ~study.exposures) &&
             !study.separated(z, study.exposures, given);
    };
    Mask any = 0;
    Mask ancestral = 0;
    for (const Index v : members(usable)) {
      const Mask z = 1U << v;
      for (const Mask given : subsets(usable & ~z)) {
        if (!works(z, given)) continue;
        any |= z;
        if ((given & ~study.ancestors(z | study.outcomes, ~study.exposures)) == 0) ancestral |= z;
      }
    }
    const Instruments instruments = causality::find_instruments(study.problem(), 100, {});
    REQUIRE(instruments.complete);
    Mask found = 0;
    for (const auto& [v, given] : instruments.found) {
      found |= 1U << v;
      REQUIRE((mask_of(given) & ~usable) == 0);
      REQUIRE(works(1U << v, mask_of(given)));
      for (const Index w : given) REQUIRE(!works(1U << v, mask_of(given) & ~(1U << w)));
      conditional += given.empty() ? 0 : 1;
    }
    REQUIRE(found == ancestral);
    REQUIRE((found == 0) == (any == 0));
    const Instruments one = causality::find_instruments(study.problem(), 1, {});
    REQUIRE(one.complete == (instruments.found.size() <= 1));
  }
  CHECK(conditional > 100);
}

}  // namespace
}  // namespace sepset::test

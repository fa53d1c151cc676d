#include "compiler/causality/identification.hpp"

#include <cmath>

#include "compiler/causality/adjustment.hpp"
#include "compiler/causality/estimation.hpp"
#include "tests/compiler/causality/random_study.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using causality::Estimand;
using causality::Estimate;
using causality::Setting;

bool has_hedge(const Study& study) {
  for (const Mask forest : subsets(study.observed)) {
    for (const Mask subforest : subsets(forest & ~study.exposures)) {
      if (study.is_hedge(forest, subforest)) return true;
    }
  }
  return false;
}

std::vector<Setting> settings_of(Mask set) {
  std::vector<Setting> settings;
  for (const Mask state : subsets(set)) {
    Setting& setting = settings.emplace_back();
    for (const Index v : members(set)) setting.emplace_back(v, in(state, v) ? 1 : 0);
  }
  return settings;
}

// With a `measured` outcome, the formula gives the mean of that 0 or 1.
std::vector<Estimate> evaluate(const Study& study, const Estimand& estimand,
                               const std::vector<double>& distribution, Mask measured = 0) {
  causality::Frequencies rows{members(study.observed & ~measured)};
  rows.columns.resize(rows.variables.size());
  if (measured != 0) rows.measured = members(measured)[0];
  for (const Mask state : subsets(study.observed)) {
    if (distribution[state] == 0) continue;
    rows.weights.push_back(distribution[state]);
    rows.measurements.push_back((state & measured) != 0 ? 1 : 0);
    for (Index c = 0; c < rows.columns.size(); ++c) {
      rows.columns[c].push_back(in(state, rows.variables[c]) ? 1 : 0);
    }
  }
  return estimate(estimand, rows, settings_of(study.exposures),
                  settings_of(study.outcomes & ~measured), {});
}

// Returns how many states of the exposures lack a stratum.
int check_against_truth(const Study& study, const Estimand& estimand, const World& world) {
  const std::vector<double> seen = world.distribution();
  const std::vector<Estimate> estimates = evaluate(study, estimand, seen);
  const std::vector<Mask> outcomes = subsets(study.outcomes);
  int lacking = 0;
  for (std::size_t i = 0; const Mask x : subsets(study.exposures)) {
    const Estimate& found = estimates[i++];
    if (found.values.empty()) {
      ++lacking;
      Mask variables = 0;
      Mask state = 0;
      for (const auto& [v, value] : found.lacking) {
        variables |= 1U << v;
        state |= value << v;
      }
      REQUIRE(marginal(seen, variables)[state] == 0);
      continue;
    }
    const std::vector<double> truth =
        marginal(world.distribution(study.exposures, x), study.outcomes);
    for (std::size_t y = 0; y < outcomes.size(); ++y) {
      REQUIRE(std::abs(found.values[y] - truth[outcomes[y]]) < 1e-10);
    }
  }
  return lacking;
}

TEST_CASE("an effect is identifiable just where no pair of sets is a hedge") {
  int hedges = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Study study(random, 4 + seed % 4, 1 + seed % 7);
    const auto [hedge, estimand] = causality::identify(study.problem(), {});
    REQUIRE(hedge.has_value() == has_hedge(study));
    REQUIRE(hedge.has_value() != estimand.has_value());
    if (!hedge) continue;
    ++hedges;
    REQUIRE(study.is_hedge(mask_of(hedge->forest), mask_of(hedge->subforest)));
  }
  CHECK(hedges > 200);
  CHECK(hedges < 800);
}

TEST_CASE("a formula gives the true effect, or names a stratum that cannot occur") {
  int arbitrary = 0;
  int lacking = 0;
  int answered = 0;
  for (int seed = 0, studies = 0; studies < 400; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Study study(random, 4 + seed % 4, 2 + seed % 3);
    const causality::Problem problem = study.problem();
    const causality::BackDoor back_door(problem);
    // Most are graphs in which no adjustment will do.
    if (seed % 50 != 0 && (back_door.smallest_set({}) || !back_door.has_causal_path())) continue;
    const std::optional<Estimand> estimand = causality::identify(problem, {}).estimand;
    if (!estimand) continue;
    ++studies;
    arbitrary += estimand->arbitrary.empty() ? 0 : 1;
    REQUIRE((mask_of(estimand->variables()) & ~study.observed) == 0);
    REQUIRE(check_against_truth(study, *estimand, World(study, random)) == 0);
    ++(check_against_truth(study, *estimand, World(study, random, 0.6)) > 0 ? lacking : answered);

    // Data that no model of the graph gives still make a distribution, and its mean.
    std::vector<double> noise(study.observed + 1);
    for (double& weight : noise) weight = 0.01 + random.uniform();
    const std::vector<Estimate> estimates = evaluate(study, *estimand, noise);
    for (const Estimate& found : estimates) {
      REQUIRE(std::abs(std::accumulate(found.values.begin(), found.values.end(), -1.0)) < 1e-12);
    }
    if (std::popcount(study.outcomes) > 1) continue;
    const std::vector<Estimate> means = evaluate(study, *estimand, noise, study.outcomes);
    REQUIRE(std::abs(means[0].values.at(0) - estimates[0].values[1]) < 1e-12);
  }
  CHECK(arbitrary > 5);
  CHECK(lacking > 30);
  CHECK(answered > 30);
}

TEST_CASE("formulas with several ratios are right too") {
  for (int seed = 0, studies = 0; studies < 12; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Study study(random, 8, 5);
    const causality::Problem problem = study.problem();
    if (causality::BackDoor(problem).smallest_set({})) continue;
    const std::optional<Estimand> estimand = causality::identify(problem, {}).estimand;
    if (!estimand) continue;
    const std::string text =
        estimand_text(*estimand, problem.exposures, [](Index v) { return std::to_string(v); });
    if (std::ranges::count(text, '/') < 2) continue;
    CAPTURE(text);
    ++studies;
    REQUIRE(check_against_truth(study, *estimand, World(study, random)) == 0);
    check_against_truth(study, *estimand, World(study, random, 0.4));
  }
}

}  // namespace
}  // namespace sepset::test

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/lowering/fitting.hpp"
#include "runtime/learning/likelihood/likelihood.hpp"
#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::test;
using learning::Likelihood, learning::Want;

namespace {

// The last sighting is far from where the others lead, so the tails count.
std::string tracked(int states, const std::string& move, const std::string& rest) {
  return fmt::format(R"(
    const S = {}
    const T = 5
    param step : simplex(3)
    param noise : positive
    param drift : real
    var z[T] : 0..<S
    var y[T] : real
    const u = [t % 2 for t in 0..<T]
    fn gap(x, y) = (y - x) % S
    {}
    z[0] ~ Uniform()
    plate t in 1..<T {{ {} }}
    plate t in 0..<T {{ y[t] ~ Normal(z[t], noise) }}
    observe y = [20.3, 21.1, 22.9, 23.2, 125]
  )",
                     states, rest, move);
}

const std::string kBand = "factor if gap(z[t - 1], z[t]) < 3 then step[gap(z[t - 1], z[t])] else 0";
const std::string kShift = "z[t] := (z[t - 1] + m[t]) % S";
const std::string kMoves = "var m[T] : 0..2\nm[0] ~ step\n";
const std::vector<double> kValues{0.2, 0.5, 0.3, 1.3, 0.4};

const std::vector<std::pair<std::string, std::string>> kTreeMoves = {
    {kBand, ""},
    {kBand, "observe z[2] = 22"},
    {kBand + "; energy drift * (z[t] - z[t - 1]) / S", ""},
    {"require abs(z[t] - z[t - 1]) <= 2", ""},
    {"factor (abs(z[t] - z[t - 1] - u[t]) <= 1) * exp(drift * (z[t] - z[t - 1]))", ""},
    {"m[t] ~ step; " + kShift, kMoves},
    {"m[t] ~ step; " + kShift, kMoves + "observe m[2] = 1"},
    {"m[t] ~ if z[t - 1] % 2 == 0 then step else [0.1, 0.1, 0.8]; " + kShift, kMoves},
    {"z[t] ~ if gap(z[t - 1], 0) > 0 then Uniform(z[t - 1] - 1, z[t - 1] + 2) else Uniform(0, 1)",
     ""},
    {"z[t] ~ [if gap(z[t - 1], k) < 3 then step[gap(z[t - 1], k)] else 0 for k in 0..<S]", ""},
    {"z[t] ~ normalize([if abs(k - z[t - 1]) <= 2 then exp(drift * (k - z[t - 1])) else 0"
     " for k in 0..<S])",
     ""},
    {"energy 3 * min(abs(z[t] - z[t - 1]), 4)", ""},
    {"energy 900 * drift * (z[t] == z[t - 1])", ""},
    {"factor if gap(z[t - 1], z[t]) < 2 then step[gap(z[t - 1], z[t])] else step[2] / S", ""},
    {"z[t] ~ [step[u[t]] / S + (1 - step[u[t]]) * (k == z[t - 1]) for k in 0..<S]", ""},
};

learning::Pass pass_of(const learning::Problem& problem, std::span<const double> values,
                       Want want) {
  learning::Pass pass = Likelihood(problem, {}, {}, kValues, {}).evaluate(values, want, {});
  REQUIRE_FALSE(pass.failure);
  return pass;
}

void compare_with_dense_fit(const std::string& text) {
  INFO(text);
  const Model model = compile_text(text);
  const learning::Problem sparse = lower_for_fitting(model, model.evidence, {}, {}, {}).problem;
  REQUIRE(std::ranges::any_of(sparse.factors, [](const auto& f) { return !!f.support; }));
  learning::Problem dense = sparse;
  for (learning::Factors& factors : dense.factors) factors.support.reset();
  for (const Want want : {Want::gradient, Want::statistics}) {
    const learning::Pass got = pass_of(sparse, kValues, want);
    const learning::Pass wanted = pass_of(dense, kValues, want);
    CHECK(agree({got.score.log_likelihood}, {wanted.score.log_likelihood}));
    // The moments of squares follow, and are laid out by entry.
    const auto count = static_cast<std::ptrdiff_t>(kValues.size());
    CHECK(agree({got.sums.begin(), got.sums.begin() + count},
                {wanted.sums.begin(), wanted.sums.begin() + count}));
  }

  // Along a line that stays on the simplex.
  const std::vector<double> direction{1, -0.3, -0.7, 0.01, 0.9};
  const auto at = [&](double length) {
    std::vector<double> values = kValues;
    for (std::size_t k = 0; k < values.size(); ++k) values[k] += length * direction[k];
    return pass_of(sparse, values, Want::gradient).score.log_likelihood;
  };
  const learning::Pass pass = pass_of(sparse, kValues, Want::gradient);
  double slope = 0;
  for (std::size_t k = 0; k < direction.size(); ++k) slope -= pass.sums[k] * direction[k];
  CHECK(std::abs((at(1e-5) - at(-1e-5)) / 2e-5 - slope) < 1e-5 * (1 + std::abs(slope)));
}

}  // namespace

TEST_CASE("a fit over listed entries has the likelihood and slopes of the dense one") {
  for (const auto& [move, rest] : kTreeMoves) compare_with_dense_fit(tracked(128, move, rest));
}

TEST_CASE("a fit with a loop among its sparse tables is right too") {
  compare_with_dense_fit(
      tracked(128, kBand + "; energy drift * mode * (z[t] % 2)", "var mode : 0..1"));
}

TEST_CASE("a rolled list has the likelihood of the band that it spells") {
  const auto likelihood = [](const std::string& move) {
    const Model model = compile_text(tracked(128, move, ""));
    const learning::Problem problem = lower_for_fitting(model, model.evidence, {}, {}, {}).problem;
    return pass_of(problem, kValues, Want::gradient).score.log_likelihood;
  };
  CHECK(agree({likelihood(kTreeMoves[9].first)}, {likelihood(kBand)}));
}

TEST_CASE("a fit of a long band needs only the memory of its listed entries") {
  for (const auto& [move, rest] : {kTreeMoves[0], kTreeMoves[5], kTreeMoves[7], kTreeMoves[13]}) {
    INFO(move);
    const Model model = compile_text(tracked(20000, move, rest));
    const learning::Problem problem = lower_for_fitting(model, model.evidence, {}, {}, {}).problem;
    const Likelihood likelihood(problem, {}, {}, kValues, {});
    CHECK(likelihood.plan().shared_entries < 20 * 20000);
    CHECK_FALSE(likelihood.evaluate(kValues, Want::gradient, {}).failure);
  }
}

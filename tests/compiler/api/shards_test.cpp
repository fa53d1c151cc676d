// A fit over shards, each behind its bytes, against the same fit in one place.
#include <cmath>
#include <random>

#include "compiler/api/sepset.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

constexpr std::size_t kShardRows = 8400;  // four have more distinct rows than travel as counts

// The same rows for the same `shard`. Only the last shard has blanks.
std::vector<MemoryColumn> shard_rows(std::span<const std::string> names, int shard) {
  std::mt19937 random(shard);
  std::normal_distribution<double> normal;
  std::map<std::string, std::vector<double>> cells;
  for (std::size_t row = 0; row < kShardRows; ++row) {
    const double kind = normal(random) > 0.5 ? 1 : 0;
    const double x = 3 * kind + normal(random);
    const double y = 1 + 2 * x + normal(random);
    const double a = normal(random) + x > 1 ? 1 : 0;
    const bool blank = shard == 3 && row % 50 == 0;
    for (const auto& [name, value] :
         std::map<std::string, double>{{"x", x},
                                       {"y", y},
                                       {"gappy", blank ? NAN : x},
                                       {"a", a},
                                       {"b", normal(random) + a > 0.5 ? 1 : 0},
                                       {"group", shard + kind},
                                       {"n", row % 100}})
      cells[name].push_back(value);
  }
  std::vector<MemoryColumn> columns;
  for (const std::string& name : names) columns.push_back({name, cells.at(name)});
  return columns;
}

struct FitsOfBoth {
  Fit together;
  Fit apart;
  std::size_t exchanges = 0;
};

FitsOfBoth fit_both(const std::string& text, const std::vector<std::string>& names,
                    FitOptions options = {}) {
  std::vector<MemoryColumn> all;
  all.reserve(names.size());
  for (const std::string& name : names) all.push_back({name});
  FitOptions linked = options;
  linked.cases = all;
  std::vector<FitShard> shards;
  for (int s = 0; s < 4; ++s) {
    const std::vector<MemoryColumn> own = shard_rows(names, s);
    shards.emplace_back(own, s * kShardRows);
    for (std::size_t c = 0; c < all.size(); ++c)
      std::ranges::copy(std::get<0>(own[c].cells), std::back_inserter(std::get<0>(all[c].cells)));
  }
  options.cases = all;
  std::size_t exchanges = 0;
  linked.shards = {[&](const std::string& setup, const std::vector<std::string>& requests) {
    if (++exchanges == 6) shards[1] = FitShard(shard_rows(names, 1), kShardRows);  // as if lost
    std::vector<std::string> replies;
    replies.reserve(shards.size());
    for (std::size_t s = 0; s < shards.size(); ++s)
      replies.push_back(shards[s].reply(setup, requests[s % requests.size()]));
    return replies;
  }};
  const SharedProgram program(Program::compile(text));
  Warnings warnings;
  return {*program.fit(options, {}, warnings).program().fitted(),
          *program.fit(linked, {.threads = 1}, warnings).program().fitted(), exchanges};
}

void check_same(const FitsOfBoth& fits, double tolerance = 1e-5) {
  const learning::Estimate& together = fits.together.estimate;
  const learning::Estimate& apart = fits.apart.estimate;
  CHECK(fits.exchanges > 6);
  CHECK(apart.method == together.method);
  CHECK(apart.exact == together.exact);
  CHECK(apart.cases == Approx(together.cases));
  CHECK(apart.log_likelihood.value_or(0) ==
        Approx(together.log_likelihood.value_or(0)).epsilon(1e-9));
  CHECK(apart.log_prior == Approx(together.log_prior).margin(1e-3));
  CHECK(fits.apart.hidden == fits.together.hidden);
  REQUIRE(apart.values.size() == together.values.size());
  REQUIRE(apart.standard_errors.size() == together.standard_errors.size());
  for (std::size_t i = 0; i < together.values.size(); ++i) {
    CHECK(apart.values[i] == Approx(together.values[i]).margin(tolerance));
    if (together.standard_errors.empty() || std::isnan(together.standard_errors[i])) continue;
    CHECK(apart.standard_errors[i] == Approx(together.standard_errors[i]).epsilon(20 * tolerance));
  }
}

TEST_CASE("shards give the tables and regressions of a sketch whose states they each see in part") {
  check_same(fit_both("var group, x, y, a\ngroup -> x -> y\ngroup -> a",
                      {"group", "x", "y", "a", "n"}, {.weights = "n", .pseudocount = 2}));
}

TEST_CASE("shards count a prior once, and find a mixture's states in the same order") {
  check_same(
      fit_both("param share : simplex(2)\nparam mu[2] : real\nparam sd : positive\n"
               "var kind : 0..1\nvar x : real\nshare ~ Dirichlet([3000, 3000])\n"
               "kind ~ share\nx ~ Normal(mu[kind], sd)",
               {"x"}, {.settings = {.starts = 2}}));
}

TEST_CASE("blanks in one shard cost the others their closed forms too") {
  check_same(
      fit_both("var gappy, y : real\ngappy -> y", {"gappy", "y"}, {.settings = {.starts = 1}}));
}

TEST_CASE("shards share a normalizer") {
  const std::string text =
      "param w, j : real\nvar x : real\nvar a, b : 0..1\nenergy w * x * a + j * a * b";
  for (const FitMethod method : {FitMethod::automatic, FitMethod::pseudolikelihood})
    check_same(fit_both(text, {"x", "a", "b"}, {.given = {"x"}, .settings = {method}}));
  check_same(fit_both("param h, j, mu : real\nvar x : real\nvar a, b : 0..1\n"
                      "energy h * a + j * a * b\nx ~ Normal(mu, 1)",
                      {"x", "a", "b"}, {.settings = {FitMethod::stochastic}}),
             0.02);
}

TEST_CASE("a shard's impossible case is named by its row among all") {
  CHECK_THROWS_WITH(fit_both("param mu : real\nvar x : real\nvar group : 0..4\n"
                             "group ~ [0.4, 0.2, 0.2, 0.2, 0]\nx ~ Normal(mu, 1)",
                             {"x", "group"}),
                    Catch::Contains("2520") && Catch::Contains("the cases in memory"));
}

TEST_CASE("a packed program keeps its evidence and its fit, and damage is an error") {
  const SharedProgram sketch(Program::compile("var a, b\na -> b"));
  Warnings warnings;
  const std::vector<MemoryColumn> cases{{"a", CodedCells{{"y", "x"}, {0, 0, 1, 1, -1}, true}},
                                        {"b", std::vector<double>{0, 1, 1, 1, NAN}}};
  const std::string bytes =
      sketch.fit({.cases = cases}, {}, warnings).observe({.settings = {"b=1"}}, {}).pack();
  const SharedProgram copy = SharedProgram::unpack(bytes);
  CHECK(copy.ask({"marginals(a)"}, "", {}, {}, warnings).answers[0].numbers[0] == Approx(1.0 / 3));
  const CaseTable table = copy.tabulator({"marginals(a)"}, "", {"b"}, {}, {}, warnings)
                              ->tabulate(std::span(cases).subspan(1), 5, 0, false);
  CHECK(table.numbers[0] == Approx(1));
  CHECK(table.numbers[4] == Approx(0.5));
  CHECK_THROWS_AS(SharedProgram::unpack(bytes.substr(0, bytes.size() / 2)), InputError);

  Program observed = Program::compile("var a : bool\na ~ Uniform()");
  observed.observe({"a=true"});
  CHECK_THROWS_AS(SharedProgram(observed), InputError);
}

}  // namespace
}  // namespace sepset::test

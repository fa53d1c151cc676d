#include <fmt/core.h>

#include <array>
#include <numeric>

#include "compiler/api/sepset.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/brute_force.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

constexpr int kVariables = 5;

// A random program over x[0..4] : 0..2, and beside it the same product worked out directly.
struct RandomProgram {
  std::string text = "var x[5] : 0..2\n";
  FactorGraph graph;

  explicit RandomProgram(std::uint64_t seed) {
    Random random(seed);
    graph.add_block(kVariables, 3);
    for (VarId v = 1; v < kVariables; ++v) {
      const VarId u = random.below(v);
      const int c = static_cast<int>(random.below(3));
      Buffer<double> table;
      const auto fill = [&](auto weight) {
        for (int entry = 0; entry < 9; ++entry) table.push_back(weight(entry / 3, entry % 3));
      };
      const std::uint32_t form = random.below(4);
      if (form == 0) {
        text += fmt::format("x[{}] ~ normalize([x[{}], {}, 1])\n", v, u, c);
        fill([&](int a, int b) { return std::array{a, c, 1}[b] / (a + c + 1.0); });
      } else if (form == 1) {
        text += fmt::format("x[{}] := (x[{}] + {}) % 3\n", v, u, c);
        fill([&](int a, int b) { return b == (a + c) % 3 ? 1.0 : 0.0; });
      } else if (form == 2) {
        text += fmt::format("energy {} * abs(x[{}] - x[{}])\n", c, u, v);
        fill([&](int a, int b) { return std::exp(-c * std::abs(a - b)); });
      } else {
        text += fmt::format("require x[{}] + x[{}] != {}\n", u, v, c);
        fill([&](int a, int b) { return a + b != c ? 1.0 : 0.0; });
      }
      graph.add_factor(std::array{u, v}, Tables::Scale::weight, table);
    }
    text += "factor 1 + x[0] * x[4]\n";
    graph.add_factor(std::array<VarId, 2>{0, 4}, Tables::Scale::weight,
                     {1, 1, 1, 1, 2, 3, 1, 3, 5});
    if (seed % 2 == 0) return;
    text += fmt::format("observe x[{}] = {}\n", seed % kVariables, seed % 3);
    graph.clamp(seed % kVariables, static_cast<State>(seed % 3));
  }
};

TEST_CASE("random programs match brute force from text to answer") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const RandomProgram random(seed);
    CAPTURE(random.text);
    const BruteForce truth(random.graph);
    Program program = Program::compile(random.text);
    if (!truth.possible()) {
      REQUIRE_THROWS_AS(program.ask("marginals()"), NoAnswer);
      continue;
    }
    for (const char* engine : {"auto", "enumerate", "ve", "jt"}) {
      const auto ask = [&](const char* query) {
        return program.ask(fmt::format("{} using {}", query, engine));
      };
      const VarRanges back_to_front{{3, 1}, {1, 1}};
      REQUIRE(largest_difference(ask("marginals(x[3], x, x[1])").numbers,
                                 truth.marginals({{3, 1}, {0, 5}, {1, 1}})) < 1e-12);
      const std::vector<double> joint = truth.joint(back_to_front);
      REQUIRE(largest_difference(ask("joint(x[3], x[1])").numbers, joint) < 1e-12);
      REQUIRE(ask("probability(x[3] == x[1])").value ==
              Approx(joint[0] + joint[4] + joint[8]).margin(1e-12));
      REQUIRE(ask("log_z()").value == Approx(truth.log_z()).margin(1e-12));
      const Answer best = ask("map(x[3], x[1])");
      REQUIRE(best.value == Approx(truth.least_energy(back_to_front)).margin(1e-12));
      REQUIRE(best.value == Approx(truth.energy(back_to_front, best.states)).margin(1e-12));
    }
  }
}

TEST_CASE("an observed target has probability 1 at its value") {
  Program program = Program::compile("var a : 0..2; var b : bool\nfactor 1 + a * b\nobserve a = 2");
  CHECK(largest_difference(program.ask("marginals(a, b)").numbers,
                           std::vector{0., 0., 1., .25, .75}) < 1e-15);
  CHECK(largest_difference(program.ask("joint(b, a)").numbers,
                           std::vector{0., 0., .25, 0., 0., .75}) < 1e-15);
  CHECK(program.ask("map(b, a)").states == std::vector<State>{1, 2});
  CHECK(program.ask("sample(a, count = 2)").states == std::vector<State>{2, 2});
  CHECK(program.ask("mean(a)").numbers[0] == 2);
  for (const char* engine : {"enumerate", "ve", "jt", "bp", "mean_field"}) {
    CHECK(program.ask(fmt::format("log_z(| b = true) using {}", engine)).value ==
          Approx(std::log(3)));
  }
}

TEST_CASE("marginals sum to 1 at hundreds of labels") {
  Program program = Program::compile(
      "var x[3] : 0..<400\nplate i in 0..2 { energy (x[i] - 100 * i)^2 + abs(x[i] - x[(i + 1) % "
      "3]) }");
  for (const char* engine : {"bp", "mean_field", "gibbs(sweeps = 20, burn_in = 5)"}) {
    const Answer answer = program.ask(fmt::format("marginals(x[1]) using {}", engine));
    CHECK(std::accumulate(answer.numbers.begin(), answer.numbers.end(), 0.0) ==
          Approx(1).margin(1e-12));
  }
}

TEST_CASE("a summary of an expression, and numeric assertions on request") {
  Program program = Program::compile(R"(
    var a, b : 1..6
    a ~ Uniform(); b ~ Uniform()
    assert mean(a + b) > 7)");
  const Answer answer = program.ask("summary(a, total = a + b)");
  const std::vector<TargetResult> results = results_by_target(program.model(), answer);
  REQUIRE(results.size() == 2);
  CHECK(results[1].name == "total");
  const std::array<double, kSummarySize> wanted{7, std::sqrt(35.0 / 6), 2, 7, 12};
  for (std::size_t k = 0; k < kSummarySize; ++k) {
    CHECK(std::abs(results[1].summary(0)[k] - wanted[k]) < 1e-12);
  }
  CHECK_THROWS_AS(program.check_numeric_assertions(), AssertionError);
}

}  // namespace
}  // namespace sepset::test

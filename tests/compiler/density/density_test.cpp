#include "compiler/lowering/density.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/grounding/compile.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/density/calculus.hpp"
#include "runtime/density/definitions.hpp"
#include "runtime/density/energy.hpp"
#include "runtime/distributions/draws.hpp"
#include "runtime/formula/trace.hpp"
#include "runtime/posterior/draw_log.hpp"
#include "tests/support/catch.hpp"

namespace sepset::continuous {
namespace {

struct Example {
  // With all its variables as targets, unless some are named.
  explicit Example(const std::string& text, const std::vector<std::string>& names = {}) {
    Warnings warnings;
    model = compile_model(parse_file(std::make_shared<const Source>(Source{"model.sep", text})), {},
                          {}, warnings);
    DensityTargets targets{.infer_all = names.empty()};
    for (std::size_t i = 0; i < model.variables.size(); ++i) {
      if (names.empty() || std::ranges::count(names, model.variables[i].name) > 0)
        targets.variables.push_back({i});
    }
    density = lower_density(model, model.evidence, targets, {}).density;
  }

  [[nodiscard]] VarId first(const std::string& name) const {
    return model.variables[model.find(name).value()].range.first;
  }
  [[nodiscard]] Buffer<double> random_point(Random& random) const {
    Buffer<double> point = density.values;
    for (VarId v = 0; v < point.size(); ++v) {
      if (density.roles[v] == Role::observed) continue;
      const Array& array = density.array_of(v);
      point[v] = array.support == Support::finite ? random.below(array.size)
                                                  : 0.1 + 0.8 * random.uniform();
    }
    return point;
  }
  [[nodiscard]] double energy(Buffer<double> point) const {
    Definer(pointers_to(density.definitions), density.variable_count(), {}).define(point.data());
    return density.constant + sum_at(density.terms, point, {});
  }

  Model model;
  Density density;
};

const char* const kMixed = R"(
  const N = 300
  const w = [0.5 + (i % 7) / 3 for i in 0..<N]
  var a[3], u[N], y[N] : real
  var s : positive
  var p : probability
  var z[N] : 0..2
  var k[N] : int
  s ~ Gamma(2, 3)
  p ~ Beta(2, s)
  plate j in 0..2 { a[j] ~ StudentT(4, 0, s) }
  plate i in 0..<N {
    z[i] ~ [p / 2, p / 2, 1 - p]
    u[i] ~ Normal(a[z[i]] * w[i] + a[i % 3], s^-0.5)
    k[i] ~ Binomial(9, sigmoid(u[i]))
    y[i] ~ Laplace(if i % 2 == 0 then u[i] else exp(u[i]), w[i])
  }
  observe k = [i % 10 for i in 0..<N]
  plate i in 0..<N if i % 5 != 0 { observe y[i] = w[i] }
)";

double plainly(const Terms& terms, std::size_t instance, const Buffer<double>& point) {
  formula::Builder builder;
  const Scalar bound =
      builder.rewrite(terms.formula, [&](const formula::Node& node, std::span<const Scalar> in) {
        return is_leaf(node) ? point[terms.scope[node.slot][instance]] : builder.remake(node, in);
      });
  return formula::evaluate_at(
             bound,
             [&](const formula::Node& leaf) { return terms.space().leaf_at(leaf, instance, 0); })
      .value;
}

}  // namespace

TEST_CASE("a tape agrees with plain evaluation, on any stretch and in a copy") {
  const Example example(kMixed);
  Random random(1);
  const Buffer<double> point = example.random_point(random);
  for (const Terms& terms : example.density.terms) {
    const Tape original(terms, {&terms.formula, 1}, {});
    Tape tape = original;
    std::size_t next = terms.count / 100;
    tape.run(point.data(), next, terms.count, [&] {
      for (std::size_t i = 0; i < tape.size(); ++i)
        REQUIRE(tape[0][i] == Approx(plainly(terms, next++, point)).epsilon(1e-12));
    });
    CHECK(next == terms.count);
  }
}

TEST_CASE("gradients agree with finite differences, also through recursive definitions") {
  const char* const recursive = R"(
    var e[20], m[20], y[20] : real
    var keep : probability
    m[0] := e[0]
    plate t in 1..<20 { m[t] := keep * tanh(m[t - 1]) + e[t] }
    plate t in 0..<20 { e[t] ~ Normal(0, 1); y[t] ~ Normal(m[t], 2) }
    observe y = [t / 10 for t in 0..<20])";
  for (const char* const text : {kMixed, recursive}) {
    const Example example(text);
    const Density& density = example.density;
    Random random(2);
    Buffer<double> point = example.random_point(random);
    Definer definer(pointers_to(density.definitions), density.variable_count(), {});
    definer.define(point.data());
    Buffer<double> gradient(point.size(), 0.0);
    formula::Builder builder;
    for (const Terms& terms : density.terms) {
      for (const Slope& slope : slopes_of(builder, terms.formula)) {
        Tape tape(terms, {&slope.value, 1}, {});
        tape.run(point.data(),
                 [&] { tape.scatter(0, terms.scope[slope.column], gradient.data()); });
      }
    }
    definer.pull_back(point.data(), gradient.data());
    for (const Array& array : density.arrays) {
      const VarId v = array.range.first;
      if (density.roles[v] != Role::hidden || array.support < Support::real) continue;
      Buffer<double> above = point;
      Buffer<double> below = point;
      above[v] += 1e-6;
      below[v] -= 1e-6;
      CHECK(gradient[v] ==
            Approx((example.energy(above) - example.energy(below)) / 2e-6).epsilon(1e-5));
    }
  }
}

TEST_CASE("a definition means its right side, wherever it is read") {
  const std::string head = "var x[6] : real\nvar z : bool\nz ~ Bernoulli(0.3)\n";
  const Example defined(head + R"(
    var d[6], e[6] : real
    var high : bool
    high := x[0] > 0.5
    plate i in 0..2 { d[i] := x[i] * x[5 - i] + i }
    plate i in 3..5 { d[i] := if z then x[i] else 2 }
    plate i in 0..5 { e[i] := d[(2 * i) % 6] - x[i] + high }
    plate i in 0..5 { energy (e[5 - i] + d[i] * x[1])^2 })");
  const Example written(head + R"(
    fn d(i) = if i < 3 then x[i] * x[5 - i] + i else if z then x[i] else 2
    fn e(i) = d((2 * i) % 6) - x[i] + (x[0] > 0.5)
    plate i in 0..5 { energy (e(5 - i) + d(i) * x[1])^2 })");
  CHECK(defined.density.definitions.empty());
  Random random(3);
  for (int trial = 0; trial < 10; ++trial) {
    const Buffer<double> point = defined.random_point(random);
    CHECK(defined.energy(point) == Approx(written.energy(point)).epsilon(1e-12));
  }
  for (const Terms& terms : defined.density.terms) {
    for_each_scope(terms.scope, terms.count, [](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) REQUIRE(std::ranges::count(scope, v) == 1);
    });
  }
}

TEST_CASE("what the evidence does not depend on is predicted, or left out") {
  const Example example(R"(
    var m, y[3], later, twice, other : real
    var coin : bool
    m ~ Normal(0, 1)
    plate i in 0..2 { y[i] ~ Normal(m, 1) }
    later ~ Normal(y[2], 1)
    twice := 2 * later
    other ~ Cauchy(m, 1)
    observe y[0] = 1)",
                        {"twice"});
  const auto role = [&](const std::string& name, VarId i = 0) {
    return example.density.roles[example.first(name) + i];
  };
  CHECK(role("m") == Role::hidden);
  CHECK(role("y", 0) == Role::observed);
  CHECK(role("y", 1) == Role::unused);
  CHECK(role("y", 2) == Role::predicted);
  CHECK(role("later") == Role::predicted);
  CHECK(role("twice") == Role::defined);
  CHECK(role("other") == Role::unused);
  Buffer<double> point = example.density.values;
  point[example.first("m")] = 0.25;
  // The free coin doubles Z.
  CHECK(example.energy(point) ==
        Approx((0.25 * 0.25 + 0.75 * 0.75) / 2 + std::log(std::numbers::pi)));
}

TEST_CASE("a distribution that a finite domain cuts is renormalized at each point") {
  const Example example("var r : positive\nvar k : 0..2\nk ~ truncated(Poisson(r))\nobserve k = 1");
  const double r = 0.7;
  CHECK(example.energy({r, 1}) == Approx(-std::log(r / (1 + r + r * r / 2))));
}

TEST_CASE("chains are judged by their autocorrelation, and by whether they agree") {
  const Example example("var x : real\nx ~ Normal(0, 1)");
  const Request request{.targets = {{0, 1}}};
  const Context context;
  constexpr std::size_t kLength = 40000;
  const auto judge = [&](double keep, double shift, double stretch) {
    DrawLog log(example.density, request, 4, context);
    Random random(4);
    for (std::size_t chain = 0; chain < 4; ++chain) {
      double x = distributions::draw_normal(random);
      for (std::size_t i = 0; i < kLength; ++i) {
        x = keep * x + std::sqrt(1 - keep * keep) * distributions::draw_normal(random);
        const double seen = chain == 0 ? shift + stretch * x : x;
        log.record(chain, &seen);
      }
    }
    return log.outcome();
  };
  for (const double keep : {-0.3, 0.0, 0.8, 0.98}) {
    const Outcome outcome = judge(keep, 0, 1);
    const double size = 4 * kLength * (1 - keep) / (1 + keep);
    CHECK(outcome.ess[0] == Approx(size).epsilon(0.2));
    CHECK(outcome.errors[0] == Approx(1 / std::sqrt(size)).epsilon(0.12));
    CHECK(outcome.r_hat[0] < 1.01);
    CHECK(outcome.numbers[4] == Approx(1.96).margin(10 / std::sqrt(size)));
  }
  CHECK(judge(0, 1, 1).r_hat[0] > 1.05);
  CHECK(judge(0, 0, 3).r_hat[0] > 1.05);  // only the folded ranks see this
}

}  // namespace sepset::continuous

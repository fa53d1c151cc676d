#include <algorithm>
#include <array>
#include <cmath>

#include "compiler/grounding/compile.hpp"
#include "compiler/lowering/density.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/density/energy.hpp"
#include "runtime/engines/mcmc/conditionals/relaxation.hpp"
#include "runtime/engines/mcmc/metric.hpp"
#include "runtime/engines/mcmc/plan.hpp"
#include "runtime/engines/mcmc/potential.hpp"
#include "runtime/formula/symbol.hpp"
#include "tests/support/catch.hpp"

namespace sepset::continuous {
namespace {

using formula::Op, formula::Symbol;

struct Charted {
  explicit Charted(const std::string& text) {
    Warnings warnings;
    model = compile_model(parse_file(std::make_shared<const Source>(Source{"model.sep", text})), {},
                          {}, warnings);
    DensityTargets targets{.infer_all = true};
    for (std::size_t i = 0; i < model.variables.size(); ++i) targets.variables.push_back({i});
    density = lower_density(model, model.evidence, targets, {}).density;
  }

  Model model;
  Density density;
};

// Each has every kind of map that its name says, and none has a wall left.
const char* const kLinks = R"(
  var a, b, c, d, e : real
  var s, t : positive
  var p : probability
  a ~ Uniform(-1, 3); b ~ Normal(a, s); c ~ Uniform(a, a + t); d ~ Gamma(3, s); e ~ Normal(1, 1)
  s ~ Gamma(2, 3); t ~ LogNormal(a, 1); p ~ Beta(t, 2)
  require b > a and 2 * e < 1)";
const char* const kLevels = R"(
  var m, top[3], low[12], y[12], walk[5] : real
  var s, t, rate[12] : positive
  m ~ Normal(0, 3); s ~ Cauchy(0, 1); t ~ Cauchy(0, s)
  plate j in 0..2 { top[j] ~ StudentT(4, m, s) }
  plate i in 0..11 { low[i] ~ Normal(top[i % 3], t); rate[i] ~ Gamma(s, t); y[i] ~ Normal(low[i], rate[i]) }
  walk[0] ~ Normal(m, 1)
  plate i in 1..4 { walk[i] ~ Normal(walk[i - 1], s) }
  observe y = [i / 4 for i in 0..11])";
const char* const kSticks = R"(
  var p[2] : simplex(4)
  var w : positive
  w ~ Exponential(1)
  plate r in 0..1 { p[r] ~ Dirichlet([w, 2, 0.5, 3]) }
  energy p[0, 1] * p[1, 3])";
const char* const kLabels = R"(
  var mu[3], y[10] : real
  var w : simplex(3)
  var z[10] : 0..2
  w ~ Dirichlet([1, 2, 3])
  plate k in 0..2 { mu[k] ~ Normal(k, 2) }
  plate i in 0..9 { z[i] ~ w; y[i] ~ Normal(mu[z[i]], 1) }
  observe y = [i / 3 for i in 0..9])";

std::vector<double> random_coordinates(const Potential& potential, Random& random) {
  std::vector<double> u(potential.dimension());
  for (double& x : u) x = 2 * random.uniform() - 1;
  return u;
}

double log_determinant(std::vector<std::vector<double>> rows) {
  double sum = 0;
  for (std::size_t k = 0; k < rows.size(); ++k) {
    const auto size = [k](const std::vector<double>& row) { return std::abs(row[k]); };
    std::swap(rows[k], *std::ranges::max_element(std::span(rows).subspan(k), {}, size));
    sum += std::log(size(rows[k]));
    for (std::size_t i = k + 1; i < rows.size(); ++i) {
      const double factor = rows[i][k] / rows[k][k];
      for (std::size_t j = k; j < rows.size(); ++j) rows[i][j] -= factor * rows[k][j];
    }
  }
  return sum;
}

}  // namespace

TEST_CASE("a potential's gradient agrees with finite differences, and its chart can be inverted") {
  for (const char* const text : {kLinks, kLevels, kSticks, kLabels}) {
    const Charted example(text);
    const Density& density = example.density;
    Potential potential(density, Unknowns(density).numbers, summable_variables(density), true, {});
    Random random(1);
    std::vector<double> u = random_coordinates(potential, random);
    std::vector<double> gradient(u.size());
    std::vector<double> other(u.size());
    REQUIRE(std::isfinite(potential.evaluate(u.data(), gradient.data())));
    potential.note(u.data(), random);
    potential.recentre();
    potential.evaluate(u.data(), gradient.data());
    potential.locate(other.data());
    for (std::size_t i = 0; i < u.size(); ++i) CHECK(other[i] == Approx(u[i]).margin(1e-7));
    for (std::size_t i = 0; i < u.size(); ++i) {
      const auto at = [&](double shift) {
        std::vector<double> near = u;
        near[i] += shift;
        return potential.evaluate(near.data(), other.data());
      };
      CHECK(gradient[i] == Approx((at(1e-6) - at(-1e-6)) / 2e-6).epsilon(1e-5).margin(1e-5));
    }
  }
}

TEST_CASE("a potential is the energy less the logarithm of its chart's Jacobian") {
  for (const char* const text : {kLinks, kLevels, kSticks}) {
    const Charted example(text);
    Potential potential(example.density, Unknowns(example.density).numbers, {}, true, {});
    Random random(2);
    std::vector<double> u = random_coordinates(potential, random);
    std::vector<std::vector<double>> jacobian(u.size(), std::vector<double>(u.size()));
    for (std::size_t i = 0; i < u.size(); ++i) {
      for (const double shift : {1e-6, -1e-6}) {
        std::vector<double> near = u;
        near[i] += shift;
        potential.move_to(near.data());
        for (std::size_t j = 0; j < u.size(); ++j)
          jacobian[i][j] += potential.point()[potential.chart().owners[j]] / (2 * shift);
      }
    }
    std::vector<double> gradient(u.size());
    const double value = potential.evaluate(u.data(), gradient.data());
    const double energy = sum_at(example.density.terms, potential.point(), {});
    CHECK(value == Approx(energy - log_determinant(jacobian)).epsilon(1e-6));
  }
}

TEST_CASE("a metric that is fitted to a few draws of a normal makes it round") {
  const std::array<std::array<double, 2>, 2> precision{{{1e6, 990}, {990, 1}}};
  const auto gradient_at = [&](std::array<double, 2> u) {
    return std::array{precision[0][0] * u[0] + precision[0][1] * u[1],
                      precision[1][0] * u[0] + precision[1][1] * u[1]};
  };
  Random random(3);
  std::vector<double> draws;
  std::vector<double> gradients;
  for (int k = 0; k < 20; ++k) {
    const double along = 7 * distributions::draw_normal(random);
    const std::array u{(distributions::draw_normal(random) - along) / 1000, along};
    draws.insert(draws.end(), u.begin(), u.end());
    for (const double g : gradient_at(u)) gradients.push_back(g);
  }
  Metric metric(2);
  metric.fit_scales(draws, gradients);
  metric.fit_directions(draws, gradients, {}, 2);
  for (const std::array<double, 2> momentum : {std::array{1.0, 0.0}, std::array{0.0, 1.0}}) {
    std::array<double, 2> u{};
    metric.advance(1, momentum.data(), u.data());
    std::array force = gradient_at(u);
    metric.whiten(force.data());
    for (const int i : {0, 1}) CHECK(force[i] == Approx(momentum[i]).margin(1e-6));
  }
}

TEST_CASE("over-relaxation keeps a gamma distribution, and alternates its sides") {
  constexpr double kShape = 4;
  constexpr int kDraws = 100'000;
  conditionals::Relaxation relaxation;
  for (int k = 0; k < 200; ++k) relaxation.see(2 + std::sin(k));
  REQUIRE(relaxation.helps(kShape));
  Random random(4);
  std::array<double, 3> sums{};
  double x = kShape;
  for (int k = 0; k < kDraws; ++k) {
    const double last = std::exchange(x, relaxation.move(x, kShape, random));
    sums = {sums[0] + x, sums[1] + 1 / x, sums[2] + (x - kShape) * (last - kShape)};
  }
  CHECK(sums[0] / kDraws == Approx(kShape).epsilon(0.005));
  CHECK(sums[1] / kDraws == Approx(1 / (kShape - 1)).epsilon(0.015));
  CHECK(sums[2] / kDraws < -0.5 * kShape);
}

TEST_CASE("a tape's vector functions and fused sums agree with the plain operations") {
  std::vector<double> point{0, 1, 2, -3, -800, 800, 9.999, 10, -1.5, 1e-310, 1e20, formula::kNaN};
  for (int k = -60; k <= 60; ++k) point.push_back(std::pow(1.37, k));
  const Plate plate{.count = point.size(), .scope = {IndexColumn::affine(0, 1)}};
  formula::Builder builder;
  const Symbol x(builder, leaf_of(builder, 0, Support::real));
  const auto functions = [](Symbol a) {
    return std::array{of(Op::lgamma, a),       of(Op::log_factorial, a),
                      of(Op::polygamma, a, 0), of(Op::softplus, a),
                      of(Op::softplus, -a),    of(Op::sigmoid, a),
                      of(Op::sigmoid, -a),     of(Op::power, a, 1.7),
                      of(Op::power, a, -0.5),  of(Op::power, a, 3),
                      of(Op::power, 0.9, a),   ln(a),
                      of(Op::log1p, a),        a * 3 + a * a + of(Op::abs, a) * 0.25};
  };
  std::vector<Scalar> outputs;
  for (const Symbol& output : functions(x)) outputs.push_back(output.value);
  Tape tape(plate, outputs, {});
  const auto check = [&] {
    for (std::size_t i = 0; i < tape.size(); ++i) {
      const auto plain = functions(point[tape.begin() + i]);
      for (std::size_t k = 0; k < plain.size(); ++k) {
        const double wanted = plain[k].value.value;
        CAPTURE(k, point[tape.begin() + i], wanted, tape[k][i]);
        REQUIRE((std::isnan(wanted)
                     ? std::isnan(tape[k][i])
                     : tape[k][i] == Approx(wanted).epsilon(1e-12).margin(k < 3 ? 1e-13 : 1e-300)));
      }
    }
  };
  tape.run(point.data(), check);
  for (std::size_t i = 0; i < 12; ++i) tape.run(point.data(), i, i + 1, check);

  const std::array product{(-(x * ln(x)) * 3).value};
  Tape summed(plate, product, {}, 1);
  double wanted = 0;
  for (std::size_t i = 50; i < 97; ++i) wanted -= 3 * point[i] * std::log(point[i]);
  summed.run(point.data(), 50, 97, [&] { CHECK(summed.sum(0) == Approx(wanted).epsilon(1e-12)); });
}

}  // namespace sepset::continuous

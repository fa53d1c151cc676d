#include "runtime/distributions/laws.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/distributions/vectors.hpp"
#include "runtime/formula/derivatives.hpp"
#include "runtime/formula/evaluator.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::distributions;
using namespace sepset::formula;

namespace {

using Point = std::vector<double>;
using Flags = std::vector<Symbol>;

constexpr Bounds kPositive{.low = std::numeric_limits<double>::min()};
constexpr Bounds kUnit{0, 1};

struct Example {
  const char* name;
  const Law& law;
  Point parameters;
  double y;
  double energy;  // from SciPy
};

const std::vector<Example> kCounts{
    {"Poisson", kPoisson, {3.5}, 2, 1.687621243569},
    {"Poisson", kPoisson, {90}, 80, 3.688350659273},
    {"NegativeBinomial", kNegativeBinomial, {6, 0.7}, 4, 2.725055888474},
    {"NegativeBinomial", kNegativeBinomial, {6, 2000}, 9, 2.675995243578},
    {"Binomial", kBinomial, {200, 0.7}, 130, 3.985720730257},
};
const std::vector<Example> kDensities{
    {"Uniform", kUniform, {-1, 2.5}, 0.4, 1.252762968495},
    {"Uniform", kUniform, {0.25, 0.75}, 0.4, -0.6931471805599},
    {"Normal", kNormal, {-0.5, 1.5}, 0.4, 1.504403641313},
    {"Normal", kNormal, {0.9, 0.3}, 0.4, 1.103854617768},
    {"Laplace", kLaplace, {0.7, 0.5}, 0.4, 0.6},
    {"Laplace", kLaplace, {-1, 2}, 0.4, 2.08629436112},
    {"Cauchy", kCauchy, {2, 0.8}, 0.4, 2.531024246969},
    {"StudentT", kStudentT, {3.5, -0.4, 1.2}, 0.4, 1.440771737015},
    {"StudentT", kStudentT, {5000, 1, 2}, 0.4, 1.657144308687},
    {"Exponential", kExponential, {1.5}, 0.4, 0.1945348918918},
    {"Gamma", kGamma, {2.5, 1.5}, 0.4, 1.245456198014},
    {"Weibull", kWeibull, {1.7, 2}, 0.4, 1.353951732069},
    {"LogNormal", kLogNormal, {0.3, 0.8}, 0.4, 0.9352567066124},
    {"Beta", kBeta, {2, 3.5}, 0.4, -0.5634855739825},
};

// A formula of the input y and of parameters.
struct Bench {
  explicit Bench(std::size_t count) {
    for (std::size_t k = 0; k < count; ++k) {
      unknowns.emplace_back(builder, builder.make(Op::parameter, {static_cast<double>(k)}));
    }
  }

  static Buffer<double> values(Scalar formula, const Point& parameters, const Point& ys) {
    const Space space{ys.size(), {{IndexColumn::affine(0, 1), ys.data()}}, {}, parameters};
    return Evaluator(formula, space, Need::rough).table(space, {}, [](const Run&) {}).values;
  }

  void check_derivatives(Symbol energy, const Point& at, double input) {
    Point slopes(at.size());
    const std::array seeds{Adjoint{energy.value, 1.0}};
    for (const Adjoint& one : adjoints(builder, seeds, [](const Node&) { return false; })) {
      const auto k = static_cast<std::size_t>(one.node.node->operands[0].value);
      slopes[k] = values(one.value, at, {input})[0];
    }
    for (std::size_t k = 0; k < at.size(); ++k) {
      const double step = 1e-7 * std::max(1.0, at[k]);
      Point moved = at;
      moved[k] += step;
      const double above = values(energy.value, moved, {input})[0];
      moved[k] -= 2 * step;
      const double below = values(energy.value, moved, {input})[0];
      INFO("parameter " << k);
      CHECK(slopes[k] == Approx((above - below) / (2 * step)).margin(1e-6));
    }
  }

  Builder builder;
  Symbol y{builder, builder.leaf(Op::input, 0)};
  std::vector<Symbol> unknowns;
};

// Points and their probabilities: whole numbers, or midpoints that thin out towards infinity.
struct Quadrature {
  Quadrature(const Example& example, Bounds bounds, bool counts) {
    constexpr int kSteps = 20'000;
    const double first = std::atan(bounds.low);
    const double step = (std::atan(bounds.high) - first) / kSteps;
    for (int k = 0; k < (counts ? 1000 : kSteps); ++k) {
      ys.push_back(counts ? k : std::tan(first + (k + 0.5) * step));
    }
    Bench bench(example.parameters.size());
    const Symbol energy = example.law.energy_within(bounds, bench.y, bench.unknowns);
    const Buffer<double> energies = Bench::values(energy.value, example.parameters, ys);
    double sum = 0;
    for (std::size_t k = 0; k < ys.size(); ++k) {
      sum += std::exp(-energies[k]) * (counts ? 1 : step * (1 + ys[k] * ys[k]));
      cumulative.push_back(sum);
    }
  }

  Point ys;
  Point cumulative;
};

void check_example(const Example& example, bool counts) {
  INFO(example.name);
  Bench bench(example.parameters.size());
  const Symbol energy = example.law.energy_within({}, bench.y, bench.unknowns);
  CHECK(Bench::values(energy.value, example.parameters, {example.y})[0] ==
        Approx(example.energy).epsilon(1e-10));

  // Kolmogorov's statistic, against the law's own density.
  constexpr int kDraws = 10'000;
  Random random(7);
  Point draws(kDraws);
  for (double& draw : draws) draw = example.law.draw(random, example.parameters);
  std::ranges::sort(draws);
  const Quadrature table(example, {}, counts);
  double distance = 0;
  for (std::size_t k = 0; k < table.ys.size(); k += counts ? 1 : 10) {
    const auto below = std::ranges::upper_bound(draws, table.ys[k]) - draws.begin();
    distance =
        std::max(distance, std::abs(static_cast<double>(below) / kDraws - table.cumulative[k]));
  }
  CHECK(distance < 2 / std::sqrt(kDraws));
}

}  // namespace

TEST_CASE("each law has its known values, and its draws follow it") {
  for (const Example& example : kCounts) check_example(example, true);
  for (const Example& example : kDensities) check_example(example, false);
}

TEST_CASE("each law sums to 1 on every domain, and has the derivatives of its finite differences") {
  const auto check = [](const Example& example, Bounds bounds, bool counts) {
    INFO(example.name << " from " << bounds.low << " to " << bounds.high);
    const double tolerance = counts ? 1e-10 : &example.law == &kUniform ? 1e-3 : 1e-5;
    CHECK(Quadrature(example, bounds, counts).cumulative.back() == Approx(1).epsilon(tolerance));
    Bench bench(example.parameters.size());
    bench.check_derivatives(example.law.energy_within(bounds, bench.y, bench.unknowns),
                            example.parameters, example.y);
  };
  for (const Example& example : kCounts) check(example, {}, true);
  for (const Example& example : kDensities) {
    for (const Bounds bounds : {Bounds(), kPositive, kUnit}) check(example, bounds, false);
  }
}

TEST_CASE("laws keep their digits in the limits where they become others, and far in a tail") {
  const auto energy = [](const Law& law, const Point& parameters, double y, Bounds bounds = {}) {
    Bench bench(parameters.size());
    return Bench::values(law.energy_within(bounds, bench.y, bench.unknowns).value, parameters,
                         {y})[0];
  };
  CHECK(energy(kStudentT, {1e15, 1, 2}, 4) == Approx(energy(kNormal, {1, 2}, 4)).epsilon(1e-12));
  CHECK(energy(kNegativeBinomial, {3, 1e15}, 7) == Approx(energy(kPoisson, {3}, 7)).epsilon(1e-12));
  CHECK(energy(kNormal, {-1000, 1}, 0.001, kPositive) ==
        Approx(energy(kExponential, {1000}, 0.001)));
  CHECK(energy(kNormal, {1001, 1}, 0.999, kUnit) == Approx(energy(kExponential, {1000}, 0.001)));
  CHECK(energy(kLogNormal, {0, 1}, 0) == kInfinity);
  CHECK(energy(kBeta, {2, 2}, 1.5) == kInfinity);
  CHECK(energy(kNegativeBinomial, {0, 2}, 0) == Approx(0).margin(1e-15));

  Random random(3);
  double sum = 0;
  for (int k = 0; k < 2000; ++k) sum += kBeta.draw(random, Point{1e-4, 3e-4});
  CHECK(sum / 2000 == Approx(0.25).margin(0.04));
  CHECK(kPoisson.draw(random, Point{1e20}) == Approx(1e20).epsilon(1e-9));
  CHECK(kBinomial.draw(random, Point{1e20, 0.75}) == Approx(0.75e20).epsilon(1e-9));
}

TEST_CASE("a MultiNormal and its marginals have their known values, derivatives and moments") {
  const Point at{1, -2, 0.5, 4, 1, -0.6, 1, 2, 0.3, -0.6, 0.3, 1};
  Bench bench(at.size());
  const std::span<const Symbol> all(bench.unknowns);
  const std::array<Symbol, 3> y{bench.y, -1, 2};
  const auto energy = [&](const Flags& observed) {
    return multi_normal_energy(y, all.first(3), all.subspan(3), observed);
  };
  const auto value = [&](const Flags& observed, const Point& parameters) {
    return Bench::values(energy(observed).value, parameters, {0.3})[0];
  };
  CHECK(value({1, 1, 1}, at) == Approx(4.82215961777404).epsilon(1e-12));
  CHECK(value({1, 0, 1}, at) == Approx(3.61436341272818).epsilon(1e-12));
  CHECK(value({0, 0, 0}, at) == 0);
  const Symbol yes = of(Op::less, 0, bench.y);
  CHECK(value({yes, 1 - yes, yes}, at) == Approx(value({1, 0, 1}, at)).epsilon(1e-14));
  bench.check_derivatives(energy({yes, 1 - yes, yes}), at, 0.3);
  bench.check_derivatives(energy({1, 1, 1}), at, 0.3);
  bench.check_derivatives(energy({0, 1, 1}), at, 0.3);
  CHECK(std::isnan(value({1, 0, 0}, {0, 0, 0, 1, 0, 0, 0, 1, 1, 0, 1, 1})));

  constexpr int kDraws = 20'000;
  Random random(5);
  Point moments(at.size());
  Point draw(3);
  const std::span<const double> given(at);
  for (int trial = 0; trial < kDraws; ++trial) {
    if (!draw_multi_normal(random, given.first(3), given.subspan(3), draw)) break;
    for (int i = 0; i < 3; ++i) {
      moments[i] += draw[i] / kDraws;
      for (int j = 0; j < 3; ++j) {
        moments[3 + 3 * i + j] += (draw[i] - at[i]) * (draw[j] - at[j]) / kDraws;
      }
    }
  }
  for (std::size_t k = 0; k < at.size(); ++k) CHECK(moments[k] == Approx(at[k]).margin(0.12));
  CHECK(!draw_multi_normal(random, Point{0}, Point{-1}, draw));
}

TEST_CASE("a Dirichlet and its marginals have their known values, derivatives and moments") {
  const Point at{0.5, 2, 3.5};
  Bench bench(at.size());
  const std::array<Symbol, 3> y{bench.y, 0.3, 0.5};
  const Symbol whole = dirichlet_energy(y, bench.unknowns, Flags{1, 1, 1});
  const Symbol first = dirichlet_energy(y, bench.unknowns, Flags{1, 0, 0});
  CHECK(Bench::values(whole.value, at, {0.2})[0] == Approx(-0.882031398001522).epsilon(1e-12));
  CHECK(Bench::values(first.value, at, {0.2})[0] == Approx(-0.0578858075417359).epsilon(1e-12));
  bench.check_derivatives(whole, at, 0.2);

  constexpr int kDraws = 20'000;
  Random random(6);
  Point squares(3);
  Point draw(3);
  for (int trial = 0; trial < kDraws; ++trial) {
    draw_dirichlet(random, at, draw);
    for (int k = 0; k < 3; ++k) squares[k] += draw[k] * draw[k] / kDraws;
  }
  for (int k = 0; k < 3; ++k) CHECK(squares[k] == Approx(at[k] * (at[k] + 1) / 42).epsilon(0.06));
}

#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <string>

#include "compiler/independence/dag.hpp"
#include "compiler/lowering/fitting.hpp"
#include "runtime/distributions/laws.hpp"
#include "runtime/learning/fit.hpp"
#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::test;

namespace {

std::vector<double> energies_of(const std::string& text) {
  return energies(lower_text(text).graph);
}

// The energy of one observed number.
double energy_of(const std::string& domain, const std::string& distribution, const std::string& y) {
  return energies_of("var y : " + domain + "\ny ~ " + distribution + "\nobserve y = " + y).at(0);
}

learning::Estimate fit_text(const std::string& text) {
  const Model model = compile_text(text);
  return learning::fit(lower_for_fitting(model, model.evidence, {}, {}, {}).problem, {}, {}, {});
}

}  // namespace

TEST_CASE("each family's name stands for its density, renormalized over a narrower domain") {
  using std::log, std::numbers::pi;
  CHECK(energy_of("real", "Uniform(high = 5, low = 1)", "2") == Approx(log(4)));
  CHECK(energy_of("positive", "Uniform(-3, 5)", "2") == Approx(log(5)));
  CHECK(energy_of("probability", "Uniform()", "0.3") == 0);
  CHECK(energy_of("probability", "Beta(1, 3)", "0") == Approx(-log(3)));
  CHECK(energy_of("real", "Gamma(2, 3)", "1") == Approx(3 - log(9)));
  CHECK(energy_of("positive", "Weibull(2, 3)", "3") == Approx(1 - log(2.0 / 3)));
  CHECK(energy_of("positive", "LogNormal(1, 2)", "exp(1)") == Approx(1 + log(8 * pi) / 2));
  CHECK(energy_of("real", "StudentT(1, 2, 5)", "7") == Approx(log(10 * pi)));
  CHECK(energy_of("positive", "Cauchy(0, 5)", "5") == Approx(log(5 * pi)));
  CHECK(energy_of("probability", "Cauchy(0, 1)", "1") == Approx(log(pi / 2)));
  CHECK(energy_of("int", "NegativeBinomial(3, 1)", "2") == Approx(-log(9.0 / 64)));
  CHECK(energy_of("0..9", "Uniform(2, 5)", "5") == Approx(log(4)));
  CHECK(energy_of("[0, 0.25, 0.5, 1]", "Beta(2, 2)", "0.5") == Approx(-log(4.0 / 7)));
}

TEST_CASE("the special functions have their values, element by element") {
  const auto value = [](const std::string& e) { return energies_of("energy " + e).at(0); };
  CHECK(value("logit(0.2)") == Approx(-std::log(4)));
  CHECK(value("logit(sigmoid(50))") == Approx(50));
  CHECK(value("sum(lgamma([3, 4]))") == Approx(std::log(12)));
  CHECK(value("erf(1) - 2 * normal_cdf(sqrt(2))") == Approx(-1));
  CHECK(value("log(1 - normal_cdf(40))") == Approx(-804.6084420137538));
  CHECK(value("atan2(sin(2), cos(2))") == Approx(2));
}

TEST_CASE("a MultiNormal is a chain of Normals, whichever of its elements are observed") {
  const std::string declarations = R"(
    const centre = [[0, 1], [2, -1], [1, 1]]
    const spread = [[[4, 1], [1, 2]], [[1, -0.5], [-0.5, 3]], [[2, 0], [0, 1]]]
    var z[4] : 0..2
    var y[4, 2] : real
    observe y[0] = [0.5, 1.5]
    observe y[1, 0] = 3
    observe y[2, 1] = -2
  )";
  const std::vector<double> wanted = energies_of(declarations + R"(
    plate n in 0..1 { y[n, 0] ~ Normal(centre[z[n], 0], sqrt(spread[z[n], 0, 0])) }
    fn given(m, c) = Normal(m[1] + c[0, 1] / c[0, 0] * (y[0, 0] - m[0]),
                            sqrt(c[1, 1] - c[0, 1]^2 / c[0, 0]))
    y[0, 1] ~ given(centre[z[0]], spread[z[0]])
    y[2, 1] ~ Normal(centre[z[2], 1], sqrt(spread[z[2], 1, 1]))
  )");
  for (const std::string distribution : {"MultiNormal(centre[z[n]], spread[z[n]])",
                                         "[MultiNormal(centre[k], spread[k]) for k in 0..2][z[n]]",
                                         "if z[n] == 2 then MultiNormal([1, 1], spread[2]) else "
                                         "MultiNormal(centre[z[n]] + 0, spread[z[n]] * 1)"}) {
    INFO(distribution);
    const std::string text =
        fmt::format("{}plate n in 0..3 {{ y[n] ~ {} }}", declarations, distribution);
    CHECK(agree(energies_of(text), wanted));
  }
}

TEST_CASE("one element of a Dirichlet is a Beta, and an observed simplex is a distribution") {
  const std::string prior = "var w : simplex({a, b, c})\nw ~ Dirichlet([2, 1, 3])\n";
  CHECK(energies_of(prior).at(0) == 0);
  CHECK(energies_of(prior + "observe w[c] = 0.3").at(0) ==
        Approx(energy_of("real", "Beta(3, 3)", "0.3")));
  const std::vector<double> drawn =
      energies_of(prior + "observe w = [0.25, 0.25, 0.5]\nvar x : {a, b, c}\nx ~ w");
  CHECK(drawn.at(2) == Approx(-std::log(60 * 0.25 * 0.25 * 0.5)));
}

TEST_CASE("rows with common and with rare blanks have the energies that they have alone") {
  for (const std::string distribution :
       {"Dirichlet([0.5, 2, 3])", "MultiNormal([0, 1, 2], [[2, 1, 0], [1, 2, -1], [0, -1, 2]])"}) {
    const auto rows = [&](const std::string& range) {
      constexpr const char* kText = R"(
        var y[307, 3] : real
        plate n in {} {{ y[n] ~ {} }}
        plate n in 0..306, k in 0..2 if floor(min(n, 6) / 2^k) % 2 == 1 {{
          observe y[n, k] = 0.1 * (k + 1)
        }})";
      return energies_of(fmt::format(kText, range, distribution)).at(0);
    };
    double sum = 301 * rows("6..6");
    for (int n = 0; n < 6; ++n) sum += rows("[" + std::to_string(n) + "]");
    CHECK(rows("0..306") == Approx(sum).epsilon(1e-12));
  }
}

TEST_CASE("every element of a row has the row's parents, and those before it") {
  const Model model =
      compile_text("var z : bool\nvar y[3] : real\nz -> y[0]\ny ~ Dirichlet([1 + z, 1, 1])");
  const structure::Dag dag(model, {});
  for (VarId v = 0; v < 4; ++v) CHECK(dag.parents(v).size() == v);
}

TEST_CASE("the names of the real domains stay free for states and variables") {
  const Model model = compile_text(R"(
    var test : {negative, positive}
    var probability : probability
    var dose, simplex : positive
    test ~ Bernoulli(0.2)
    observe test = positive
  )");
  CHECK(model.variables[1].domain == Domain::probability());
  CHECK(model.variables[2].domain == Domain::positive());
  CHECK(compile_text("type positive = 1..3\nvar n : positive").variables[0].domain.size() == 3);
}

TEST_CASE("the parameters of each family are recovered from its draws") {
  using namespace distributions;
  struct Planted {
    const Law& law;
    std::vector<double> values;
    const char* declarations;
    const char* distribution;
    Domain domain;
  };
  const char* const positives = "param a, b : positive";
  const char* const located = "param a : real\nparam b : positive";
  for (const Planted& one : std::vector<Planted>{
           {kGamma, {0.6, 40}, positives, "Gamma(a, b)", Domain::real()},
           {kGamma, {3, 4}, positives, "Gamma(a, b)", Domain::probability()},
           {kWeibull, {2.5, 300}, positives, "Weibull(a, b)", Domain::positive()},
           {kBeta, {0.7, 3}, positives, "Beta(a, b)", Domain::probability()},
           {kNegativeBinomial, {12, 2}, positives, "NegativeBinomial(a, b)", Domain::integer()},
           {kLogNormal, {4, 0.5}, located, "LogNormal(a, b)", Domain::real()},
           {kCauchy, {20, 3}, located, "Cauchy(a, b)", Domain::real()},
           {kNormal, {1, 2}, located, "Normal(a, b)", Domain::positive()},
           {kStudentT,
            {3, 5, 2},
            "param a, b, c : positive",
            "StudentT(a, b, c)",
            Domain::positive()},
       }) {
    Random random(11);
    std::vector<double> draws;
    while (draws.size() < 400) {
      const double draw = one.law.draw(random, one.values);
      if (one.domain.admits(draw)) draws.push_back(draw);
    }
    INFO(one.distribution << " on " << one.domain.describe());
    const learning::Estimate estimate = fit_text(fmt::format(
        "{}\nvar y[400] : {}\nplate i in 0..<400 {{ y[i] ~ {} }}\nobserve y = [{}]",
        one.declarations, one.domain.describe(), one.distribution, fmt::join(draws, ", ")));
    CHECK(estimate.converged);
    REQUIRE(estimate.standard_errors.size() == one.values.size());
    for (std::size_t k = 0; k < one.values.size(); ++k) {
      CHECK(estimate.values[k] == Approx(one.values[k]).margin(4 * estimate.standard_errors[k]));
      CHECK(estimate.standard_errors[k] < one.values[k] / 2);
    }
  }
}

TEST_CASE("a prior alone is highest at its mode") {
  const auto mode = [](const char* text) { return fit_text(text).values.back(); };
  CHECK(mode("param a : positive\na ~ Gamma(3, 4)") == Approx(0.5));
  CHECK(mode("param a : probability\na ~ Beta(2, 5)") == Approx(0.2));
  CHECK(mode("param a : positive\na ~ LogNormal(3, 1)") == Approx(std::exp(2)));
  CHECK(mode("param a : simplex(3)\na ~ Dirichlet([2, 3, 6])") == Approx(0.625));
  CHECK(mode("param a[2] : real\na ~ MultiNormal([1, -2], [[2, 1], [1, 2]])") == Approx(-2));
}

TEST_CASE("a MultiNormal is fitted to rows with blanks") {
  const learning::Estimate estimate = fit_text(R"(
    param m[2] : real
    param c : covariance(2)
    var y[6, 2] : real
    plate n in 0..5 { y[n] ~ MultiNormal(m, c); observe y[n, 0] = n }
    plate n in 0..3 { observe y[n, 1] = [1, 2, 5, 8][n] }
  )");
  // The second mean is on the complete rows' regression line, at the first.
  CHECK(estimate.values[0] == Approx(2.5).epsilon(1e-4));
  CHECK(estimate.values[1] == Approx(4 + 2.4 * (2.5 - 1.5)).epsilon(1e-4));
}

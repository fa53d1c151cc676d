#include <cmath>
#include <numeric>

#include "runtime/posterior/predictor.hpp"
#include "tests/compiler/conditionals/rig.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/simd_targets.hpp"

namespace sepset::test {
namespace {

struct Case {
  std::string text;
  std::string methods;
};

void check_cases(const std::vector<Case>& cases, Rig::Use use = Rig::Use::best) {
  for (const auto& [text, methods] : cases) {
    CAPTURE(text);
    Rig rig(text, use);
    CHECK(rig.methods() == methods);
    rig.check_against_grid();
  }
}

// Three observed reals, each of which has this distribution.
std::string reals(const std::string& law) {
  return "\nvar y[3] : real\nplate i in 0..<3 { y[i] ~ " + law +
         " }\nobserve y = [0.3, 1.9, 1.2]\n";
}

std::string counts(const std::string& law) {
  return "\nvar n[3] : int\nplate i in 0..<3 { n[i] ~ " + law + " }\nobserve n = [2, 0, 3]\n";
}

void run_sweeps(const std::string& text, Rig::Use use = Rig::Use::best) {
  Rig rig(text, use);
  rig.chain.burn_in = 1000;
  for (int k = 0; k < 1000; ++k) rig.sweep();
}

TEST_CASE("the gamma family is recognized however it is spelt") {
  const std::string s = "var s : positive\ns ~ Gamma(2, 1.5)";
  const std::string inverse = "var s : positive\nfactor s^-4 * exp(-2 / s)";
  check_cases({
      {s + reals("Normal(1, s^-0.5)"), "s: conjugate gamma"},
      {s + reals("Normal(i, 1 / sqrt(s))"), "s: conjugate gamma"},
      {s + reals("Normal(0, sqrt((i + 1) / (2 * s)))"), "s: conjugate gamma"},
      {s + reals("Normal(0, if i == 1 then 2 else s^-0.5)"), "s: conjugate gamma"},
      {s + reals("Gamma(3, s * (i + 1))"), "s: conjugate gamma"},
      {s + reals("Laplace(1, 1 / s)"), "s: conjugate gamma"},
      {s + counts("Poisson(s * (i + 0.5))"), "s: conjugate gamma"},
      {inverse + reals("Normal(1, sqrt(s))"), "s: conjugate inverse gamma"},
      {"var s : positive\ns ~ Uniform(0, 2)" + reals("Normal(0, s)"), "s: conjugate inverse gamma"},
      {"var s : positive\ns ~ Uniform(0.2, 0.4)" + reals("Normal(0, s)"),
       "s: conjugate inverse gamma"},
      {"var s : positive\ns ~ Uniform(0, 5)" + reals("Weibull(3, s)"),
       "s: conjugate inverse gamma"},
      {"var s : positive\ns ~ Uniform(0, 5)" + reals("Uniform(0, s)"), "s: conjugate gamma"},
      {"var s : probability\ns ~ Beta(2, 1)" + counts("Poisson(s)"), "s: conjugate gamma"},
      {"var s[2] : positive\ns[0] ~ Gamma(3, 2)\ns[1] ~ Gamma(3, s[0])" + counts("Poisson(s[1])"),
       "s: conjugate gamma"},
  });
}

TEST_CASE("near misses are left to slices") {
  const std::string s = "var s : positive\ns ~ Gamma(2, 1.5)";
  const std::string p = "var p : probability\np ~ Beta(2, 3)";
  check_cases({
      {s + reals("Normal(1, s)"), "s: slice"},
      {s + reals("Normal(1, sqrt(s))"), "s: slice"},
      {s + reals("Normal(1, 1 / sqrt(s + 1))"), "s: slice"},
      {s + reals("Gamma(s, 2)"), "s: slice"},
      {s + reals("Normal(s, s^-0.5)"), "s: slice"},
      {s + counts("Poisson(s + 1)"), "s: slice"},
      {p + counts("Binomial(4, p * 0.9)"), "p: slice"},
      {p + counts("Binomial(4, p^2)"), "p: slice"},
      {p + counts("Poisson(p)"), "p: slice"},
      {"var m : real\nm ~ Normal(0, 1)" + reals("Normal(abs(m), 1)"), "m: slice"},
      {"var m : real\nm ~ Normal(0, 1)" + reals("Normal(if m < 0.5 then m else 2, 1)"), "m: slice"},
      {"var m : real\nm ~ Laplace(0, 1)" + reals("Normal(m, 1)"), "m: slice"},
  });
}

TEST_CASE("the beta and Dirichlet families") {
  const std::string p = "var p : probability\np ~ Beta(2, 3)";
  const std::string flips = "\nvar b[3] : bool\nobserve b = [true, false, true]\n";
  const std::string w = "var w : simplex(3)\nw ~ Dirichlet([1, 2, 1.5])\n";
  const std::vector<Case> cases{
      {p + counts("Binomial(4, p)"), "p: conjugate beta"},
      {p + counts("Binomial(4, 1 - p)"), "p: conjugate beta"},
      {p + flips + "plate i in 0..<3 { b[i] ~ Bernoulli(p) }", "p: conjugate beta"},
      {p + flips + "plate i in 0..<3 { b[i] ~ [1 - p, p] }", "p: conjugate beta"},
      {p + "\nvar z : bool\nz ~ Bernoulli(0.4)" + counts("Binomial(4, if z then p else 0.3)"),
       "p: conjugate beta; z: enumeration"},
      {"var p : probability\np ~ Uniform(0.9, 0.99)" + counts("Binomial(4, p)"),
       "p: conjugate beta"},
      {w + "var c[3] : 0..2\nplate i in 0..<3 { c[i] ~ w }\nobserve c = [2, 0, 2]",
       "w: conjugate Dirichlet"},
      {w + "var c : 0..2\nc ~ w" + reals("Normal(c, 1)"), "c: enumeration; w: conjugate Dirichlet"},
      {w + "observe w[0] = 0.3\nvar c : 0..2\nc ~ w\nobserve c = 1", "w: conjugate Dirichlet"},
      {w + reals("Normal(3 * w[0] - w[1], 1)"), "w: slice"},
      {"var move[2] : simplex(2)\nplate k in 0..1 { move[k] ~ Dirichlet([2, 1 + k]) }\n"
       "var z[3] : 0..1\nz[0] ~ Uniform()\nplate t in 1..2 { z[t] ~ move[z[t - 1]] }" +
           reals("Normal(z[i], 0.7)"),
       "move: conjugate Dirichlet; z: forward-backward"},
  };
  check_cases(cases);
}

TEST_CASE("Gaussian blocks") {
  const std::string ab = "var a, b : real\na ~ Normal(0, 1.5)\nb ~ Normal(a, 1)\n";
  const std::string mu = "var mu[2] : real\nplate k in 0..1 { mu[k] ~ Normal(k, 1) }\n";
  const std::string z = "var z[3] : 0..1\nplate i in 0..<3 { z[i] ~ [0.3, 0.7] }";
  check_cases({
      {ab + reals("Normal(a + b * (i - 1), 1)"), "a b: Gaussian block"},
      {ab + "var s : positive\ns ~ Gamma(2, 3)" + reals("Normal(a - b * i / 2, s^-0.5)"),
       "a b: Gaussian block; s: conjugate gamma"},
      {ab + reals("Normal(a * b, 2)"), "a: conjugate normal; b: conjugate normal"},
      {ab + z + reals("Normal(a + z[i] * b, 1.5)"), "a b: Gaussian block; z: enumeration"},
      {mu + z + reals("Normal(mu[z[i]], 1 + z[i])"), "mu: conjugate normal; z: enumeration"},
      {"var m, s[3] : positive\nm ~ Exponential(1)\nvar z[3] : 0..2\nobserve s[0] = 1\nobserve "
       "s[2] = 4\n"
       "s[1] ~ Gamma(2, 1)" +
           reals("Normal(m, s[z[i]]^-0.5)"),
       "m: conjugate normal; s: conjugate gamma; z: enumeration"},
      {"var m : real\nm ~ Uniform(0, 1.5)" + reals("Normal(m, 1)"), "m: conjugate normal"},
      {"var m : real\nm ~ Uniform(-3, -1.5)" + reals("Normal(m, 1)"), "m: conjugate normal"},
      {"var m : real\nm ~ Normal(0, 1)\nfactor m > 0.75", "m: conjugate normal"},
      {"var m, x[2] : real\nvar on[2] : bool\nm ~ Normal(0.5, 0.7)\nobserve on = [true, false]\n"
       "plate i in 0..1 { x[i] ~ Normal(m, 2); on[i] := x[i] > 0\nenergy x[i]^2 / 10 }",
       "m: conjugate normal; x: conjugate normal"},
      {"var m : positive\nm ~ Exponential(4)" + reals("Normal(m, 1)"), "m: conjugate normal"},
      {"var x[3] : real\nx[0] ~ Normal(0, 1)\nplate t in 1..2 { x[t] ~ Normal(0.8 * x[t - 1], 1) "
       "}\n"
       "observe x[1] = 1.5",
       "x: conjugate normal"},
      {"var s[2] : positive\nplate k in 0..1 { s[k] ~ Gamma(2, 1 + k) }\n" + z +
           reals("Normal(z[i], s[z[i]]^-0.5)"),
       "s: conjugate gamma; z: enumeration"},
  });
}

TEST_CASE("a block that is too much work is drawn one by one") {
  Rig rig(R"(var x[400], y : real
             plate i in 0..<400 { x[i] ~ Normal(0, 1) }
             y ~ Normal(sum(x), 50)
             observe y = 580)");
  rig.chain.burn_in = 10;
  CHECK(rig.methods() == "x: conjugate normal");
  CHECK(rig.mean_of([](const double* x) { return std::accumulate(x, x + 400, 0.0); }, 150) ==
        Approx(80).margin(6));
}

TEST_CASE("sufficient statistics keep their digits") {
  // The residuals are +-0.001 about 1e9 + 2 x, and the priors are flat in a, b and ln(precision).
  Rig rig(R"(var a, b, y[400] : real
             var precision : positive
             factor 1 / precision
             plate i in 0..<400 { y[i] ~ Normal(a + b * floor(i / 2), precision^-0.5) }
             observe y = [1e9 + 2 * floor(i / 2) + 0.001 * (2 * (i % 2) - 1) for i in 0..<400])");
  CHECK(rig.methods() == "a b: Gaussian block; precision: conjugate gamma");
  const VarId precision = rig.hidden.back();
  CHECK(rig.mean_of([&](const double* x) { return x[precision]; }, 3000) ==
        Approx(398 / 400e-6).epsilon(0.006));
  CHECK(rig.mean_of([](const double* x) { return std::pow(x[1] - 2, 2); }, 3000) ==
        Approx(400e-6 / 396 / (400 * (200.0 * 200 - 1) / 12)).epsilon(0.1));
}

TEST_CASE("tiny shapes give positive draws") {
  Rig gamma("var s : positive\ns ~ Gamma(0.01, 0.01)");
  // P(s < 1e-50) is (0.01 * 1e-50)^0.01 / Γ(1.01).
  CHECK(gamma.mean_of([](const double* x) { return x[0] > 0 && x[0] < 1e-50 ? 1 : 0; }, 8000) ==
        Approx(std::pow(1e-52, 0.01) / std::tgamma(1.01)).margin(0.02));
  Rig shares("var w : simplex(3)\nw ~ Dirichlet([0.001, 0.001, 0.002])");
  CHECK(shares.mean_of([](const double* x) { return x[0] > 0 ? x[2] : -1e9; }, 8000) ==
        Approx(0.5).margin(0.025));
  Rig beta("var p : probability\np ~ Beta(0.001, 0.003)");
  CHECK(beta.mean_of([](const double* x) { return x[0] > 0 && x[0] < 1 ? x[0] : -1e9; }, 8000) ==
        Approx(0.25).margin(0.025));
  Rig vague("var s : positive\nvar m : real\ns ~ Gamma(0.001, 0.001)\nm ~ Normal(0, s^-0.5)");
  CHECK(vague.mean_of([](const double* x) { return x[0] > 0 && std::isfinite(x[1]); }, 20000) == 1);
}

TEST_CASE("finite variables") {
  const std::string m = "var m : real\nm ~ Normal(1, 1)\n";
  const auto chain = [&](const std::string& rows, const std::string& law) {
    return m + "var z[3] : 0..2\nz[0] ~ [0.5, 0.3, 0.2]\nconst move = " + rows +
           "\nplate t in 1..2 { z[t] ~ move[z[t - 1]] }" + reals(law);
  };
  const auto change = [](const std::string& condition) {
    return "var last : 0..69\nlast ~ Uniform()\nvar s : positive\ns ~ Exponential(1)\n"
           "var n[8] : int\nobserve n = [3, 4, 2, 3, 0, 1, 0, 0]\n"
           "plate i in 0..<8 { n[i] ~ Poisson(if " +
           condition + " then 3 else s) }";
  };
  const std::string four = m + "var z[4] : 0..2\nenergy (z[0] - m)^2 / 2\n";
  check_cases({
      {chain("[[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.3, 0.3, 0.4]]", "Normal(m * z[i], 1)"),
       "m: conjugate normal; z: forward-backward"},
      {chain("[[0.6, 0.4, 0], [0, 0.5, 0.5], [0, 0, 1]]", "Normal(m + z[i], 1)"),
       "m: conjugate normal; z: forward-backward"},
      {change("i <= last"), "last: enumeration; s: conjugate gamma"},
      {change("last > i"), "last: enumeration; s: conjugate gamma"},
      {change("last <= 7 - i"), "last: enumeration; s: conjugate gamma"},
      {change("(last + i) % 8 < 4"), "last: enumeration; s: conjugate gamma"},
      {four + "plate i in 1..3 { energy abs(z[i] - z[0]) * i / 2 }",
       "m: conjugate normal; z: forward-backward"},
      {four + "plate i in 0..3 { factor z[i] != z[(i + 1) % 4] }",
       "m: conjugate normal; z: elimination"},
      {four + "factor sum(z) == 3", "m: conjugate normal; z: elimination"},
      {m +
           "var b[4] : 0..1\nvar s[4] : 0..1\nplate t in 0..3 { b[t] ~ [0.7, 0.3] }\ns[0] := b[0]\n"
           "plate t in 1..3 { s[t] := (s[t - 1] + b[t]) % 2 }" +
           reals("Normal(m * s[i + 1], 1)"),
       "b s: elimination; m: conjugate normal"},
  });
}

TEST_CASE("a chain whose likely states turn out to be forbidden") {
  // State 0 cannot be left, and is likelier by e^1250 until the last step rules it out.
  Rig rig(R"(var z[3] : 0..1
             var y[3] : real
             plate t in 1..2 { z[t] ~ if z[t - 1] == 0 then [1, 0] else [0.5, 0.5] }
             plate t in 0..2 { y[t] ~ Normal(z[t], 0.02) }
             observe y = [0, 0, 3])");
  CHECK(rig.mean_of([](const double* x) { return x[0] + x[1] + x[2]; }, 10) == 3);
}

TEST_CASE("finite variables that are too many for one block") {
  check_cases({
      {"var z[11] : 0..1\nenergy (sum(z[i] * (i + 1) for i in 0..10) - 9)^2 / 30",
       "z: enumeration"},
      {"var z[14] : 0..1\nfactor sum(z) == 2\nplate i in 0..13 { energy z[i] * i / 7 }",
       "z: single and joint moves"},
      {"var a[2], b[2] : 0..5\nvar c[2] : 0..4\nenergy abs(a[0] - a[1]) + abs(b[0] - b[1] - 1)\n"
       "energy (a[0] + a[1] + b[0] + b[1] + c[0] * c[1] - 7)^2 / 50",
       "a: elimination; b: elimination; c: forward-backward"},
      {"var z[14] : 0..1\nplate i in 0..6 { factor z[2 * i] == z[2 * i + 1] }\n"
       "energy (sum(z[i] * i for i in 0..13) - 30)^2 / 900",
       "z: elimination"},
  });
}

TEST_CASE("a recursion with too many states is refused, and works on counts") {
  const auto walk = [](const std::string& domain, const std::string& last) {
    return "const T = " + last + "\nvar b[T + 1] : 0..1\nvar s[T + 1] : " + domain +
           "\ns[0] := b[0]\nplate t in 1..T { s[t] := min(s[t - 1] + b[t], 999) }\n"
           "var y : real\ny ~ Normal(s[T], 0.2)\nobserve y = 2";
  };
  CHECK(contains(message_of<continuous::Failure>([&] { Rig(walk("0..999", "50")); }), "'int'"));
  check_cases({{walk("int", "4"), "b: single and joint moves"}});
}

TEST_CASE("a wide plate, on every SIMD target") {
  // Given the rest, each label has odds of e^(2 y), and each rate is Gamma(3, 1 + i % 2).
  const std::string text = R"(var z[37] : 0..2
                              var y[37] : real
                              var s[100] : positive
                              plate i in 0..36 { z[i] ~ [0.5, 0, 0.5]; y[i] ~ Normal(z[i] - 1, 1) }
                              observe y = [i / 18 - 1 for i in 0..36]
                              plate i in 0..99 { s[i] ~ Gamma(3, 1 + i % 2) })";
  Rig rig(text, Rig::Use::slices);
  const auto odd_rates = [](const double* x) {
    double sum = 0;
    for (int i = 1; i < 100; i += 2) sum += x[74 + i] / 50;
    return sum;
  };
  for_each_simd_target([&](const char* target) {
    CAPTURE(target);
    CHECK(rig.mean_of([](const double* x) { return x[36] - x[0] + x[18]; }, 600) ==
          Approx(2 * std::tanh(1) + 1).margin(0.22));
    CHECK(rig.mean_of(odd_rates, 300) == Approx(1.5).margin(0.045));
  });
}

TEST_CASE("counts") {
  check_cases({
      {"var k : int\nk ~ Poisson(3)" + counts("Binomial(k, 0.4)"), "k: slice"},
      {"var k[2] : int\nplate i in 0..1 { k[i] ~ Poisson(1 + 2 * i) }\nvar total : int\n"
       "total := k[0] + k[1]\nobserve total = 6",
       "k: single and joint moves"},
      {"var k : int\nvar s : positive\ns ~ Gamma(3, 2)\nk ~ Poisson(s)" + reals("Normal(k, 2)"),
       "k: slice; s: conjugate gamma"},
  });
}

TEST_CASE("slices") {
  check_cases(
      {
          {"var s[2] : positive\nplate k in 0..1 { s[k] ~ Gamma(2 + k, 1) }" +
               counts("Poisson(s[i % 2])"),
           "s: slice"},
          {"var x[2] : real\nx[0] ~ Uniform(-1.5, 3)\nx[1] ~ Normal(floor(x[0]), 1)", "x: slice"},
          {"var p : probability\np ~ Beta(0.7, 2)", "p: slice"},
          {"var w : simplex(3)\nw ~ Dirichlet([1, 2, 4])", "w: slice"},
          {"var s : real\ns ~ Uniform(0.5, 3)" + reals("Normal(0, s)"), "s: slice"},
          {"var r, start, x[3] : real\nr ~ Normal(0, 1)\nstart ~ Normal(0, 1)\nx[0] := start\n"
           "plate t in 1..2 { x[t] := r * x[t - 1] + 1 }" +
               reals("Normal(x[i], 1)"),
           "r start: slice"},
      },
      Rig::Use::slices);
  for (const double sd : {1e-9, 1e9}) {
    Rig rig(sd < 1 ? "var x : real\nx ~ Normal(0, 1e-9)" : "var x : real\nx ~ Normal(0, 1e9)",
            Rig::Use::slices);
    CHECK(rig.mean_of([&](const double* x) { return std::pow(x[0] / sd, 2); }, 6000) ==
          Approx(1).margin(0.12));
  }
}

TEST_CASE("an improper conditional is refused") {
  const std::vector<std::string> texts{
      "var a, b : real" + reals("Normal(a + b, 1)"),
      "var a : real\nenergy -a^2",
      "var s : positive\nvar y : real\ny ~ Normal(0, s)\nobserve y = 1",
      "var p : probability\nfactor 1 / p",
      "var a : real\nenergy 1 / (1 + a^2)",
  };
  for (const std::string& text : texts) {
    CAPTURE(text);
    CHECK(contains(message_of<continuous::Failure>([&] { run_sweeps(text); }), "improper"));
  }
}

TEST_CASE("a state that is allowed but has no value is an error") {
  const std::string z = "var z[2] : 0..2\nvar m : real\nm ~ Normal(0, 1)\n";
  const std::string spread = reals("Normal(m, 1.5 - z[0])");
  CHECK_THROWS_AS(run_sweeps("var s : real\ns ~ Normal(0.5, 1)" + counts("Poisson(s^3 + 0.1)")),
                  continuous::Undefined);
  CHECK_THROWS_AS(run_sweeps(z + spread), continuous::Undefined);
  CHECK_THROWS_AS(run_sweeps(z + "energy z[0] * z[1]" + spread), continuous::Undefined);
  CHECK_NOTHROW(run_sweeps("var s : real\ns ~ Normal(1, 0.1)" + reals("Normal(1, s)")));
  CHECK_NOTHROW(run_sweeps(z + "factor z[0] < 2" + spread));
  CHECK_NOTHROW(run_sweeps(z + "factor z[0] <= z[1] / 2" + spread));
  CHECK_NOTHROW(
      run_sweeps("var x : real\nx ~ Normal(-2000, 1000)" + counts("Poisson(exp(x) + 1)")));
}

TEST_CASE("predictions follow their parents") {
  const Rig rig(R"(var z[3] : 0..2
                   var wide : 0..99
                   var x, twice : real
                   z[0] ~ [0.2, 0, 0.8]
                   plate t in 1..2 { z[t] ~ if z[t - 1] == 0 then [0.5, 0.5, 0] else [0, 0, 1] }
                   wide ~ Binomial(99, 0.1 + 0.2 * z[0])
                   x ~ if z[2] == 2 then Normal(3, 2) else Exponential(0.1)
                   twice := 2 * x)",
                Rig::Use::predictions);
  CHECK(rig.hidden.empty());
  continuous::Predictor predictor(rig.lowered.density, {});
  Buffer<double> point = rig.chain.point;
  Random random(1);
  std::vector<double> means(6);
  for (int k = 0; k < 4000; ++k) {
    predictor.complete(point.data(), random);
    for (std::size_t v = 0; v < means.size(); ++v) means[v] += point[v] / 4000;
  }
  CHECK(means[2] == Approx(0.9 * 2 + 0.05).margin(0.03));
  CHECK(means[3] == Approx(99 * 0.42).margin(1));
  CHECK(means[4] == Approx(0.9 * 3 + 0.1 * 10).margin(0.25));
  CHECK(means[5] == Approx(2 * means[4]));
}

TEST_CASE("a prediction without a value is an error") {
  for (const std::string last : {"y ~ Normal(0, x)", "y := sqrt(x)"}) {
    const Rig rig("var x, y : real\nx ~ Normal(-9, 1)\n" + last, Rig::Use::predictions);
    Buffer<double> point = rig.chain.point;
    Random random(1);
    CHECK_THROWS_AS(continuous::Predictor(rig.lowered.density, {}).complete(point.data(), random),
                    continuous::Undefined);
  }
}

}  // namespace
}  // namespace sepset::test

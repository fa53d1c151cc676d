#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

using namespace sepset;
using namespace sepset::test;

namespace {

std::vector<double> weights(const std::string& text, const CompileOptions& options = {}) {
  const Model model = compile_text(text, options);
  std::vector<double> all = energies(lower(model, model.evidence, {}, {}).graph);
  for (double& energy : all) energy = std::exp(-energy);
  return all;
}

struct Weights {
  const char* text;
  std::vector<double> wanted;
};

void check_weights(const std::vector<Weights>& cases, const CompileOptions& options = {}) {
  for (const auto& [text, wanted] : cases) {
    INFO(text);
    const std::vector<double> got = weights(text, options);
    CAPTURE(got, wanted);
    CHECK(agree(got, wanted));
  }
}

}  // namespace

TEST_CASE("constant expressions have their documented values") {
  const std::vector<std::pair<std::string, double>> cases{
      {"7 / 2", 3.5},
      {"-7 % 3", 2},
      {"7 % -3", -2},
      {"5.5 % 2", 1.5},
      {"2 ^ 3 ^ 2", 512},
      {"-2 ^ 2", -4},
      {"10 ^ -3", 0.001},
      {"1 - 2 - 3", -4},
      {"true + true", 2},
      {"true xor true or false", 0},
      {"not 1 > 2 and 2 >= 2", 1},
      {"false and [1][5] == 1", 0},
      {"round(2.5) + round(-0.5) + floor(-0.5) + ceil(0.2)", 2},
      {"clamp(7, 0, 5) + abs(-1) + sqrt(16)", 10},
      {"sigmoid(-800) + tanh(0) + log(exp(2))", 2},
      {"min(3, 1, 2) + max([1, 9, 4]) + min(inf, pi)", 10 + std::numbers::pi},
      {"sum([[1, 2], [3, 4]]) + product(1..4)", 34},
      {"sum(k for k in 0..<0) + product(k for k in 0..<0) + all([]) + any([])", 2},
      {"sum(i * j for i in 0..<4, j in 0..<i if j != 1)", 6},
      {"mean([1, 2, 6]) + median([5, 1, 3]) + median([4, 1, 2, 3])", 8.5},
      {"std([2, 4, 4, 4, 5, 5, 7, 9])", 2},
      {"len(3..7) + len({a, b}) + len(edges(grid(2, 3))) + len(grid(2, 3))", 20},
      {"shape([[1, 2, 3], [4, 5, 6]])[1] + shape(grid(4, 5))[0]", 7},
      {"([[1, 2], [3, 4]] * 2 - [[1, 1], [1, 1]])[1, 0]", 5},
      {"sum(abs([-1, 2]) > 1 or [true, false]) + max([1, 5], 3)[0]", 5},
      {"[[1], [2, 3]][1][1] + (2..9)[3]", 8},
      {"normalize([1, 3])[1] + softmax([1000, 1000])[0] + normalize({a: 1, b: 4})[b]", 2.05},
      {"{dark: 2, \"very light\": 5}[\"very light\"] + {1: 10, 2: 20}[2] + {a: 1}.a", 26},
      {"(\"a\" == \"a\") + (\"a\" != \"b\")", 2},
      {"table(2 + 1, \"b\") { 3, a: 1; 3, b: 2; _, _: [1][9] }", 2},
      {"sum(p.row * 10 + p.col for p in grid(2, 2))", 22},
      {"sum(q.col - p.col for (p, q) in edges(grid(1, 3, wrap = true)))", 0},
      {"len(distinct([3, 1, 3], [1, 7]))", 3},
      {"sum({a: 1, b: 2}[k] * (k == b) for k in {a: 5, b: 6}) + sum((1..3) ^ 2)", 16},
  };
  for (const auto& [expression, wanted] : cases) {
    INFO(expression);
    CHECK(lower_text("energy " + expression).graph.constant_energy == Approx(wanted).margin(1e-12));
  }
}

TEST_CASE("declarations may come in any order, and shadow what is built in") {
  check_weights({
      {"factor f(x[1])\nfn f(v) = v + n\nconst n = len(x)\nvar x[m] : T\nconst m = 2\ntype T = "
       "1..2",
       {3, 4, 3, 4}},
      {"const pi = 3\nfn abs(v) = 7\nconst sum = sum([1, 1])\nfactor pi * abs(1) * sum", {42}},
      {"var a : {real, fake, inf}\nfactor if a == real then 2 else if a == inf then 3 else 1",
       {2, 1, 3}},
      {"var rain : {dry, rain}\nfactor 1 + (rain == \"rain\")", {1, 2}},
      {"var a : {true, false}\nfactor if a then 2 + a else 1", {3, 1}},
      {"const i = 5\nfn f() = i\nplate i in 1..1 { factor i + f() }", {6}},
      {"var a : {no, yes}\nfn is(v, s) = v == s\nfactor 1 + is(a, yes)", {1, 2}},
  });
  const LoadOptions given{.constants = {{"J", "3 * K"}, {"mode", "fast"}}};
  check_weights(
      {{"const J = 1\nconst K = 2\nconst mode = \"slow\"\nfactor J + (mode == \"fast\")", {7}}},
      {.given = &given});
}

TEST_CASE("distributions give their probabilities") {
  const double e = std::numbers::e;
  const double normal = 1 / (2 * std::sqrt(2 * std::numbers::pi * e));
  check_weights({
      {"var a : {x, y, z}\na ~ {z: 0.75, x: 0.25}", {0.25, 0, 0.75}},
      {"var a : 0..3\na ~ Uniform()", {0.25, 0.25, 0.25, 0.25}},
      {"var a : bool\na ~ {true: 0.2, false: 0.8}", {0.8, 0.2}},
      {"var a : bool\na ~ [0.5000004, 0.5000004]", {0.5, 0.5}},
      {"var a : 0..2\na ~ [0.9, 0.1, 1 - 0.9 - 0.1]", {0.9, 0.1, 0}},
      {"var a : {-1, 1}\na ~ Bernoulli(p = 0.2)", {0.8, 0.2}},
      {"var k : 0..3\nk ~ Binomial(2, 0.5)", {0.25, 0.5, 0.25, 0}},
      {"var k : 0..2\nk ~ Binomial(2, 1)", {0, 0, 1}},
      {"var k : 0..2\nk ~ Poisson(2)", {0.2, 0.4, 0.4}},
      {"var k : -1..1\nk ~ Poisson(0)", {0, 1, 0}},
      {"var k : -1..1\nk ~ Exponential(log(3))", {0, 0.75, 0.25}},
      {"var k : 0..1\nk ~ Normal(1000, 0.1)", {0, 1}},
      {"var k : 0..2\nk ~ Poisson(2)\nobserve k = 1", {0.4}},
      {"var k : int\nk ~ Poisson(2)\nobserve k = 3", {8 / (6 * e * e)}},
      {"var k : int\nk ~ Binomial(4, 0.25)\nobserve k = 1", {27.0 / 64}},
      {"var y : real\ny ~ Normal(1, 2)\nobserve y = 3", {normal}},
      {"var y : real\ny ~ Laplace(1, 2)\nobserve y = -1", {1 / (4 * e)}},
      {"var y : real\ny ~ Exponential(2)\nobserve y = 0.5", {2 / e}},
      {"var a : bool\nvar y : real\na ~ [0.4, 0.6]\ny ~ Normal(a, 1)", {0.4, 0.6}},
      {"var a, b, c : bool\nc ~ NoisyOr(0.1, [0.5, 0.2], [a, b])\nobserve c = false",
       {0.9, 0.72, 0.45, 0.36}},
      {"var a : bool\nvar k : 0..2\nk ~ if a then truncated(Poisson(2)) else [1, 0, 0]",
       {1, 0, 0, 0.2, 0.4, 0.4}},
      {"var a, b : 0..1\nconst d = [Uniform(), Bernoulli(0.1)]\nb ~ d[a]", {0.5, 0.5, 0.9, 0.1}},
      {"var a, b : 0..1\nb ~ softmax([0, a * log(3)])", {0.5, 0.5, 0.25, 0.75}},
      {"var a : 1..2\nvar b : bool\nconst rows = [[0, 0], [1, 0], [0.5, 0.5]]\nb ~ rows[a]",
       {1, 0, 0.5, 0.5}},
      {"var a : bool\nvar c : {lo, hi}\nc := if a then lo else hi", {0, 1, 1, 0}},
      {"var a : {1, 3}\nvar c : {0.1, 0.3}\nc := a * 0.1", {1, 0, 0, 1}},
      {"var a : {x, y}\nvar c : {y, z, x}\nc := a", {0, 0, 1, 1, 0, 0}},
  });
  CHECK(energies(lower_text("var y : real\ny ~ Normal(0, 1)\nobserve y = 1000").graph)[0] ==
        Approx(500'000 + std::log(2 * std::numbers::pi) / 2).epsilon(1e-14));
  CHECK(energies(lower_text("var a : 0..1\nfactor exp(5000 * a)").graph) ==
        std::vector<double>{0, -5000});
}

TEST_CASE("a guard protects an index") {
  check_weights({
      {"var z : 0..2\nconst w = [5, 6]\nfactor if z < 2 then w[z] else 1", {5, 6, 1}},
      {"var z : 0..2\nconst w = [5, 6]\nfactor 1 + (z < 2 and w[z] == 6)", {1, 2, 1}},
      {"var z : 0..2\nconst w = [5, 6]\nfactor 1 + (z == 2 or w[z] == 6)", {1, 2, 2}},
      {"var z : 0..2\nconst w = [5, 6]\nfactor table(z) { 2: 1; _: w[z] }", {5, 6, 1}},
      {"var z : 0..1\nconst w = [5, 6]\nfactor product(if k < z then w[k + 1] else 1 for k in "
       "0..1)",
       {1, 6}},
      {"const w = [5, 6]\nplate i in 0..2 { factor if i > 0 then w[i - 1] else 1 }", {30}},
      {"var z, x[2] : 0..1\nplate k in 0..1 { factor if k < z then 1 + x[k + 1] else 1 }",
       {1, 1, 1, 1, 1, 2, 1, 2}},
      {"var n : 0..1\nfactor 1 / n\nobserve n = 1", {1}},
  });
}

TEST_CASE("a scope is what the expression mentions once constants and indices are filled in") {
  const std::string variables = "var a, b, c, z, x[3], m[2, 2] : 0..1\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"energy 0 * a + b - b", "a b;"},
      {"energy if a == 1 then 2 else 2", "a;"},
      {"energy if 1 > 2 then a else b", "b;"},
      {"require true or a", ";"},
      {"plate i in 0..<2 { require x[i] and i == 1 or b }", "b;b x[1];"},
      {"energy [a, b][1] + len(x)", "b;"},
      {"energy x[z]", "z x[0] x[1] x[2];"},
      {"energy m[1, z]", "z m[1,0] m[1,1];"},
      {"c ~ table(a, b) { _, _: Uniform() }", "a b > c;"},
      {"energy table(1, z) { 0, _: a; _, _: b }", "b z;"},
      {"plate i in 0..<3 { x[i] := if i == 0 then a else x[i - 1] }",
       "a > x[0];x[0] > x[1];x[1] > x[2];"},
      {"plate i in 0..<2 { require i == 0 or a }", ";a;"},
      {"plate i in 0..<3 { energy table(i, z) { 1, _: a; _, _: b } }", "a z;b z;b z;"},
      {"plate i in 0..<3 { energy sum(x[j] for j in 0..<i) }", "x[0];x[0];x[1];"},
      {"plate i in 0..<3 { energy x[i] * x[2 - i] }", "x[0] x[2];x[0] x[2];x[1];"},
      {"plate v in [a, b, x[1]] { v ~ Uniform() }", "> a;> b;> x[1];"},
      {"plate i in 0..<3 { plate j in [[1, 2], [2], []][i] { x[i] -- x[j] } }",
       "x[0] x[1];x[0] x[2];x[1] x[2];"},
      {"plate i in 0..<3, j in 0..<i if i + j != 2 { x[j] -> x[i] }", "x[0] > x[1];x[1] > x[2];"},
      {"plate i in 0..<0 { energy a }", ""},
  };
  for (const auto& [statement, wanted] : cases) {
    INFO(statement);
    CHECK(scopes_of(compile_text(variables + statement)) == wanted);
  }
}

TEST_CASE("data gives domains, indices and evidence") {
  Scratch scratch;
  scratch.write(
      "t.csv",
      "Name,id,code,ok,size,region\nAnn,7,01,TRUE,2.5,NA\nBo,3,02,false,,EU\nAnn,7,,NA,1,\n");
  scratch.write("ids.csv", "a,b\n007,12345678901234567\n7,12345678901234568\n");
  scratch.write("y.csv", "1,NA\n0,1\n");
  const std::string head = "data t = records(\"t.csv\")\ndata y = array(\"y.csv\")\n";
  const std::vector<Weights> cases{
      {"type P = distinct(t.name)\nvar x[P] : 1..2\nplate i in 0..<len(t) { factor x[t.name[i]] }",
       {1, 2, 4, 8}},
      {"type P = distinct(t.id)\nvar x[P] : 1..2\nfactor x[3]", {1, 2, 1, 2}},
      {"type P = distinct(t.name)\nvar x[P] : 1..2\nobserve x = {Bo: 2}\nfactor x[Ann] + x[1]",
       {0, 3, 0, 4}},
      {"data k = records(\"ids.csv\")\nfactor len(distinct(k.a)) * len(distinct(k.b)) + sum(k.a)",
       {18}},
      {"var c : {\"02\", \"01\"}\nobserve c = t.code[0]\nfactor [2, 3][c]", {3}},
      {"var r[3] : {EU, NA}\nobserve r = t.region\nfactor 1 + (r[0] == NA)",
       {0, 0, 0, 0, 2, 2, 0, 0}},
      {"var b[3] : bool\nplate i in 0..<3 { observe b[i] = t.ok[i] }", {0, 0, 0, 0, 1, 1, 0, 0}},
      {"plate i in 0..<3 { factor if missing(t.size[i]) then 10 else t.size[i] }", {25}},
      {"factor sum(t.name == \"Ann\") + sum(missing(y)) + (t.name[1] == Bo) + (t.name[0] == "
       "\"Cy\")",
       {4}},
      {"factor table(t[\"name\"][1]) { Ann: 2; Bo: 3 } * (if t.ok[0] then 2 else 1)", {6}},
      {"var a : distinct(t.ok)\nobserve a = t.ok[0]\nfactor 1 + a", {2}},
      {"var x[2] : 0..1\nobserve x = y[0]", {0, 0, 1, 1}},
      {"var x[2] : 0..1\nplate i in 0..1 { observe x[i] = if i == 0 then y[1, 0] else y[0, 1] }",
       {1, 1, 0, 0}},
  };
  for (const auto& [text, wanted] : cases) {
    check_weights({{(head + text).c_str(), wanted}}, {.directory = scratch.path()});
  }
}

TEST_CASE("a query keeps its targets, evidence and engine") {
  const Model model = compile_text(R"(
    var a, x[2, 2] : bool
    const n = 5
    observe a = true
    query q = sample(a, x[1], [x[0, k] for k in 1..1], count = 2 * n | a = _, x[0, 0] = true)
              using gibbs(sweeps = n)
    query r = sample(x | a = false, count = 3)
    assert not separated([a, x[0, 0]], x[1, 1] | observed))");
  const Query& query = model.queries.at(0);
  CHECK(query.targets == std::vector<Target>{{0}, {1, 3}, {1, 4}, {1, 2}});
  CHECK(query.count == 10);
  CHECK(model.queries.at(1).count == 3);
  CHECK(std::get<GibbsOptions>(query.engine).sweeps == 5);
  Evidence evidence = model.evidence;
  evidence.overlay(query.evidence);
  CHECK(evidence.observed() == VarRanges{{1, 1}});
  const Assertion& assertion = model.assertions.at(0);
  CHECK((!assertion.separated && assertion.question.given_observed));
  CHECK(assertion.question.left.size() == 2);
}

TEST_CASE("definitions that nest without end are refused") {
  std::string constants = "const c0 = \"x\"\n";
  std::string forward;
  std::string functions = "fn f0(v) = v\nenergy f1000(1)\n";
  for (int k = 1; k <= 1000; ++k) {
    constants += fmt::format("const c{} = [c{}]\n", k, k - 1);
    forward += fmt::format("const c{} = c{}\n", k - 1, k);
    functions += fmt::format("fn f{}(v) = f{}(v)\n", k, k - 1);
  }
  for (const std::string& text : {constants, forward + "const c1000 = 1", functions}) {
    CHECK(contains(message_of<InputError>([&] { compile_text(text); }), "nested past the limit"));
  }
}

TEST_CASE("work that doubles with every definition is refused at once") {
  std::string functions = "var a : bool\nfn f0(v) = v\nenergy f60(a)\n";
  std::string choices = "1";
  for (int k = 0; k < 60; ++k) {
    functions += fmt::format("fn f{0}(v) = f{1}(v) + f{1}(v)\n", k + 1, k);
    choices = fmt::format("f({})", choices);
  }
  for (const std::string& text :
       {functions, "var a : bool\nfn f(v) = if a then v else v\nenergy " + choices}) {
    CHECK(contains(message_of<InputError>([&] { compile_text(text); }), "past the limit"));
  }
}

TEST_CASE("a value that is used twice is computed once") {
  std::string doubled = "a + b";
  for (int k = 0; k < 60; ++k) doubled = fmt::format("twice({})", doubled);
  const Lowered lowered = lower_text("var a, b : 0..1\nfn twice(v) = v + v\nenergy " + doubled);
  CHECK(energies(lowered.graph) == std::vector<double>{0, 0x1p60, 0x1p60, 0x1p61});
}

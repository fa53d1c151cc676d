// A model with parameters must mean the same in three ways: as a fitting problem at some values,
// lowered with those values as its fit, and with them written in as constants.
#include "compiler/lowering/fitting.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/evaluation/tabulate.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

namespace sepset::test {
namespace {

using formula::Node, formula::Op, formula::Scalar;
using learning::Factors, learning::Problem;

std::vector<double> random_values(const Model& model, std::mt19937& random) {
  using enum learning::ParameterBlock::Space;
  std::uniform_real_distribution<double> uniform(0.1, 0.9);
  std::vector<double> values;
  for (const Parameter& parameter : model.parameters) {
    const learning::ParameterBlock& block = parameter.block;
    for (std::size_t k = 0; k < block.count; ++k) {
      std::vector<double> own(block.width());
      double sum = 0;
      for (double& x : own) sum += x = uniform(random);
      for (std::size_t i = 0; i < own.size(); ++i) {
        if (block.space == real) own[i] -= 0.4;
        if (block.space == simplex) own[i] /= sum;
        if (block.space == covariance) own[i] = i % (block.order + 1) == 0 ? 1 + own[i] : 0.3;
      }
      values.insert(values.end(), own.begin(), own.end());
    }
  }
  return values;
}

std::string nested(std::span<const Axis> axes, const double*& next) {
  if (axes.empty()) return format_number(*next++);
  std::string text = "[";
  for (std::size_t k = 0; k < axes[0].size; ++k) text += nested(axes.subspan(1), next) + ",";
  return text + "]";
}

// The energies of one factor over its finite variables, the plain way.
Buffer<double> table_of(const Problem& problem, const Factors& factors, std::size_t i,
                        std::span<const double> values, std::vector<VarId>& finite) {
  formula::Space space{.count = factors.count, .inputs = factors.inputs};
  for (std::uint32_t c = 0; c < factors.scope.size(); ++c) {
    const VarId v = factors.scope[c][i];
    if (problem.cardinality[v] == 0) continue;
    finite.push_back(v);
    space.axes.push_back({c, problem.cardinality[v]});
  }
  Buffer<double> table(static_cast<std::size_t>(space.entries()));
  if (factors.tables) {
    for (std::size_t e = 0; e < table.size(); ++e) table[e] = factors.tables->energy(i, e);
    return table;
  }
  semantics::Arena arena;
  const Scalar energy = arena.rewrite(factors.energy, [&](const Node& node,
                                                          std::span<const Scalar> in) {
    if (node.op == Op::input) return Scalar(space.leaf_at(node, i, 0));
    const bool real = node.op == Op::axis && problem.cardinality[factors.scope[node.slot][i]] == 0;
    return real ? Scalar(problem.evidence[factors.scope[node.slot][i]]) : arena.remake(node, in);
  });
  table = semantics::evaluate_all(energy, {.axes = space.axes, .parameters = values}, {}).values;
  const std::size_t size = factors.normalize ? space.axes.back().size : 0;
  for (std::size_t row = 0; size > 0 && row < table.size(); row += size) {
    double sum = 0;
    for (std::size_t k = 0; k < size; ++k) sum += std::exp(-table[row + k]);
    for (std::size_t k = 0; k < size; ++k) table[row + k] += std::log(sum);
  }
  return table;
}

double log_z_of(const FactorGraph& graph) {
  const Task task{Task::Kind::log_z};
  return solve(graph, {&task, 1}, VeOptions{}, {})[0].log_z;
}

double log_z_of(const Problem& problem, std::span<const Factors> groups,
                std::span<const double> values) {
  FactorGraph graph;
  for (const State size : problem.cardinality) graph.add_block(1, std::max(size, 1));
  for (VarId v = 0; v < problem.cardinality.size(); ++v) {
    if (problem.cardinality[v] > 0 && !std::isnan(problem.evidence[v]))
      graph.clamp(v, static_cast<State>(problem.evidence[v]));
  }
  for (const Factors& factors : groups) {
    for (std::size_t i = 0; i < factors.count; ++i) {
      std::vector<VarId> scope;
      Buffer<double> table = table_of(problem, factors, i, values, scope);
      if (scope.empty()) {
        graph.constant_energy += table[0];
      } else {
        graph.add_factor(scope, Tables::Scale::energy, std::move(table));
      }
    }
  }
  return log_z_of(graph);
}

Problem problem_of(const Model& model, std::span<const VarId> columns = {},
                   const VarRanges& given = {}) {
  return lower_for_fitting(model, model.evidence, columns, given, {}).problem;
}

// Returns the number of helpers.
std::size_t check_meaning(const std::string& text) {
  INFO(text);
  Model model = compile_text(text);
  check_unfitted(model, model.evidence, {});
  const FittingProblem made = lower_for_fitting(model, model.evidence, {}, {}, {});
  const Problem& problem = made.problem;
  REQUIRE(made.origins.size() == problem.factors.size());
  REQUIRE(problem.arrays.back().range.end() == problem.cardinality.size());
  std::mt19937 random(text.size());
  model.fitted = random_values(model, random);

  LoadOptions options;
  const double* next = model.fitted.data();
  for (const Parameter& parameter : model.parameters)
    options.constants.emplace_back(parameter.name, nested(parameter.axes, next));
  const Model fixed = compile_text(text, {.given = &options});
  CHECK(fixed.parameters.empty());
  CHECK(fixed.priors.empty());
  CHECK(scopes_of(fixed) == scopes_of(model));

  const double wanted = log_z_of(lower(fixed, fixed.evidence, {}, {}).graph);
  const double fitted = log_z_of(lower(model, model.evidence, {}, {}).graph);
  const double open = log_z_of(problem, problem.factors, model.fitted);
  INFO(wanted << " " << fitted << " " << open);
  CHECK(std::abs(wanted) > 1e-3);
  CHECK(agree({fitted, open}, {wanted, wanted}));
  return problem.cardinality.size() - model.variable_count();
}

std::size_t count_of(const Problem& problem, Op op) {
  std::size_t count = 0;
  for (const Factors& factors : problem.factors) {
    const formula::Order order(factors.energy);
    count += std::ranges::count(order.nodes, op, &Node::op);
  }
  return count;
}

const std::string kMarkov = R"(
type Regime = {calm, rough, wild}
param start : simplex(Regime); param move[Regime] : simplex(Regime); param rate[Regime] : positive
var z[5] : Regime; var y[5] : int
z[0] ~ start
plate t in 1..<5 { z[t] ~ move[z[t - 1]] }
plate t in 0..<5 { y[t] ~ Poisson(rate[z[t]]) }
plate r in Regime { rate[r] ~ Gamma(2, 0.1); move[r] ~ Dirichlet([2, 2, 2]) }
observe y = [1, 0, 3, 2, 0]
)";

TEST_CASE("parameters mean what constants do") {
  for (
      const std::string& text : std::vector<std::string>{
          kMarkov,
          R"(param w : simplex(2); param m[2, 2] : real; param c[2] : covariance(2)
              var z[3] : 0..1; var y[3, 2] : real
              plate n in 0..<3 { z[n] ~ w; y[n] ~ MultiNormal(m[z[n]], c[z[n]]) }
              observe y = [[1, 2], [0, -1], [0.5, 0.5]])",
          R"(param a[3] : positive; var s[2] : simplex(3); plate n in 0..1 { s[n] ~ Dirichlet(a) }
              observe s = [[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]])",
          R"(param a, b : real; param v : positive
              const x = [1, 2, 4]; const mu = a + b * x; const sd = sqrt(v)
              var y[3] : real; plate n in 0..<3 { y[n] ~ Normal(mu[n], sd) }; observe y = [0, 1, 1])",
          R"(param w[3, 2] : real; const x = [[1, 2], [0, -1]]; var c[2] : 0..2; var k : 0..1
              k ~ softmax(w[1] - mean(w))
              plate n in 0..<2 { c[n] ~ softmax([sum(w[j] * x[n]) + k * (2 * abs(w))[j, k] for j in 0..<3]) }
              observe c = [2, 0])",
          R"(param p, q : probability; param s : simplex(2); var a : {no, yes}; var b : 0..2
              fn coin(x) = {yes: x, no: 1 - x}
              a ~ coin(p * q)
              b ~ table(a) { no: [s[1], 0, s[0]]; yes: [p * q, p * (1 - q), 1 - p] }
              observe b = 0)",
          R"(const G = grid(2, 3); param J : real; param h[G] : real; param g[{-1, 1}] : positive
              var s[G] : {-1, 1}
              energy -J * sum(s[p] * s[q] for (p, q) in edges(G)) + J^2
              plate p in G { energy -h[p] * s[p]; factor clamp(g[s[p]], 0.2, 0.7) })",
          R"(param m : real; param s : positive; param p : probability; var a : -2..2; var k : 0..4
              a ~ Normal(m, s); k ~ if a > 0 then Binomial(4, p) else truncated(Poisson(s))
              observe k = 3)",
          R"(param s : simplex({c, a, b}); var param : {a, b, c}; var positive : bool; param r : positive
              param ~ s; positive ~ Bernoulli(if param == a then s[b] else r); observe positive = true)",
      }) {
    CHECK(check_meaning(text) == 0);
  }
}

TEST_CASE("a simplex is matched to its variable by the names of the states") {
  const Lowered lowered =
      lower_text("const s : simplex({b, a}) = [0.25, 0.75]; var x : {a, b}; x ~ s");
  CHECK(agree(energies(lowered.graph), {-std::log(0.75), -std::log(0.25)}));
}

TEST_CASE("wide terms are fitted through chains") {
  const std::string causes =
      R"(param p : probability; param a, b : real; param w[2, 14] : probability
    var x[14] : bool; plate i in 0..<14 { x[i] ~ Bernoulli(p) }; observe x[3] = true
  )";
  for (const char* wide : {
           R"(var y[2] : {bad, good}; observe y = [bad, good]
              plate n in 0..<2 { y[n] ~ NoisyOr(p / 9, w[n], x, on = bad) })",
           "var y : bool; y ~ NoisyOr(0, 0.1, x); observe y = true",
           "var y : 0..14; y := sum(x); observe y = 4",
           R"(var y[2], u : real; observe y = [1, 2]; observe u = 0.5
              plate n in 0..<2 { y[n] ~ Normal(w[n, 0] + a * u + b * sum(x), 1) })",
           R"(var y[2] : bool; observe y = [true, false]
              plate n in 0..<2 { y[n] ~ Bernoulli(sigmoid(a * sum((1 + (i + n) % 3) * x[i] for i in 0..<14))) })",
           R"(var z : 0..<14; var y : bool; z ~ Uniform(); y ~ Bernoulli(w[x[z], 0])
              observe y = true)",
           "energy a * (sum(x) - 3)^2 / 9",
           "require sum(x) <= 3",
       }) {
    CHECK(check_meaning(causes + wide) > 0);
  }
  CHECK(check_meaning(causes + "var k : 0..1; k ~ Uniform(); energy [a, b][k] * sum(w[0] * x)") ==
        0);
}

TEST_CASE("a term over many observed variables stays whole") {
  const Model model = compile_text(R"(param w[200] : real; var x[200], y : bool
    plate i in 0..<200 { x[i] ~ Uniform() }; y ~ Bernoulli(sigmoid(sum(w * x))))");
  std::vector<VarId> columns(200);
  for (VarId v = 0; v < 200; ++v) columns[v] = v;
  CHECK(problem_of(model, columns).factors.back().scope.size() == 201);
  CHECK_THROWS_AS(problem_of(model), NoAnswer);
}

TEST_CASE("what a space guarantees is not checked again") {
  for (const std::string& text : std::vector<std::string>{
           kMarkov,
           "param p[2] : probability; var a, b : bool; a ~ [1 - p[0], p[0]]; b ~ Bernoulli(p[a])",
           "param s : simplex(2); var a : 0..2; a ~ [s[0], 0, s[1]]"}) {
    const Problem problem = problem_of(compile_text(text));
    CHECK(count_of(problem, Op::parameter) > 0);
    for (const Op op : {Op::check, Op::minimum, Op::maximum, Op::divide})
      CHECK(count_of(problem, op) == 0);
  }
  CHECK(count_of(problem_of(compile_text(kMarkov)), Op::parameter) == 3);
}

TEST_CASE("arithmetic on a whole array stays one formula") {
  const Problem problem =
      problem_of(compile_text(R"(param a, b : real; const mu = a + b * (0..<100000)
    var y[100000] : real; plate n in 0..<100000 { y[n] ~ Normal(mu[n], 1) })"));
  CHECK(formula::Order(problem.factors[0].energy).nodes.size() < 30);
}

TEST_CASE("starts fill their arrays") {
  const Problem problem = problem_of(compile_text(R"(param a, b[2] : real = 3; param c : positive
    param d[2] : simplex({x, y}) = {y: 1}; param e[{u, v}, 1] : probability = {v: [0], u: [1]})"));
  std::vector<double> start = problem.start;
  CHECK(std::isnan(std::exchange(start[3], -1)));
  CHECK(start == std::vector<double>{3, 3, 3, -1, 0, 1, 0, 1, 1, 0});
  CHECK(problem.blocks[3].first == 4);
  CHECK(problem.blocks[3].count == 2);
  CHECK(problem.blocks[3].order == 2);
}

TEST_CASE("a prior is a density in the parameter's space") {
  const std::string text = R"(param r[2], k : positive; param p : probability
    plate i in 0..<2 { r[i] ~ Exponential(k) }; k ~ Normal(0, 1); p ~ Beta(2, 1))";
  const double half_normal = std::log(2 / std::sqrt(2 * std::acos(-1.0))) - 2;
  const double rates = 2 * std::log(2.0) - 2 * (1 + 3);
  const Problem problem = problem_of(compile_text(text));
  CHECK(problem.factors.empty());
  CHECK(agree({log_z_of(problem, problem.priors, std::vector{1.0, 3.0, 2.0, 0.25})},
              {rates + half_normal + std::log(0.5)}));

  // What is fixed still informs the parameters of its prior.
  const LoadOptions options{.constants = {{"r", "[1, 3]"}, {"p", "0"}}};
  const Problem rest = problem_of(compile_text(text, {.given = &options}));
  CHECK(agree({log_z_of(rest, rest.priors, std::vector{2.0})}, {rates + half_normal}));
}

TEST_CASE("an observed number without a distribution is given") {
  const Model model = compile_text(R"(param a : real; var u, v, y : real; var k, j : bool
    y ~ Normal(a * u + v + k + j, 1); observe u = 1; observe k = true)");
  const std::vector<VarId> columns{1, 2, 4};
  CHECK(problem_of(model, columns, {{4, 1}}).given == std::vector{true, true, false, false, true});
}

TEST_CASE("a query's event may depend on fitted parameters") {
  Model model = compile_text(R"(param c : real; const d = 2 * c; var x : 0..3; x ~ Uniform()
    query q = probability(x > d))");
  model.fitted = {1.2};
  Lowered lowered = lower(model, model.evidence, {.event = model.queries[0].event.get()}, {});
  lowered.graph.clamp(*lowered.event, 1);
  CHECK(agree({log_z_of(lowered.graph)}, {std::log(0.25)}));
}

TEST_CASE("only what no parameter could mend is a fault before the fit") {
  const Model model = compile_text(R"(param a, b : real; param w[3] : positive
    var x : bool; var k : 0..3; var s : simplex(3); var y : real
    k ~ Uniform(); x ~ Bernoulli(a + b); s ~ Dirichlet(w)
    y ~ Normal(log(a), if k < 3 then w[k] else b))");
  CHECK_NOTHROW(check_unfitted(model, model.evidence, {}));
}

TEST_CASE("a term without a value is explained at the given numbers") {
  const Model model = compile_text("param s : real; var y : real; y ~ Normal(0, s); observe y = 1");
  const auto explain = [&](double s) {
    explain_invalid(model, model.terms[0], model.evidence, {&s, 1}, {});
  };
  CHECK_NOTHROW(explain(1));
  CHECK(contains(message_of<InputError>([&] { explain(-2); }), "above 0, but this is -2"));
}

}  // namespace
}  // namespace sepset::test

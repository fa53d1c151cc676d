#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/lowering/totals.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::test;

namespace {

using Role = VariableBlock::Role;

// ln Z, the marginals of the declared variables and the event, and the energy of the best state.
std::vector<double> answers(const Lowered& lowered) {
  const VarRanges declared = declared_variables(lowered.graph);
  VarRanges targets = declared;
  if (lowered.event) targets.push_back({*lowered.event, 1});
  const std::vector<Task> tasks{
      {Task::Kind::marginals, targets}, {Task::Kind::log_z}, {Task::Kind::map, declared}};
  const std::vector<Solution> solutions = solve(lowered.graph, tasks, VeOptions{}, {});
  std::vector<double> all(solutions[0].probabilities.begin(), solutions[0].probabilities.end());
  all.insert(all.end(), {solutions[1].log_z, solutions[2].energy});
  return all;
}

std::size_t largest_table(const FactorGraph& graph) {
  std::size_t largest = 0;
  for (const FactorGroup& group : graph.groups)
    largest = std::max(largest, group.tables.numbers(0).size());
  return largest;
}

bool has_role(const FactorGraph& graph, Role role) {
  return std::any_of(graph.blocks.begin(), graph.blocks.end(),
                     [&](const VariableBlock& block) { return block.role == role; });
}

std::size_t stored_entries(const FactorGraph& graph) {
  std::size_t entries = 0;
  for (const FactorGroup& group : graph.groups) entries += group.tables.values->size();
  return entries;
}

// s is the number of n coins that are on.
std::string count_of(int n) {
  return "const n = " + std::to_string(n) + R"(
    var x[n] : bool
    var s : 0..n
    plate i in 0..<n { x[i] ~ Bernoulli((i + 1) / (n + 2)) }
    s := sum(x)
  )";
}

// P(s), by convolution.
std::vector<double> count_distribution(int n) {
  std::vector<double> p(n + 1);
  p[0] = 1;
  for (int i = 0; i < n; ++i) {
    const double on = (i + 1.0) / (n + 2);
    for (int s = n; s >= 0; --s) p[s] = p[s] * (1 - on) + (s > 0 ? p[s - 1] * on : 0);
  }
  return p;
}

Solution solve_one(const FactorGraph& graph, const Task& task, const Engine& engine) {
  return solve(graph, {&task, 1}, engine, {})[0];
}

const std::string kHead = R"(
  var x[14], a : bool
  var u[8] : -1..1
  var n : 0..14
  plate i in 0..<14 { x[i] ~ Bernoulli(0.1 + 0.05 * i) }
  plate i in 0..<8 { u[i] ~ normalize([1, 2 + i, 4]) }
  const s = [0.1 + 0.06 * i for i in 0..<14]
)";

}  // namespace

TEST_CASE("chains of helpers give the answers that one table gives") {
  for (const char* statement : {
           "n := sum(x)",
           "a := any(x)",
           "a := all(x)",
           ("a := x[0] or x[1] or x[2] or x[3] or x[4] or x[5] or x[6] or x[7] or x[8] or x[9] or "
            "x[10] or x[11] or x[12]"),
           "n := sum(x)\nobserve n = 2",
           "n := sum(x)\nobserve n = 13",
           "var m : -8..22\nm := sum(u) + sum(x[i] for i in 0..<6)\nobserve m = -5",
           "require sum(x) >= 3",
           "require sum(x) >= 12",
           "require 2.5 > sum(x)",
           "require sum(x) % 3 == 1",
           "require sum(u) <= 1",
           "require sum(i * x[i] for i in 0..<14) == 30",
           "require all(x[i] != x[i - 1] for i in 1..<14)",
           "require any(x[i] and x[i - 1] for i in 1..<14)",
           "factor 2 + max(u) * min(u) + a",
           "factor 2 + product(u)",
           "require sum(x[i] for i in 0..<7) > sum(x[i] for i in 7..<14)",
           "a := any(sum(x[i + k] for k in 0..<7) >= 4 for i in [0, 7])",
           "a ~ Bernoulli(sigmoid(sum(x) - 5))",
           "n ~ truncated(Poisson(1 + sum(x)))",
           "n ~ truncated(Poisson(1 + sum(x)))\nobserve n = 3",
           "factor if sum(x) > 0 then 1 / sum(x) else 3",
           "factor sqrt(sum(x) - x[3])",
           "factor if sum(x) > 0 then sum(x[i] * (i % 3) for i in 0..<14) / sum(x) else 1",
           "energy if x[0] then log(sum(x)) else 0",
           "n := sum(x) - x[0] - x[1]",
           "var m : 0..7\nm := sum(x[i] * (1 - x[i + 1]) for i in 0..<13)",
           "n ~ Binomial(sum(x) - x[0], 0.5)",
           "n ~ Binomial(sum(x) - x[0], 0.5)\nobserve n = 3",
           "a ~ NoisyOr(0.01, s, x)",
           "a ~ NoisyOr(0.01, s, x)\nobserve a = true\nobserve x[2] = true",
           "a ~ if u[0] == 0 then Uniform() else NoisyOr(0, 0.3, x)\nobserve a = false",
           "a := if n < 14 then x[n] else false",
           "factor 3 + u[n % 8]",
           "plate k in 0..1 { require sum(x[i + k] for i in 0..<13) % 2 == k }",
           "query q = probability(sum(x) > 6 or a)",
       }) {
    INFO(statement);
    const Model model = compile_text(kHead + statement);
    const Term* event = model.queries.empty() ? nullptr : model.queries[0].event.get();
    const Lowered chained = lower(model, model.evidence, {event, false}, {});
    const Lowered plain = lower(model, model.evidence, {event, true}, {});
    CHECK(agree(answers(chained), answers(plain)));
    CHECK(has_role(chained.graph, Role::noisy_helper) == contains(statement, "NoisyOr"));
    CHECK_FALSE(has_role(plain.graph, Role::noisy_helper));
    CHECK(largest_table(chained.graph) <= 4096);
  }
}

TEST_CASE("a noisy OR that is observed off ties no causes together") {
  const Model model = compile_text(R"(
    var d[6], f[4] : bool
    plate i in 0..<6 { d[i] ~ Bernoulli(0.3) }
    plate k in 0..<4 { f[k] ~ NoisyOr(0.1 * k, [1, 0.2 * k, 0.5], [d[k], d[k + 1], d[k + 2]]) }
    plate k in 0..<3 { observe f[k] = k == 1 })");
  const Lowered lowered = lower(model, model.evidence, {}, {});
  CHECK(agree(energies(lowered.graph),
              energies(lower(model, model.evidence, {.wide_tables = true}, {}).graph)));
  std::size_t ties = 0;
  for (const FactorGroup& group : lowered.graph.groups) ties += group.arity() > 1 ? group.count : 0;
  CHECK(ties == 2);
}

TEST_CASE("a small term stays one table") {
  const Lowered lowered = lower_text("var x[6], a : bool\na ~ NoisyOr(0.1, 0.5, x)");
  CHECK(lowered.graph.variable_count() == 7);
  CHECK(lowered.graph.groups.size() == 1);
}

TEST_CASE("a count that is only compared, or only taken modulo, stays small however long it is") {
  for (const char* condition : {"sum(x) >= 3", "sum(x) % 2 == 0", "any(x)"}) {
    const Lowered lowered = lower_text(std::string("var x[2000] : bool\nrequire ") + condition);
    CHECK(largest_table(lowered.graph) <= 1024);
    CHECK(lowered.graph.variable_count() < 3000);
  }
}

TEST_CASE("a sum that is cut off at a constant keeps its comparisons") {
  std::mt19937 random(7);
  const auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()];
  };
  for (int round = 0; round < 200; ++round) {
    const auto half = [&](int from) {
      std::string sum = "0";
      for (int i = from; i < from + 4; ++i) {
        sum += " + " + pick({"1", "1", "2", "-1", "-3", "0.5"}) + " * " +
               pick({"", "", "abs", "exp", "-"}) + "(u[" + std::to_string(i) + "])";
      }
      return "(" + sum + ")";
    };
    const std::string text = "var u[8] : -1..1\nfactor 1 + (" + half(0) + " + " + half(4) +
                             pick({" < ", " <= ", " == ", " != ", " > "}) +
                             pick({"-30", "-6", "-2.5", "0", "1", "4", "6.5", "30"}) + ")";
    INFO(text);
    CHECK(agree(answers(lower_text(text)), answers(lower_text(text, {.wide_tables = true}))));
  }
}

TEST_CASE("the links of a count share a few tables") {
  constexpr int kCoins = 200;
  const Lowered lowered = lower_text(count_of(kCoins));
  CHECK(stored_entries(lowered.graph) < 40 * kCoins);
  for (const Engine& engine : {Engine(JtOptions{}), Engine(BpOptions{})}) {
    const Solution s = solve_one(lowered.graph, {Task::Kind::marginals, {{kCoins, 1}}}, engine);
    CHECK(agree({s.probabilities.begin(), s.probabilities.end()}, count_distribution(kCoins)));
  }
  const Task likeliest{Task::Kind::map, declared_variables(lowered.graph)};
  double energy = 0;
  for (int i = 0; i < kCoins; ++i)
    energy -= std::log(std::max(i + 1.0, kCoins + 1.0 - i) / (kCoins + 2));
  CHECK(solve_one(lowered.graph, likeliest, JtOptions{}).energy == Approx(energy));
}

TEST_CASE("an observed count stays small at either end of its range") {
  constexpr int kCoins = 200;
  for (const int seen : {0, 3, kCoins - 2}) {
    const Lowered lowered = lower_text(count_of(kCoins) + "observe s = " + std::to_string(seen));
    CHECK(largest_table(lowered.graph) <= 1024);
    CHECK(solve_one(lowered.graph, {Task::Kind::log_z}, JtOptions{}).log_z ==
          Approx(std::log(count_distribution(kCoins)[seen])));
  }
}

TEST_CASE("an observed count is still checked against its domain") {
  const auto lower_it = [] {
    lower_text("var x[20] : bool\nvar s : 0..19\ns := sum(x)\nobserve s = 1");
  };
  CHECK(contains(message_of<InputError>(lower_it), "20 is not a state of 's'"));
}

TEST_CASE("a chain that is too large is refused with a way out") {
  const Model model = compile_text(count_of(4000));
  const std::string refusal =
      message_of<NoAnswer>([&] { lower(model, model.evidence, {}, {.memory_bytes = 1 << 16}); });
  CHECK(contains(refusal, "compared with a constant"));
  CHECK(contains(refusal, "needs more than"));
  const auto outgrow = [] {
    lower_text("var x[80] : bool\nfactor sum(floor(1.5^i) * x[i] for i in 0..<80)");
  };
  CHECK(contains(message_of<NoAnswer>(outgrow), "too many for a chain"));
}

TEST_CASE("filling a chain's tables can be interrupted") {
  std::atomic<bool> interrupted = false;
  const Context context{.interrupted = &interrupted};
  semantics::Links links({2, 2}, {}, context);
  const std::vector<semantics::WholeTable> addends{{{{0, 2}}, {0, 1}}, {{{1, 2}}, {0, 1}}};
  interrupted = true;
  CHECK_THROWS_AS(link_total(addends, {}, semantics::TotalShape::chain, links), NoAnswer);
}

TEST_CASE("the links of a total give its value, in either shape and under any cut") {
  using namespace semantics;
  std::mt19937 random(11);
  const Context context;
  for (int round = 0; round < 60; ++round) {
    std::vector<State> sizes;
    std::vector<WholeTable> addends;
    const Whole most = std::array{2, 9, 400}[round % 3];
    for (std::uint32_t slot = 0; slot < 9; ++slot) {
      sizes.push_back(static_cast<State>(2 + random() % 4));
      WholeTable& addend = addends.emplace_back(WholeTable{{{slot, sizes[slot]}}});
      if (slot > 0 && random() % 3 == 0) addend.axes.push_back({0, sizes[0]});
      addend.values.resize(static_cast<std::size_t>(Space{.axes = addend.axes}.entries()));
      for (Whole& value : addend.values) value = static_cast<Whole>(random()) % most;
    }
    const Joining joining = std::array<Joining, 5>{
        {{}, {}, {.largest = true}, {.cap = 3 * most}, {.modulus = most + 5}}}[round % 5];
    Links links(sizes, {}, context);
    const WholeTable total =
        link_total(addends, joining, round % 2 == 0 ? TotalShape::chain : TotalShape::tree, links);
    for (int trial = 0; trial < 5; ++trial) {
      std::vector<State> x;
      x.reserve(links.sizes().size());
      for (const State size : sizes) x.push_back(static_cast<State>(random() % size));
      const auto entry_of = [&](std::span<const Space::Axis> axes) {
        std::size_t entry = 0;
        for (const Space::Axis& axis : axes) entry = entry * axis.size + x[axis.slot];
        return entry;
      };
      Whole wanted = 0;
      for (const WholeTable& addend : addends)
        wanted = joining(wanted, addend.values[entry_of(addend.axes)]);
      for (const Link& link : links.all()) {
        const std::size_t row = entry_of(link.parents) * link.own.size;
        for (State state = 0; state < link.own.size; ++state) {
          if (link.tables.energy(0, row + state) == 0) x.push_back(state);
        }
        REQUIRE(x.size() == link.own.slot + 1);
      }
      CHECK(total.values[x.back()] == wanted);
    }
  }
}

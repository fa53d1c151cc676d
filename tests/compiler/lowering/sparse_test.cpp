#include <fmt/core.h>

#include <map>
#include <random>

#include "compiler/diagnostics/diagnostic.hpp"
#include "runtime/graph/sparse_tables.hpp"
#include "runtime/graph/sparsity.hpp"
#include "tests/compiler/lowering/models.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::test;

namespace {

std::string chain_of(int states, int steps, const std::string& move, const std::string& rest = "") {
  return fmt::format(R"(
    const S = {}
    const T = {}
    const W = 12
    var z[T] : 0..<S
    const u = [t % 3 - 1 for t in 0..<T]
    const p = [1 / (t + 2) for t in 0..<T]
    const step = [0.2, 0.5, 0.3]
    const wall = [(k * k) % 11 == 3 for k in 0..<S]
    fn go(x, d) = if x + d < 0 or x + d >= S then x else if wall[x + d] then x else x + d
    {}
    plate t in 1..<T {{ {} }}
  )",
                     states, steps, rest, move);
}

// Each factor's energies, by its variables. Factors over the same ones are added.
std::map<std::vector<VarId>, std::vector<double>> tables_by_scope(const FactorGraph& graph) {
  std::map<std::vector<VarId>, std::vector<double>> all{{{}, {graph.constant_energy}}};
  for (const FactorGroup& group : graph.groups) {
    const Tables tables = expanded(group.tables);
    for_each_scope(group.scope, group.count, [&](std::size_t i, std::span<const VarId> scope) {
      std::vector<double>& sum = all[{scope.begin(), scope.end()}];
      sum.resize(tables.size);
      for (std::size_t entry = 0; entry < sum.size(); ++entry)
        sum[entry] += tables.energy(i, entry);
    });
  }
  return all;
}

struct Outcome {
  std::optional<FactorGraph> graph;
  std::string error;
};

Outcome outcome_of(const Model& model, bool dense) {
  try {
    return {lower(model, model.evidence, {.wide_tables = dense}, {}).graph};
  } catch (const InputError& error) {
    return {std::nullopt, error.what()};
  }
}

// Returns the outcome of ordinary lowering.
Outcome compare_with_dense(const std::string& text) {
  INFO(text);
  const Model model = compile_text(text);
  Outcome sparse = outcome_of(model, false);
  const Outcome dense = outcome_of(model, true);
  REQUIRE(sparse.error == dense.error);
  if (!dense.graph) return sparse;
  REQUIRE_FALSE(has_sparse_tables(*dense.graph));
  const auto got = tables_by_scope(*sparse.graph);
  const auto wanted = tables_by_scope(*dense.graph);
  REQUIRE(got.size() == wanted.size());
  for (const auto& [scope, table] : wanted) REQUIRE(agree(got.at(scope), table));
  return sparse;
}

// A chain's move, and what it needs declared.
const std::vector<std::pair<std::string, std::string>> kSparseMoves = {
    {"factor if (z[t] - z[t - 1]) % S < 3 then step[(z[t] - z[t - 1]) % S] else 0", ""},
    {"require abs(z[t] - z[t - 1]) <= 2", ""},
    {"require z[t - 1] == (z[t] * 37) % S", ""},
    {"energy if abs(z[t] - z[t - 1]) > 3 then inf else (z[t] - z[t - 1])^2 / 3", ""},
    {"energy 0.7 * min(abs(z[t] - z[t - 1]) / 3, 1.1)", ""},
    {"energy -p[t] * (z[t] == z[t - 1])", ""},
    {"factor if z[t] == z[t - 1] then 1 - p[t] else p[t] / (S - 1)", ""},
    {"factor (abs(z[t] - z[t - 1]) <= 2) * exp(-400 * (z[t] - z[t - 1])^2)", ""},
    {"factor max(0, 2.5 - abs(z[t] - z[t - 1] - u[t]))", ""},
    {"require abs(z[t] - z[t - 1] - 7 * t) <= 1", ""},
    {"z[t] ~ Uniform(z[t - 1] - 2.5, z[t - 1] + 1.5 + p[t])", ""},
    {"z[t] := go(z[t - 1], 1)", ""},
    {"z[t] := (z[t - 1] + m[t]) % S", "var m[T] : -1..1"},
    {"z[t] := (z[t - 1] + m[t]) % S", "var m[T] : -1..1\nobserve m = u"},
    {"z[t] := min(S - 1, max(0, z[t - 1] + a - b))", "var a, b : 0..1"},
    {"factor sum(0.25 * (z[t] == go(z[t - 1], d)) for d in [1, -1, W, -W])", ""},
    {"require abs(floor(z[t] / W) - floor(z[t - 1] / W)) + abs(z[t] % W - z[t - 1] % W) <= 1", ""},
    {"z[t] ~ [if k == z[t - 1] then 0.4 else if k == (z[t - 1] + 1) % S then 0.6 else 0"
     " for k in 0..<S]",
     ""},
    {"z[t] ~ normalize([if abs(k - z[t - 1]) <= 3 then exp(-(k - z[t - 1])^2 / 2) else 0"
     " for k in 0..<S])",
     ""},
    {"z[t] ~ [p[t] / S + (1 - p[t]) * (k == z[t - 1]) for k in 0..<S]", ""},
    {"z[t] ~ softmax([if abs(k - z[t - 1] - u[t]) <= 2 then k / S else -inf for k in 0..<S])", ""},
};

class RandomFormula {
 public:
  explicit RandomFormula(unsigned seed) : random_(seed) {}

  std::string statement() {
    const std::string near = band();
    const std::string value = number(3);
    switch (below(6)) {
      case 0:
        return fmt::format("factor if {} then abs({}) else 0", near, value);
      case 1:
        return fmt::format("factor ({}) * abs({})", near, value);
      case 2:
        return fmt::format("energy if {} then {} else inf", near, value);
      case 3:
        return fmt::format("energy min(abs({}), {})", gap(), pick({"2", "2.7", "3 + p[t]"}));
      case 4:
        return fmt::format("require ({}) {} ({})", near, pick({"or", "or", "=="}), band());
      default:
        return fmt::format("require ({}) or {} > {}", near, value, pick({"100", "1e4", "1e9"}));
    }
  }

 private:
  unsigned below(std::size_t count) { return random_() % count; }
  std::string pick(const std::vector<std::string>& options) {
    return options[below(options.size())];
  }
  std::string gap() {
    return pick({"z[t] - z[t - 1]", "z[t - 1] - z[t] + u[t]", "(z[t] - z[t - 1]) % S",
                 "z[t] - 2 * z[t - 1]", "z[t] + z[t - 1] - S", "z[t] - go(z[t - 1], W)",
                 "(0.1 * z[t] - 0.1 * z[t - 1]) * 10", "(z[t] - z[t - 1] + 3) % 50",
                 "z[t] - sqrt(S * z[t - 1])", "floor((z[t] - z[t - 1]) / 2)"});
  }
  std::string band() {
    const std::string d = gap();
    return pick({"abs(" + d + ") <= 2", d + " == 1", "(" + d + ")^2 < 5", "(" + d + ")^4 <= 1",
                 "exp(-abs(" + d + ")) > 0.2", "not (" + d + " != 0)",
                 "0.1 * abs(" + d + ") <= 0.3", "1 / (1 + abs(" + d + ")) >= 0.5"});
  }
  std::string number(int depth) {
    if (depth == 0)
      return pick({"(" + gap() + ")", "z[t]", "z[t - 1]", "p[t]", "0.3", "2", "u[t]"});
    const std::string a = number(depth - 1);
    if (below(2) == 0) {
      return fmt::format("{}({})",
                         pick({"abs", "tanh", "floor", "round", "sin", "sigmoid", "-", "erf",
                               "sqrt", "log", "exp"}),
                         a);
    }
    const std::string b = number(static_cast<int>(below(depth)));
    if (below(4) == 0) return fmt::format("{}({}, {})", pick({"min", "max"}), a, b);
    return fmt::format("({} {} {})", a, pick({"+", "-", "*", "*", "/", "%"}), b);
  }

  std::mt19937 random_;
};

}  // namespace

TEST_CASE("banded moves become sparse tables that have the numbers of the dense ones") {
  for (const auto& [move, rest] : kSparseMoves) {
    INFO(move);
    const int steps =
        move.find("p[t]") != std::string::npos || move.find("7 * t") != std::string::npos ? 11 : 3;
    const Outcome sparse = compare_with_dense(chain_of(130, steps, move, rest));
    REQUIRE(sparse.graph);
    CHECK(has_sparse_tables(*sparse.graph));
    compare_with_dense(chain_of(130, 5, move, rest + "\nobserve z[2] = 41"));
  }
}

TEST_CASE("a band is found without visiting its table") {
  // These tables are past the limit on entries, and none has ten numbers a state.
  constexpr int kStates = 17000;
  for (const auto& [move, rest] : kSparseMoves) {
    INFO(move);
    if (move.find("([if") != std::string::npos || move.find("[p[t]") != std::string::npos)
      continue;  // slow to write out
    const FactorGraph graph = lower_text(chain_of(kStates, 2, move, rest)).graph;
    REQUIRE(graph.groups.size() == 1);
    REQUIRE(graph.groups[0].tables.sparsity);
    CHECK(graph.groups[0].tables.sparsity->listed() < 10 * kStates);
  }
}

TEST_CASE("instances with one control share their table") {
  const FactorGraph graph =
      lower_text(chain_of(200, 100, "require abs(z[t] - z[t - 1] - u[t]) <= 1")).graph;
  REQUIRE(graph.groups.size() == 3);
  for (const FactorGroup& group : graph.groups)
    CHECK(group.tables.layout == Tables::Layout::shared);
}

TEST_CASE("a matrix of data is sparse by its values") {
  const std::string matrix =
      "const A = [[if k == (j * j) % S then 0.7 else if k == (j * j + 9) % S then 0.3 else 0"
      " for k in 0..<S] for j in 0..<S]";
  for (const char* move : {"factor A[z[t - 1], z[t]]", "z[t] ~ A[z[t - 1]]"})
    CHECK(has_sparse_tables(*compare_with_dense(chain_of(130, 3, move, matrix)).graph));
}

TEST_CASE("small tables, a grid's edges and a background above the least weight stay dense") {
  for (const std::string& text : {
           chain_of(40, 100, "require abs(z[t] - z[t - 1]) <= 1"),
           chain_of(130, 3, "require z[t] != z[t - 1]"),
           std::string("const G = grid(8, 8)\nvar x[G] : 0..255\n"
                       "plate (p, q) in edges(G) { energy min(abs(x[p] - x[q]), 2) }"),
       }) {
    CHECK_FALSE(has_sparse_tables(lower_text(text).graph));
  }
}

TEST_CASE("a sparse table's errors are those of the dense one") {
  for (const char* move : {
           "factor if abs(z[t] - z[t - 1]) <= 1 then 100 - z[t] else 0",
           "factor if z[t] == z[t - 1] then 1 else if z[t] - z[t - 1] == 120 then -1 else 0",
           "factor if z[t] == z[t - 1] then 1 else -1",
           "factor if z[t] == z[t - 1] then 0.115 - 1 / t else 0",
           "factor if z[t] == z[t - 1] then p[t] - 0.115 else 0",
           "factor (z[t] == z[t - 1]) * sqrt(127 + z[t] - z[t - 1])",
           "factor (z[t] == z[t - 1]) / (z[t] + z[t - 1] - 250)^2",
           "factor if z[t] >= z[t - 1] and z[t] < z[t - 1] + 4 then step[z[t] - z[t - 1]] else 0",
           "energy if z[t] == z[t - 1] then log(z[t]) else inf",
           "z[t] := z[t - 1] + 1",
           "z[t] ~ Uniform(z[t - 1] + 0.5, z[t - 1] + 2.5)",
           "z[t] ~ [if abs(k - z[t - 1]) <= 1 then 1 / 3 else 0 for k in 0..<S]",
           "z[t] ~ normalize([k == z[t - 1] + 1 for k in 0..<S])",
           "z[t] ~ normalize([if k == z[t - 1] then 90 - k else 0 for k in 0..<S])",
       }) {
    INFO(move);
    CHECK_FALSE(compare_with_dense(chain_of(130, 11, move)).error.empty());
  }
}

TEST_CASE("a long list is its items, however they were folded") {
  for (const char* item : {"k * z[0] + 1", "if wall[k] then 0 else (z[0] + k) % 7",
                           "exp(-40 * abs(k - z[0]))", "abs(k - z[0]) <= 2"}) {
    INFO(item);
    const std::string head = "var z[2] : 0..<40\nconst wall = [k % 7 == 3 for k in 0..<40]\n";
    const std::string list = fmt::format("z[1] ~ normalize([{} for k in 0..<40])", item);
    const std::string spelled = fmt::format(
        "fn item(k) = {}\nfactor 0 * z[0] + item(z[1]) / sum(item(k) for k in 0..<40)", item);
    CHECK(
        agree(energies(lower_text(head + list).graph), energies(lower_text(head + spelled).graph)));
  }
}

TEST_CASE("a list's sum that varies with the instance has all its items") {
  const auto tables = [](const std::string& move) {
    return tables_by_scope(lower_text(chain_of(130, 4, move)).graph);
  };
  const auto list = tables("z[t] ~ normalize([p[t] + (abs(k - z[t - 1]) <= 1) for k in 0..<S])");
  const auto spelled = tables(
      "factor (p[t] + (abs(z[t - 1] - z[t]) <= 1)) / (S * p[t] + 3 - (z[t - 1] % (S - 1) == 0))");
  for (const auto& [scope, table] : spelled) CHECK(agree(list.at(scope), table));
}

TEST_CASE("random formulas have the same numbers or errors, sparse or dense") {
  int sparse = 0;
  int wrong = 0;
  constexpr unsigned kSeeds = 120;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const Outcome outcome = compare_with_dense(chain_of(
        128 + static_cast<int>(seed % 5), seed % 8 == 0 ? 11 : 3, RandomFormula(seed).statement()));
    sparse += outcome.graph && has_sparse_tables(*outcome.graph) ? 1 : 0;
    wrong += outcome.graph ? 0 : 1;
  }
  CHECK(sparse > int{kSeeds} / 3);
  CHECK(wrong > 0);
}

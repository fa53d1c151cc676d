// Holds the prices of the exact engines to the clock, on one thread, and shows how much slower
// `auto` is than the fastest of them. Times are CPU milliseconds of inference, the least of two
// runs. Fails if an engine's answer differs from that of `auto`.

#include "runtime/dispatch/prices.hpp"

#include <fmt/core.h>

#include <ctime>

#include "compiler/grounding/compile.hpp"
#include "compiler/lowering/lower.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/dispatch/solve.hpp"
#include "runtime/engines/exact/exact.hpp"

namespace sepset {
namespace {

using Kind = Task::Kind;

const Context kOneThread{.threads = 1};

std::string grid(int rows, int cols, int labels, std::string_view coupling) {
  return fmt::format(
      "const G = grid({0}, {1})\nvar x[G] : 0..<{2}\n"
      "plate p in G {{ energy 2 * noise((p.row * {1} + p.col) * {2} + x[p]) }}\n"
      "plate (p, q) in edges(G) {{ energy {3} * (x[p] != x[q]) }}",
      rows, cols, labels, coupling);
}

std::string tree(int size, int labels, std::string_view parent, std::string_view energy) {
  return fmt::format(
      "var x[{0}] : 0..<{1}\nplate i in 0..<{0} {{ energy 2 * noise({1} * i + x[i]) }}\n"
      "fn cost(a, b) = {3}\nplate i in 1..<{0} {{ energy cost(x[i], x[{2}]) }}",
      size, labels, parent, energy);
}

std::string queens(int size) {
  return fmt::format(
      "var x[{0}] : 0..<{0}\n"
      "plate i in 0..<{0}, j in 0..<i {{ require x[i] != x[j] and abs(x[i] - x[j]) != i - j }}",
      size);
}

std::string clauses(int variables, int count) {
  return fmt::format(
      "var x[{0}] : 0..1\nplate c in 0..<{1} {{\nrequire any(x[floor(noise(6 * c + k) * {0})] == "
      "(noise(6 * c + 3 + k) < 0.5) for k in 0..2)\n}}",
      variables, count);
}

struct Timed {
  Solution solution;
  double ms = kInfinity;
};

Timed time_engine(const FactorGraph& graph, const Task& task, const Engine& engine) {
  Timed timed;
  for (int run = 0; run < 2; ++run) {
    const std::clock_t start = std::clock();
    timed.solution = std::move(solve(graph, {&task, 1}, engine, kOneThread).front());
    timed.ms = std::min(timed.ms, 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return timed;
}

// No value for a search.
std::optional<double> price_of(const FactorGraph& graph, const Task& task, std::string_view name) {
  if (name == GraphCutOptions::kName) return price_of_cut(graph);
  if (name == BpOptions::kName) return price_of_two_passes(graph, task.kind);
  if (name != JtOptions::kName) return std::nullopt;
  return price_of_elimination(graph, task.kind, price_exact(graph, {&task, 1}, kOneThread));
}

double number_of(const Solution& solution, Kind kind) {
  if (kind == Kind::marginals) return solution.probabilities.front();
  return kind == Kind::map ? solution.energy : solution.log_z;
}

bool print_row(std::string_view title, const std::string& text, Kind kind, std::string_view rival) {
  const auto source = std::make_shared<const Source>(
      Source{"bench.sep", "fn noise(i) = sqrt(i + 2) * 9973 % 1\n" + text});
  Warnings warnings;
  const Model model = compile_model(parse_file(source), {}, kOneThread, warnings);
  const FactorGraph graph = lower(model, model.evidence, {}, kOneThread).graph;
  const Task task{kind, {{0, graph.variable_count()}}};
  const Timed chosen = time_engine(graph, task, AutoOptions{});
  bool agree = chosen.solution.summary.exact;
  double fastest = kInfinity;
  fmt::print("| {} ", title);
  for (const std::string_view name : {JtOptions::kName, rival}) {
    const Timed timed = time_engine(graph, task, find_engine(name)->defaults);
    const std::optional<double> price = price_of(graph, task, name);
    if (name == rival) fmt::print("| `{}` ", name);
    fmt::print("| {} | {:.1f} ", price ? fmt::format("{:.1f}", *price / 1e6) : "", timed.ms);
    fastest = std::min(fastest, timed.ms);
    const double number = number_of(timed.solution, kind);
    agree = agree &&
            std::abs(number - number_of(chosen.solution, kind)) <= 1e-9 * (1 + std::abs(number));
  }
  fmt::print("| `{}` | {:.1f} | {:.1f} |\n", chosen.solution.summary.engine, chosen.ms,
             chosen.ms / fastest);
  std::fflush(stdout);
  return agree;
}

}  // namespace
}  // namespace sepset

int main() {
  using namespace sepset;
  using enum Task::Kind;
  struct Row {
    std::string_view title;
    std::string text;
    Task::Kind kind;
    std::string_view rival;
  };
  constexpr std::string_view kHeap = "floor((i - 1) / 2)";
  constexpr std::string_view kGlass = "(4 * noise(350 * (p.row + q.row) + p.col + q.col) - 2)";
  const std::vector<Row> rows{
      {"binary grid 8 × 8, map", grid(8, 8, 2, "0.6"), map, "graph_cut"},
      {"binary grid 20 × 20, map", grid(20, 20, 2, "0.6"), map, "graph_cut"},
      {"binary strip 4 × 50,000, map", grid(4, 50'000, 2, "0.6"), map, "graph_cut"},
      {"the same, very stiff", grid(4, 50'000, 2, "300"), map, "graph_cut"},
      {"stiff chain of 300,000, map", tree(300'000, 2, "i - 1", "300 * (a != b)"), map, "bp"},
      {"tree of 100,000, 3 states, marginals", tree(100'000, 3, kHeap, "noise(3 * a + b)"),
       marginals, "bp"},
      {"tree of 2,000, 200 states, marginals", tree(2000, 200, kHeap, "noise(200 * a + b)"),
       marginals, "bp"},
      {"the same, map", tree(2000, 200, kHeap, "noise(200 * a + b)"), map, "bp"},
      {"tree of 500, 1,000 states, linear, marginals", tree(500, 1000, kHeap, "abs(a - b) / 2"),
       marginals, "bp"},
      {"the same, quadratic, map", tree(500, 1000, kHeap, "(a - b)^2 / 50"), map, "bp"},
      {"Potts grid 14 × 14, map", grid(14, 14, 3, "0.6"), map, "search"},
      {"spin glass 21 × 21, map", grid(21, 21, 2, kGlass), map, "search"},
      {"9 queens, map", queens(9), map, "search"},
      {"9 queens, log Z", queens(9), log_z, "conditioning"},
      {"160 clauses on 41 variables, log Z", clauses(41, 160), log_z, "conditioning"}};
  fmt::print(
      "| Model | `jt`: price | ms | Rival | Price | ms | `auto` takes | ms | Over the faster |\n"
      "|---|--:|--:|---|--:|--:|---|--:|--:|\n");
  for (const Row& row : rows) {
    if (print_row(row.title, row.text, row.kind, row.rival)) continue;
    fmt::print(stderr, "{}: the answers differ, or auto's is not exact\n", row.title);
    return 1;
  }
}

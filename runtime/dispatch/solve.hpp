#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/graph/factor_graph.hpp"
#include "runtime/graph/gaussian_pairs.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"
#include "runtime/task.hpp"

namespace sepset {

// One solution per task, from the engine and the kernels that suit the graph. Throws NoAnswer.
// Even `auto` may find several tasks too large together: ask again for each alone.
std::vector<Solution> solve(const FactorGraph& graph, std::span<const Task> tasks,
                            const Engine& engine, const Context& context);

// The same for a graph with more terms, by `mean_field`, which is also what `auto` takes.
std::vector<Solution> solve(const FactorGraph& graph, std::span<const GaussianPairs> pairs,
                            std::span<const Task> tasks, const Engine& engine,
                            const Context& context);

// What `auto` will run for a task, and why.
struct PlanSummary {
  enum class Reason : std::uint8_t {
    elimination_fits,
    search_fits,       // branch and bound, which may give up
    rival_is_cheaper,  // a cut, or belief propagation on a forest: exact too
    some_parts_fit,    // the others are approximated
    only_draws_fit,    // an expression is too wide, and is estimated from exact draws
    too_large,
  };

  Reason reason = Reason::elimination_fits;
  ExactCost cost;           // of eliminating the whole graph
  std::string_view engine;  // that the answer will be named after, if its first try succeeds
  // Where the connected parts are answered apart: how many the answer needs, and how many are sure
  // to be exact.
  std::size_t parts = 0;
  std::size_t exact_parts = 0;
  std::vector<std::string> structure;  // what is recognized in that engine's graph, for people
  std::string refusal;                 // why the task will get no answer, if so
};

PlanSummary describe(std::span<const GaussianPairs> pairs);

}  // namespace sepset

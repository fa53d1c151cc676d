#pragma once

#include <cmath>

#include "runtime/elimination/ordering/buckets.hpp"
#include "runtime/graph/factor_graph.hpp"

namespace sepset::exact {

// ln weight(x) = constant + the sum of the tables. Every variable is free and has two states or
// more. A table has its last variable fastest, and its largest entry is 0.
struct LogModel {
  Hypergraph shape;
  Buffer<std::size_t> starts = Buffer<std::size_t>(1, 0);  // per table, and one more
  Buffer<double> logs;
  std::vector<bool> conditional;  // per table: it came from one, of its last variable
  double constant = 0;
  bool has_zeros = false;

  [[nodiscard]] std::span<const double> table(Index f) const {
    return {logs.data() + starts[f], logs.data() + starts[f + 1]};
  }
  [[nodiscard]] double log_weight(std::span<const State> x) const;
  // The same weights, for the engines that take any graph. It has no conditionals.
  [[nodiscard]] FactorGraph to_graph() const;
  // Weight 1 wherever this model's is positive.
  [[nodiscard]] LogModel support() const;
  // Drops the tables of each variable, not `kept`, whose sum over it is the same whatever the
  // others' states, as that of a circuit's unread gate. Z and the joint of the others stay as they
  // are.
  void drop_constant_sums(std::span<const Index> kept);
};

// The probabilities that are wanted of a LogModel, as a row of cells.
struct Cells {
  Cells() = default;
  Cells(const LogModel& model, std::vector<Index> of, bool together);

  std::vector<Index> variables;
  bool joint = false;  // one table, the last variable fastest; else the marginals back to back
  std::vector<std::size_t> places;  // per variable: its stride, or where its marginal starts
  std::size_t size = 0;

  // Adds `weight` to each cell that a state falls in.
  template <class StateOf>
  void tally(StateOf state_of, double weight, double* cells) const {
    std::size_t cell = 0;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (joint) {
        cell += places[i] * state_of(variables[i]);
      } else {
        cells[places[i] + state_of(variables[i])] += weight;
      }
    }
    if (joint) cells[cell] += weight;
  }
};

// ln(e^a + e^b)
inline double log_sum(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == -kInfinity ? high : high + std::log1p(std::exp(low - high));
}

// Z, and the probability of each cell.
struct Sums {
  double log_z = -kInfinity;
  Buffer<double> cells;

  // Adds another set of states.
  void add(double other_log_z, std::span<const double> other_cells);
};

// What an engine past the exact limit spends at an effort of 1, in about nanoseconds of one core.
inline constexpr double kUsualWork = 8e9;

}  // namespace sepset::exact

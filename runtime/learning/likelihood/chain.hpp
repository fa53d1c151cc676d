#pragma once

#include <vector>

#include "runtime/graph/columns.hpp"
#include "runtime/learning/likelihood/plan.hpp"
#include "runtime/learning/likelihood/summation.hpp"

namespace sepset::learning {

// A Markov chain on the hidden variables of the problem's one case, or on all that is not given. It
// keeps its state when the parameters change, and counts the entries that it visits. A normalizer's
// draws come half from one state and then half from another: the data's, and a random one.
class Chain {
 public:
  // Adds its forms to the plan.
  Chain(const Problem& problem, bool of_normalizer, Plan& plan, const Context& context);

  [[nodiscard]] std::size_t factors() const { return factors_; }
  [[nodiscard]] std::size_t variables() const { return graph_.variable_count(); }
  // Makes `draws` more draws, after a quarter as many to settle, and keeps their mean counts. Each
  // of `singles` draws is also handed to `visit`, whose add() then sees that draw alone. Returns
  // false if a table has no value.
  bool run(std::span<const double> values, std::size_t draws, std::size_t singles,
           FunctionRef<void()> visit, const Context& context);
  // Adds the sums for `weight` times the counts. Returns -weight times the energy of those counts.
  // For Want::reach, all the entries of a table count alike.
  double add(std::span<const double> values, double weight, const Summation& summation,
             std::span<double> sums, const Context& context);
  // The sum, over the factors, of the variance within a table of its change between two points.
  double change(std::span<const double> from, std::span<const double> to, const Context& context);

 private:
  struct Part {
    Index form;
    Buffer<Index> rows;  // per factor; empty if there is one table
    std::size_t tables = 1;
    Buffer<double> features;
    std::size_t offset = 0;
  };

  void add_part(const Problem& problem, const Factors& factors, const Selection& kept,
                std::span<const double> values, Plan& plan, const Context& context);
  void place_variables(const Problem& problem, std::span<const double> values);
  bool fill(std::span<const double> values, const Context& context);
  void count(std::span<const State> states, Buffer<double>& counts) const;

  const Plan& plan_;
  std::vector<Part> parts_;
  FactorGraph graph_;  // a group per part
  std::vector<std::vector<State>> states_;
  std::size_t factors_ = 0;
  std::size_t entries_ = 0;
  TableRoom room_;
  std::vector<double> filled_for_;
  Buffer<double> counts_;
  Buffer<double> even_counts_;
};

}  // namespace sepset::learning

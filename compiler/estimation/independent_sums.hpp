#pragma once

#include <map>
#include <optional>

#include "compiler/estimation/readout.hpp"

namespace sepset {

// A long sum whose addends are independent given the evidence, and lie on a lattice. Its mean and
// variance are the sums of theirs. Its quantiles come from the convolution of their marginals,
// which leaves out tails far too light to move one, so n addends take n^1.5 steps and not n^2.
class IndependentSum {
 public:
  // No value unless the quantity is such a sum, and its partial sums would be costly as helpers.
  static std::optional<IndependentSum> of(const Question& question, const Lowered& lowered,
                                          const Quantity& quantity);

  // The summary, from the marginals of `targets`, which hold the addends' variables. No value if
  // that takes more than about `most_steps`.
  [[nodiscard]] std::optional<Estimates> summarize(const VarRanges& targets,
                                                   const Solution& marginals, double most_steps,
                                                   const Context& context) const;

 private:
  explicit IndependentSum(const FactorGraph& graph) : graph_(&graph) {}

  bool add(const semantics::ValueTables& tables);
  [[nodiscard]] bool has_one_addend_a_part() const;
  bool find_lattice();

  const FactorGraph* graph_;
  std::map<VarId, std::vector<double>> addends_;  // a value for each state
  double constant_ = 0;
  // Two values of an addend differ by a multiple of step / scale.
  double scale_ = 1;
  std::int64_t step_ = 0;
};

}  // namespace sepset

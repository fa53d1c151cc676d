#pragma once

#include <optional>

#include "compiler/causality/estimand.hpp"

namespace sepset::causality {

// Sums and conditionals of products of kernels, in as few symbols as the chain rule and
// d-separation allow. A kernel sums to 1 over its own variables.
class Simplifier {
 public:
  // Each step throws NoAnswer once the budget is spent.
  Simplifier(const Dag& dag, Parts& parts, Budget& budget)
      : dag_(dag), parts_(parts), budget_(budget) {}

  // Σ_variables of the product.
  PartId marginal(const Nodes& variables, const PartIds& factors);
  // joint / Σ_v joint. It sums to 1 on any data, also where they disagree with the graph.
  PartId conditional(PartId joint, Node v);

 private:
  enum class Rules : std::uint8_t { any_distribution, this_graph };

  bool separated(const Nodes& a, const Nodes& b, const Nodes& given, Rules rules);
  PartId probability(const Nodes& variables, Nodes given, Rules rules);
  PartId sum(Nodes variables, PartId product, Rules rules);
  bool eliminate_some(Nodes& variables, PartIds& factors, Rules rules);
  std::optional<PartId> sum_inside(Node v, PartId id, Rules rules);
  std::optional<PartId> chain(PartId later, PartId earlier, Rules rules);
  PartId chain_all(PartIds factors);

  const Dag& dag_;
  Parts& parts_;
  Budget& budget_;
  double searched_ = 0;  // nodes and edges, by the tests of separation
};

}  // namespace sepset::causality

#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "compiler/independence/dag.hpp"

namespace sepset::causality {

using structure::Dag;
using structure::Node;
using Nodes = std::vector<Node>;          // ascending, unless said otherwise
using Flags = std::vector<std::uint8_t>;  // 0 or 1 for each node

// What is the effect of the exposures on the outcomes? Both are observed, and they do not overlap.
// Unobserved variables stay in the graph: projecting them away could square its size.
struct Problem {
  const Dag& dag;  // without terms
  Flags observed;
  Nodes exposures;
  Nodes outcomes;
};

// The model's arrows and `<->`. The elements of a row that is drawn as one, as from a MultiNormal,
// do not cause each other: they share a hidden parent.
Dag causal_dag(const Model& model, const Dag& whole);

Flags flags_of(const Dag& dag, std::span<const Node> nodes);
Nodes nodes_of(const Flags& flags);
// The seeds, and what they reach without entering a node of `barrier`, which may be empty.
Flags ancestors_of(const Dag& dag, std::span<const Node> seeds, const Flags& barrier = {});
Flags descendants_of(const Dag& dag, std::span<const Node> seeds, const Flags& barrier = {});

inline bool holds(const Nodes& set, Node n) { return std::ranges::binary_search(set, n); }
Nodes set_union(const Nodes& a, const Nodes& b);
Nodes set_difference(const Nodes& a, const Nodes& b);
Nodes set_intersection(const Nodes& a, const Nodes& b);
// Sorted, without repeats.
Nodes as_set(Nodes nodes);

// Marks that are all cleared in constant time.
class Marks {
 public:
  explicit Marks(std::size_t size) : stamps_(size, 0) {}

  void clear() { ++current_; }
  // False if it was marked already.
  bool mark(Node n) { return std::exchange(stamps_[n], current_) != current_; }
  [[nodiscard]] bool has(Node n) const { return stamps_[n] == current_; }

 private:
  std::vector<std::uint64_t> stamps_;
  std::uint64_t current_ = 1;
};

// Counts the steps of a search. It is not timed, so that an answer never depends on the machine.
class Budget {
 public:
  Budget(double steps, const Context& context) : left_(steps), context_(context) {}

  // Throws NoAnswer if the run is stopped.
  void spend(std::size_t steps);
  // The same, and throws NoAnswer, too_large, if the budget is then spent.
  void require(std::size_t steps);
  [[nodiscard]] bool spent() const { return left_ < 0; }

 private:
  double left_;
  std::size_t unchecked_ = 0;
  const Context& context_;
};

}  // namespace sepset::causality

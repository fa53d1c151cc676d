#pragma once

#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::structure {

using Node = Index;

// Any model as one directed acyclic graph. The nodes are the variables, under their own numbers;
// then a hidden parent for each `<->`; then an observed child for each undirected term.
class Dag {
 public:
  // Throws NoAnswer if the graph and a search over it would pass the memory limit.
  Dag(const Model& model, const Context& context);
  // A graph without terms. The nodes after the variables are hidden, and have no parents.
  Dag(Node variables, Lists parents);

  [[nodiscard]] Node size() const { return parents_.size(); }
  [[nodiscard]] std::size_t edges() const { return parents_.total(); }
  [[nodiscard]] Node variables() const { return variables_; }
  [[nodiscard]] Node first_term() const { return first_term_; }
  [[nodiscard]] bool is_variable(Node n) const { return n < variables_; }
  [[nodiscard]] bool is_hidden(Node n) const { return n >= variables_ && n < first_term_; }
  [[nodiscard]] bool is_term(Node n) const { return n >= first_term_; }

  [[nodiscard]] const Lists& parent_lists() const { return parents_; }
  [[nodiscard]] std::span<const Node> parents(Node n) const { return parents_[n]; }
  [[nodiscard]] std::span<const Node> children(Node n) const { return children_[n]; }
  // The position in Model::terms of what a hidden or term node stands for.
  [[nodiscard]] std::size_t origin(Node n) const;

 private:
  struct Run {
    Node first;
    std::size_t term;
  };

  Node variables_ = 0;
  Node first_term_ = 0;
  std::vector<Run> runs_;  // ascending
  Lists parents_;
  Lists children_;
};

// What a question makes of each node, as bits.
using Roles = Buffer<std::uint8_t>;

namespace role {
inline constexpr std::uint8_t kLeft = 1;
inline constexpr std::uint8_t kRight = 2;
inline constexpr std::uint8_t kGiven = 4;       // every term node is
inline constexpr std::uint8_t kLikelihood = 8;  // soft evidence: an observed child of its own
inline constexpr std::uint8_t kExcluded = 16;   // may not be in a separator
inline constexpr std::uint8_t kAncestor = 32;   // set by mark_ancestors
inline constexpr std::uint8_t kSide = kLeft | kRight;
inline constexpr std::uint8_t kEvidence = kGiven | kLikelihood;
}  // namespace role

// No roles but those of the term nodes.
Roles blank_roles(const Dag& dag);
// `observed` gives every observed variable that is on neither side. Throws InputError, at `span`,
// if the three listed sets overlap.
Roles assign_roles(const Model& model, const Dag& dag, const SeparationQuestion& question,
                   const Evidence& evidence, Span span);
// Adds kAncestor to the nodes that have one of the `seeds` roles, and to their ancestors.
void mark_ancestors(const Dag& dag, std::uint8_t seeds, Roles& roles);

}  // namespace sepset::structure

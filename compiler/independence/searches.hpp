#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/independence/dag.hpp"
#include "compiler/independence/separation.hpp"
#include "runtime/support/function_ref.hpp"

// The searches of a Dag: for an open path, a blanket and a separator.
namespace sepset::structure {

struct Reach {
  // An open path with the fewest variables, hidden and term nodes included; empty if there is none.
  std::vector<Node> path;
  // If there is none: the variables, ascending, at which the open paths from the left side end and
  // beyond which the right side lies. Each is given, or is a collider that nothing opens.
  std::vector<VarId> blockers;
};

// Breadth-first Bayes-ball (Shachter 1998). `roles` has the ancestors of the evidence marked.
Reach find_open_path(const Dag& dag, const Roles& roles);

// test_separation, in a graph of the model's variables that the caller has made.
Separation explain_separation(const Model& model, const Dag& dag, Roles roles);

// test_separation, in the graph that the question is about.
Separation test_separation_in(const Model& model, const Dag& dag,
                              const SeparationQuestion& question, const Evidence& evidence,
                              Span span);

// A family is a node and its parents: a clique of the moral graph. The blanket is the other
// variables of every family that holds a target, or holds a hidden parent from such a family.
// After the first, a search costs only what it visits.
class BlanketFinder {
 public:
  explicit BlanketFinder(const Dag& dag) : dag_(dag), marks_(dag.size(), 0) {}

  // Ascending. Only the nodes that are `inside` count, and their parents must be inside too.
  std::vector<VarId> find(std::span<const VarId> targets, FunctionRef<bool(Node)> inside);
  // Edges followed by all searches so far.
  [[nodiscard]] std::size_t work() const { return work_; }

 private:
  const Dag& dag_;
  Buffer<std::uint8_t> marks_;  // all 0 between searches
  std::size_t work_ = 0;
};

// The moral graph with its cliques kept whole. Cliques that share a node which cannot be cut are
// merged into one hub, so that only hubs and the variables that can be cut are left.
struct Hubs {
  Lists members;      // of each hub
  Lists of_variable;  // the hubs that it is in
  Node source = 0;
  Node sink = 0;
};

// `roles` has the ancestors of the sides and the evidence marked. If the source is the sink, no set
// separates the sides, and the lists are empty.
Hubs merge_families(const Dag& dag, const Roles& roles);

// A smallest separator of kLeft and kRight that joins kGiven and avoids kExcluded: a minimum vertex
// cut in the moral graph of their ancestors (Acid and de Campos 1996). Nothing if there is none.
std::optional<std::vector<VarId>> minimum_vertex_cut(const Dag& dag, Roles roles,
                                                     const Context& context);

}  // namespace sepset::structure

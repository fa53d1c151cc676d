#include "compiler/causality/problem.hpp"

#include <iterator>

#include "runtime/support/no_answer.hpp"

namespace sepset::causality {
namespace {

template <class Next>
Flags reach_from(const Dag& dag, std::span<const Node> seeds, const Flags& barrier, Next next) {
  Flags reached = flags_of(dag, seeds);
  for (Nodes stack(seeds.begin(), seeds.end()); !stack.empty();) {
    const Node n = stack.back();
    stack.pop_back();
    for (const Node other : next(n)) {
      if (reached[other] != 0 || (!barrier.empty() && barrier[other] != 0)) continue;
      reached[other] = 1;
      stack.push_back(other);
    }
  }
  return reached;
}

}  // namespace

Dag causal_dag(const Model& model, const Dag& whole) {
  Node size = whole.first_term();
  std::vector<Node> shared(size, kNone);  // the hidden parent of a row
  for (const Term& term : model.terms) {
    if (term.children() < 2) continue;
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope.subspan(term.first_child())) shared[v] = size;
      ++size;
    });
  }
  return {whole.variables(), Lists(size, [&](auto add) {
            for (VarId v = 0; v < whole.variables(); ++v) {
              if (shared[v] != kNone) add(v, shared[v]);
              for (const Node parent : whole.parents(v)) {
                if (shared[v] == kNone || shared[parent] != shared[v]) add(v, parent);
              }
            }
          })};
}

Flags flags_of(const Dag& dag, std::span<const Node> nodes) {
  Flags flags(dag.size(), 0);
  for (const Node n : nodes) flags[n] = 1;
  return flags;
}

Nodes nodes_of(const Flags& flags) {
  Nodes nodes;
  for (Node n = 0; n < flags.size(); ++n) {
    if (flags[n] != 0) nodes.push_back(n);
  }
  return nodes;
}

Flags ancestors_of(const Dag& dag, std::span<const Node> seeds, const Flags& barrier) {
  return reach_from(dag, seeds, barrier, [&](Node n) { return dag.parents(n); });
}

Flags descendants_of(const Dag& dag, std::span<const Node> seeds, const Flags& barrier) {
  return reach_from(dag, seeds, barrier, [&](Node n) { return dag.children(n); });
}

Nodes set_union(const Nodes& a, const Nodes& b) {
  Nodes result;
  std::ranges::set_union(a, b, std::back_inserter(result));
  return result;
}

Nodes set_difference(const Nodes& a, const Nodes& b) {
  Nodes result;
  std::ranges::set_difference(a, b, std::back_inserter(result));
  return result;
}

Nodes set_intersection(const Nodes& a, const Nodes& b) {
  Nodes result;
  std::ranges::set_intersection(a, b, std::back_inserter(result));
  return result;
}

Nodes as_set(Nodes nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

void Budget::require(std::size_t steps) {
  spend(steps);
  if (spent()) throw NoAnswer(NoAnswer::Reason::too_large, "the formula takes too many steps");
}

void Budget::spend(std::size_t steps) {
  constexpr std::size_t kStepsBetweenChecks = 1 << 16;
  left_ -= static_cast<double>(steps);
  unchecked_ += steps;
  if (unchecked_ < kStepsBetweenChecks) return;
  unchecked_ = 0;
  context_.throw_if_stopped();
}

}  // namespace sepset::causality

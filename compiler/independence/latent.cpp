#include "compiler/independence/latent.hpp"

#include <algorithm>
#include <stdexcept>

#include "compiler/independence/dag.hpp"

namespace sepset::structure {

std::vector<Term> project_latent(const Model& model, const Context& context) {
  const Dag dag(model, context);
  if (dag.first_term() < dag.size()) throw std::invalid_argument("an undirected term has marks");
  std::vector<bool> unseen(dag.variables(), false);
  unseen.resize(dag.size(), true);
  for (const VarId v : model.marks.latent) unseen[v] = true;
  for (const VarId v : model.marks.selected) unseen[v] = false;

  std::vector<Term> terms;
  std::vector<Node> reached_from(dag.size(), kNone);
  for (Node n = 0; n < dag.size(); ++n) {
    // What such a node reaches, its unseen parent reaches too.
    if (unseen[n] && std::ranges::any_of(dag.parents(n), [&](Node p) { return unseen[p]; }))
      continue;
    context.throw_if_stopped();
    std::vector<IndexColumn> ends;
    for (std::vector<Node> stack{n}; !stack.empty();) {
      const Node at = stack.back();
      stack.pop_back();
      for (const Node child : dag.children(at)) {
        if (std::exchange(reached_from[child], n) == n) continue;
        unseen[child] ? stack.push_back(child) : ends.push_back(IndexColumn::single(child));
      }
    }
    const Span span =
        dag.is_variable(n) ? model.variable_of(n).span : model.terms[dag.origin(n)].span;
    if (unseen[n]) {
      if (ends.size() > 1)
        terms.push_back({.kind = Term::Kind::confounded, .scope = ends, .span = span});
      continue;
    }
    context.require_memory(static_cast<double>((terms.size() + ends.size()) * sizeof(Term)),
                           "the graph without its latent variables");
    for (const IndexColumn& end : ends) {
      terms.push_back(
          {.kind = Term::Kind::arrow, .scope = {IndexColumn::single(n), end}, .span = span});
    }
  }
  return terms;
}

}  // namespace sepset::structure

// The views that have a node for every variable, numbered as the variables are.

#include <fmt/core.h>

#include "compiler/independence/searches.hpp"
#include "compiler/pictures/canvas.hpp"

namespace sepset::pictures {
namespace {

using structure::Dag;
using structure::Node;

void add_variables(Canvas& canvas, const Model& model) {
  for (VarId v = 0; v < model.variable_count(); ++v) {
    canvas.add_variable({model.declaration_of(v), v});
  }
}

// Among the many instances of a plate, a label on each would only be clutter.
void add_term(Canvas& canvas, const Term& term, std::span<const VarId> scope, std::size_t number) {
  const bool labelled = term.plates.empty() && term.kind == Term::Kind::undirected;
  const std::size_t node = canvas.add_node({.kind = NodeKind::term,
                                            .name = fmt::format("term {}", number),
                                            .label = labelled ? statement_label(term) : ""});
  for (const VarId v : scope) {
    const bool below = scope.size() != 2 || v == scope.back();
    canvas.connect(below ? node : v, below ? v : node, EdgeKind::undirected);
  }
}

std::string conditional_label(const Model& model, const Dag& dag, VarId child) {
  if (!model.variable_of(child).axes.empty()) return {};
  constexpr std::size_t kMostBytes = 24;  // the edges show the parents anyway
  std::string parents;
  for (const Node parent : dag.parents(child)) {
    parents += parents.empty() ? " | " : ", ";
    parents += dag.is_variable(parent) ? model.name_of(parent) : "·";
    if (parents.size() > kMostBytes) {
      parents = " | …";
      break;
    }
  }
  return fmt::format("P({}{})", model.name_of(child), parents);
}

}  // namespace

void draw_unrolled(Canvas& canvas, const Model& model) {
  add_variables(canvas, model);
  std::size_t terms = 0;
  for (const Term& term : model.terms) {
    if (term.scope.empty()) continue;
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      if (term.has_child()) {
        term.for_each_arrow(
            scope, [&](VarId from, VarId to) { canvas.connect(from, to, EdgeKind::directed); });
      } else if (scope.size() == 2) {
        const bool hidden = term.kind == Term::Kind::confounded;
        canvas.connect(scope[0], scope[1], hidden ? EdgeKind::confounded : EdgeKind::undirected);
      } else {
        add_term(canvas, term, scope, ++terms);
      }
    });
  }
}

void draw_moral(Canvas& canvas, const Model& model, const Context& context) {
  add_variables(canvas, model);
  const Dag dag(model, context);
  const auto join_all = [&](std::span<const Node> variables) {
    const auto size = static_cast<double>(variables.size());
    canvas.require_room(0, size * (size - 1) / 2);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      for (const Node before : variables.first(i)) {
        canvas.connect(before, variables[i], EdgeKind::undirected);
      }
    }
  };
  for (Node n = 0; n < dag.size(); ++n) {
    if (!dag.is_variable(n)) {
      join_all(dag.is_term(n) ? dag.parents(n) : dag.children(n));
      continue;
    }
    for (const Node parent : dag.parents(n)) {
      if (dag.is_variable(parent)) canvas.connect(parent, n, EdgeKind::undirected);
    }
  }
  // A variable's neighbours in the moral graph are its blanket, also where parents are hidden.
  structure::BlanketFinder blankets(dag);
  for (VarId v = 0; v < dag.variables(); ++v) {
    for (const VarId w : blankets.find({&v, 1}, [](Node) { return true; })) {
      if (!canvas.has_edge(v, w, EdgeKind::undirected)) canvas.connect(v, w, EdgeKind::married);
    }
  }
}

void draw_factors(Canvas& canvas, const Model& model, const Context& context) {
  add_variables(canvas, model);
  const Dag dag(model, context);
  canvas.require_room(dag.size(), static_cast<double>(dag.edges()));
  for (Node n = dag.variables(); n < dag.first_term(); ++n) {
    canvas.add_node(
        {.kind = NodeKind::hidden, .name = fmt::format("hidden {}", n - dag.variables() + 1)});
  }

  std::vector<bool> has_conditional(dag.variables());
  for (const Term& term : model.terms) {
    for (const IndexColumn& child : std::span(term.scope).last(term.children())) {
      for (std::size_t i = 0; i < term.count; ++i) has_conditional[child[i]] = true;
    }
  }
  for (VarId v = 0; v < dag.variables(); ++v) {
    if (!has_conditional[v] && dag.parents(v).empty()) continue;
    const std::size_t node = canvas.add_node({.kind = NodeKind::conditional,
                                              .name = fmt::format("P({})", model.name_of(v)),
                                              .label = conditional_label(model, dag, v)});
    for (const Node parent : dag.parents(v)) canvas.connect(parent, node, EdgeKind::undirected);
    canvas.connect(node, v, EdgeKind::directed);
  }
  for (Node n = dag.first_term(); n < dag.size(); ++n) {
    add_term(canvas, model.terms[dag.origin(n)], dag.parents(n), n - dag.first_term() + 1);
  }
}

}  // namespace sepset::pictures

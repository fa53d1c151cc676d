#include "compiler/independence/overview.hpp"

#include <algorithm>
#include <tuple>

#include "runtime/support/disjoint_sets.hpp"

namespace sepset {
namespace {

using BareEdge = std::tuple<Term::Kind, VarId, VarId>;

bool is_bare(const Term& term) {
  return term.kind == Term::Kind::arrow || term.kind == Term::Kind::link ||
         term.kind == Term::Kind::confounded;
}

// The edges without numbers, each once, less the arrows that only repeat a conditional's parents.
std::vector<BareEdge> bare_edges(const Model& model) {
  if (std::ranges::none_of(model.terms, is_bare)) return {};
  std::vector<bool> has_conditional(model.variable_count());
  std::vector<BareEdge> edges;
  for (const Term& term : model.terms) {
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      if (!is_bare(term)) {
        for (const VarId child : scope.last(term.children())) has_conditional[child] = true;
      } else if (term.has_child() || scope.front() < scope.back()) {
        edges.emplace_back(term.kind, scope.front(), scope.back());
      } else {
        edges.emplace_back(term.kind, scope.back(), scope.front());
      }
    });
  }
  std::erase_if(edges, [&](const BareEdge& edge) {
    return std::get<0>(edge) == Term::Kind::arrow && has_conditional[std::get<2>(edge)];
  });
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

}  // namespace

Overview overview_of(const Model& model) {
  Overview overview{.forest = true, .components = model.variable_count()};
  DisjointSets sets(model.variable_count());
  const auto join = [&](VarId a, VarId b) {
    const bool apart = sets.unite(a, b);
    if (apart) --overview.components;
    overview.forest = overview.forest && apart;
  };

  bool directed = false;
  bool undirected = false;
  for (const Term& term : model.terms) {
    overview.terms += term.count;
    (term.has_child() || term.kind == Term::Kind::confounded ? directed : undirected) = true;
    if (is_bare(term) || term.scope.size() < 2) continue;
    if (std::ranges::all_of(term.scope, on_every_pair)) {
      // The first pairs join one site to all the others, and the next closes a loop.
      for (std::size_t i = 0; i < std::min(term.count, term.scope[0].grid.sites()); ++i) {
        for (const IndexColumn& column : std::span(term.scope).subspan(1))
          join(term.scope[0][i], column[i]);
      }
      continue;
    }
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope.subspan(1)) join(scope.front(), v);
    });
  }
  const std::vector<BareEdge> edges = bare_edges(model);
  for (const auto& [kind, a, b] : edges) join(a, b);

  overview.kind = !directed ? "undirected" : undirected ? "mixed" : "directed";
  overview.has_numbers =
      edges.empty() && std::ranges::none_of(model.variables, [](const Variable& variable) {
        return variable.domain.kind() == Domain::Kind::unspecified;
      });
  return overview;
}

}  // namespace sepset

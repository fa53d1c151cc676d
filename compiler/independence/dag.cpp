#include "compiler/independence/dag.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/units.hpp"

namespace sepset::structure {
namespace {

// The graph and the hungriest search over it, which is the one for a separator.
constexpr double kBytesPerNode = 32;
constexpr double kBytesPerEdge = 16;
// That search numbers three nodes for each of ours, in 32 bits.
constexpr double kMaxNodesAndEdges = 1e9;

bool is_undirected(const Term& term) {
  return !term.has_child() && term.kind != Term::Kind::confounded && !term.scope.empty();
}

void require_room(const Model& model, const Context& context) {
  double nodes = model.variable_count();
  double edges = 0;
  for (const Term& term : model.terms) {
    const auto count = static_cast<double>(term.count);
    if (!term.has_child()) nodes += count;
    edges += count * term.row * (static_cast<double>(term.first_child()) + (term.row - 1) / 2.0);
  }
  if (nodes + edges > kMaxNodesAndEdges) {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   fmt::format("the model's graph has {} nodes and edges; the limit is {}",
                               format_count(nodes + edges), format_count(kMaxNodesAndEdges)));
  }
  context.require_memory(nodes * kBytesPerNode + edges * kBytesPerEdge, "the model's graph");
}

}  // namespace

Dag::Dag(const Model& model, const Context& context) : variables_(model.variable_count()) {
  require_room(model, context);
  Node next = variables_;
  const auto number = [&](auto wanted) {
    for (std::size_t t = 0; t < model.terms.size(); ++t) {
      if (!wanted(model.terms[t])) continue;
      runs_.push_back({next, t});
      next += static_cast<Node>(model.terms[t].count);
    }
  };
  number([](const Term& term) { return term.kind == Term::Kind::confounded; });
  first_term_ = next;
  number(is_undirected);

  parents_ = Lists(next, [&](auto add) {
    for (const Term& term : model.terms) {
      if (!term.has_child()) continue;
      for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
        term.for_each_arrow(scope, [&](VarId parent, VarId child) { add(child, parent); });
      });
    }
    for (const Run& run : runs_) {
      const Term& term = model.terms[run.term];
      const bool hidden = term.kind == Term::Kind::confounded;
      for_each_scope(term.scope, term.count, [&](std::size_t i, std::span<const VarId> scope) {
        const Node n = run.first + static_cast<Node>(i);
        for (const VarId v : scope) add(hidden ? v : n, hidden ? n : v);
      });
    }
  });
  // An arrow may repeat another, or a conditional's parent.
  if (std::ranges::count(model.terms, Term::Kind::arrow, &Term::kind) > 0) {
    parents_.drop_repeats(next);
  }
  children_ = parents_.inverse(next);
}

Dag::Dag(Node variables, Lists parents)
    : variables_(variables),
      first_term_(parents.size()),
      parents_(std::move(parents)),
      children_(parents_.inverse(first_term_)) {}

std::size_t Dag::origin(Node n) const {
  return std::prev(std::ranges::upper_bound(runs_, n, {}, &Run::first))->term;
}

Roles blank_roles(const Dag& dag) {
  Roles roles(dag.size(), 0);
  std::fill(roles.begin() + dag.first_term(), roles.end(), role::kGiven);
  return roles;
}

Roles assign_roles(const Model& model, const Dag& dag, const SeparationQuestion& question,
                   const Evidence& evidence, Span span) {
  Roles roles = blank_roles(dag);
  const auto assign = [&](const std::vector<Target>& targets, std::uint8_t wanted,
                          std::string_view clash) {
    for_each_variable(ranges_of(model, targets), [&](VarId v) {
      if (roles[v] != 0 && roles[v] != wanted) {
        throw InputError(error_at(span, fmt::format("'{}' is {}", model.name_of(v), clash),
                                  "the two sides and what is given must not overlap"));
      }
      roles[v] = wanted;
    });
  };
  assign(question.left, role::kLeft, {});
  assign(question.right, role::kRight, "on both sides of the question");
  assign(question.given, role::kGiven, "both asked about and given");
  for_each_variable(ranges_of(model, question.intervened), [&](VarId v) {
    if (roles[v] == 0) roles[v] = role::kGiven;
  });
  if (question.given_observed) {
    for_each_variable(evidence.observed(), [&](VarId v) {
      if (roles[v] == 0) roles[v] = role::kGiven;
    });
    for (const auto& likelihood : evidence.likelihoods()) {
      roles[likelihood.first] |= role::kLikelihood;
    }
  }
  return roles;
}

void mark_ancestors(const Dag& dag, std::uint8_t seeds, Roles& roles) {
  std::vector<Node> stack;
  const auto reach = [&](Node n) {
    if ((roles[n] & role::kAncestor) != 0) return;
    roles[n] |= role::kAncestor;
    stack.push_back(n);
  };
  for (Node seed = 0; seed < dag.size(); ++seed) {
    if ((roles[seed] & seeds) != 0) reach(seed);
    while (!stack.empty()) {
      const Node n = stack.back();
      stack.pop_back();
      for (const Node parent : dag.parents(n)) reach(parent);
    }
  }
}

}  // namespace sepset::structure

#include "compiler/grounding/dependencies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "compiler/checking/session.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::semantics {
namespace {

bool defines_child(const Term& term) { return term.has_child() && term.kind != Term::Kind::arrow; }

template <class Visit>
void for_each_in(const IndexColumn& column, std::size_t count, Visit visit) {
  for_each_scope({&column, 1}, count,
                 [&](std::size_t i, std::span<const VarId> one) { visit(i, one[0]); });
}

std::span<const IndexColumn> children_of(const Term& term) {
  return std::span(term.scope).last(term.children());
}

bool has_among(std::span<const IndexColumn> columns, std::size_t instance, VarId v) {
  return std::ranges::any_of(columns,
                             [&](const IndexColumn& column) { return column[instance] == v; });
}

void note_instance(Diagnostic& error, const Term& term, std::size_t instance) {
  if (term.expression && !term.plates.empty()) {
    error.notes.push_back(term.expression->describe(instance));
  }
}

// The first conditional of `v`.
std::pair<const Term*, std::size_t> definition_of(const Model& model, VarId v) {
  for (const Term& term : model.terms) {
    for (std::size_t i = 0; i < term.count && defines_child(term); ++i) {
      if (has_among(children_of(term), i, v)) return {&term, i};
    }
  }
  return {};
}

// Returns which variables have a conditional.
std::vector<bool> check_definitions(Session& session) {
  const Model& model = session.model();
  std::vector<bool> defined(model.variable_count());
  std::set<const char*> reported;  // statements, by where they start
  for (const Term& term : model.terms) {
    if (!defines_child(term)) continue;
    // More instances than variables are sure to repeat one.
    const std::size_t count = std::min<std::size_t>(term.count, defined.size() + 1);
    for (const IndexColumn& child : children_of(term)) {
      for_each_in(child, count, [&](std::size_t i, VarId v) {
        if (defined[v] && reported.insert(term.span.text().data()).second) {
          const auto [first, instance] = definition_of(model, v);
          Diagnostic error =
              error_at(term.span, fmt::format("'{}' is defined twice", model.name_of(v)),
                       "a variable has one '~' or ':='; a 'factor' can add weight to it");
          note_instance(error, term, i);
          const std::string with = first->expression->describe(instance);
          error.notes.push_back(fmt::format("the first definition is on {}{}{}",
                                            line_of(first->span, term.span),
                                            with.empty() ? "" : ", ", with));
          session.report(error);
        }
        defined[v] = true;
      });
    }
  }
  return defined;
}

std::uint64_t pair_of(VarId from, VarId to) { return std::uint64_t{from} << 32 | to; }

// The (from, to) of the edges of one kind that no term with numbers accounts for.
std::unordered_set<std::uint64_t> unmatched(const Model& model, Term::Kind kind) {
  std::unordered_set<std::uint64_t> edges;
  std::unordered_multimap<VarId, VarId> tails;
  for (const Term& term : model.terms) {
    if (term.kind != kind) continue;
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> ends) {
      if (edges.insert(pair_of(ends[0], ends[1])).second && kind == Term::Kind::link) {
        tails.emplace(ends[1], ends[0]);
      }
    });
  }
  std::vector<VarId> sorted;
  for (const Term& term : model.terms) {
    if (edges.empty()) break;
    if (kind == Term::Kind::arrow ? !defines_child(term) : term.kind != Term::Kind::undirected)
      continue;
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      if (kind == Term::Kind::arrow) {
        term.for_each_arrow(scope, [&](VarId from, VarId to) { edges.erase(pair_of(from, to)); });
        return;
      }
      sorted.assign(scope.begin(), scope.end());
      std::sort(sorted.begin(), sorted.end());
      for (const VarId head : scope) {
        for (auto [at, end] = tails.equal_range(head); at != end; ++at) {
          if (std::binary_search(sorted.begin(), sorted.end(), at->second)) {
            edges.erase(pair_of(at->second, head));
          }
        }
      }
    });
  }
  return edges;
}

// Per term of `kind`, the first unmatched instance whose head passes the test.
void find_unmatched(const Model& model, const Context& context, Term::Kind kind,
                    FunctionRef<bool(VarId)> counts, std::vector<BareEdge>& found) {
  constexpr double kBytesPerEdge = 80;
  double bytes = 0;
  for (const Term& term : model.terms) {
    if (term.kind == kind) bytes += kBytesPerEdge * static_cast<double>(term.count);
  }
  context.require_memory(bytes, "matching the edges to the terms");
  const std::unordered_set<std::uint64_t> edges = unmatched(model, kind);
  for (const Term& term : model.terms) {
    if (term.kind != kind) continue;
    for_each_scope(term.scope, term.count, [&](std::size_t i, std::span<const VarId> ends) {
      const bool first = found.empty() || found.back().term != &term;
      if (first && counts(ends[1]) && edges.contains(pair_of(ends[0], ends[1]))) {
        found.push_back({&term, i});
      }
    });
  }
}

void check_arrows(Session& session, const std::vector<bool>& defined) {
  const Model& model = session.model();
  if (std::find(defined.begin(), defined.end(), true) == defined.end()) return;
  std::vector<BareEdge> wrong;
  find_unmatched(
      model, session.context(), Term::Kind::arrow, [&](VarId head) { return defined[head]; },
      wrong);
  for (const auto& [term, i] : wrong) {
    const VarId head = term->scope[1][i];
    Diagnostic error =
        error_at(term->span, fmt::format("'{}' is not a parent of '{}'",
                                         model.name_of(term->scope[0][i]), model.name_of(head)));
    error.notes = {fmt::format("the definition of '{}' on {} does not mention it",
                               model.name_of(head),
                               line_of(definition_of(model, head).first->span, term->span))};
    session.report(error);
  }
}

void report_cycle(Session& session, const std::vector<VarId>& cycle) {
  const Model& model = session.model();
  constexpr std::size_t kShown = 12;
  std::string path;
  for (std::size_t k = 0; k < std::min(cycle.size(), kShown); ++k) {
    path += model.name_of(cycle[k]) + " -> ";
  }
  if (cycle.size() > kShown) path += fmt::format("... {} more -> ", cycle.size() - kShown);
  for (const Term& term : model.terms) {
    for (std::size_t i = 0; i < term.count && term.has_child(); ++i) {
      if (!has_among(children_of(term), i, cycle.front()) ||
          !has_among(term.scope, i, cycle.back())) {
        continue;
      }
      Diagnostic error =
          error_at(term.span, "directed cycle: " + path + model.name_of(cycle.front()),
                   "a mutual influence is an undirected term: 'factor' or 'energy'");
      note_instance(error, term, i);
      session.report(error);
      return;
    }
  }
}

// As z[t - 1] does for z[t]. Such arrows inside one array close no cycle among themselves.
bool comes_before_child(const Term& term, const IndexColumn& parent) {
  const IndexColumn& child = term.scope[term.first_child()];
  return term.row == 1 && term.count > 0 && parent.kind == IndexColumn::Kind::affine &&
         child.kind == IndexColumn::Kind::affine && parent[0] < child[0] &&
         parent[term.count - 1] < child[term.count - 1];
}

void check_cycles(Session& session) {
  const Model& model = session.model();
  const auto between_declarations = [&](EdgeSink edge) {
    for (const Term& term : model.terms) {
      for (std::size_t c = 0; term.has_child() && c < term.first_child(); ++c) {
        const std::size_t from = model.declaration_of(term.scope[c][0]);
        const std::size_t to = model.declaration_of(term.scope.back()[0]);
        if (from != to || !comes_before_child(term, term.scope[c])) edge(from, to);
      }
    }
  };
  if (find_cycle(model.variables.size(), between_declarations).empty()) return;
  double bytes = 20.0 * model.variable_count();
  for (const Term& term : model.terms) {
    if (term.has_child())
      bytes += static_cast<double>(term.count * term.scope.size() * term.row * sizeof(VarId));
  }
  session.context().require_memory(bytes, "looking for directed cycles");
  const std::vector<VarId> cycle = find_cycle(model.variable_count(), [&](EdgeSink edge) {
    for (const Term& term : model.terms) {
      if (!term.has_child()) continue;
      for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
        term.for_each_arrow(scope, edge);
      });
    }
  });
  if (!cycle.empty()) report_cycle(session, cycle);
}

// Per declaration, the columns that give its variables a weight or say that they are meant to have
// one.
std::vector<std::vector<std::pair<const IndexColumn*, std::size_t>>> weighing_columns(
    const Model& model) {
  std::vector<std::vector<std::pair<const IndexColumn*, std::size_t>>> columns(
      model.variables.size());
  for (const Term& term : model.terms) {
    for (std::size_t c = defines_child(term) ? term.first_child() : 0; c < term.scope.size(); ++c) {
      columns[model.declaration_of(term.scope[c][0])].emplace_back(&term.scope[c], term.count);
    }
  }
  return columns;
}

}  // namespace

void check_dependencies(Session& session) {
  check_arrows(session, check_definitions(session));
  check_cycles(session);
}

std::vector<BareEdge> edges_without_numbers(const Model& model, const Context& context) {
  std::vector<BareEdge> found;
  for (const Term::Kind kind : {Term::Kind::arrow, Term::Kind::link}) {
    find_unmatched(model, context, kind, [](VarId) { return true; }, found);
  }
  return found;
}

void warn_of_forgotten_priors(const Model& model, Warnings& warnings) {
  constexpr std::size_t kMostWarnings = 50;
  const auto columns = weighing_columns(model);
  std::size_t forgotten = 0;
  for (std::size_t d = 0; d < model.variables.size(); ++d) {
    const Variable& variable = model.variables[d];
    const auto covers_all = [&](const std::pair<const IndexColumn*, std::size_t>& use) {
      const auto& [column, count] = use;
      return column->kind == IndexColumn::Kind::affine && count == variable.range.count &&
             (column->step != 0 || count == 1);
    };
    if (variable.domain.kind() == Domain::Kind::unspecified ||
        std::ranges::any_of(columns[d], covers_all)) {
      continue;
    }
    std::vector<std::uint8_t> weighed(variable.range.count);
    for (const auto& [column, count] : columns[d]) {
      for_each_variable_in(*column, count, [&](VarId v) { weighed[v - variable.range.first] = 1; });
    }
    const std::span<const double> seen = model.evidence.values(variable);
    for (std::size_t k = 0; k < seen.size(); ++k) weighed[k] |= std::isnan(seen[k]) ? 0 : 1;
    const auto left = static_cast<std::size_t>(std::count(weighed.begin(), weighed.end(), 0));
    if (left == 0 || ++forgotten > kMostWarnings) continue;
    const auto first =
        static_cast<VarId>(std::find(weighed.begin(), weighed.end(), 0) - weighed.begin());
    const std::string name =
        left == weighed.size() ? variable.name : model.name_of(variable.range.first + first);
    const std::string subject = left == 1 || left == weighed.size()
                                    ? fmt::format("'{}' has", name)
                                    : fmt::format("'{}' and {} more have", name, left - 1);
    warnings.push_back(
        variable.domain.finite()
            ? warning_at(variable.span, subject + " no distribution, so every state has weight 1",
                         "if all states are equally likely, say so with '~ Uniform()'")
            : warning_at(variable.span, subject + " no distribution and no observed value"));
  }
  if (forgotten > kMostWarnings) {
    warnings.back().notes.push_back(fmt::format(
        "{} declarations in all have no distribution; the others are not shown", forgotten));
  }
}

}  // namespace sepset::semantics

#include "compiler/lowering/costly_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

constexpr std::size_t kManyVariables = 7;

std::size_t count_additions(const Term& term) {
  if (!term.expression) return 0;
  return std::ranges::count_if(Order(term.expression->formula, kState).nodes, [](const Node* node) {
    return (node->op == Op::add || node->op == Op::subtract) && node->operands[0].on_state() &&
           node->operands[1].on_state();
  });
}

std::string rewrite_of_table(const Model& model, const Term& term,
                             std::span<const VarId> variables) {
  const auto is_grid = [&](VarId v) {
    const Domain& domain = model.variable_of(v).domain;
    if (domain.kind() == Domain::Kind::named || domain.size() < 8) return false;
    return domain.number(1) - domain.number(0) != 1;
  };
  if (2 * static_cast<std::size_t>(std::ranges::count_if(variables, is_grid)) > variables.size()) {
    return "declare variables that stand for numbers as 'real' or 'positive', with a density each, "
           "so that nothing is tabulated; or give them coarser grids";
  }
  if (variables.size() >= kManyVariables && 2 * count_additions(term) >= variables.size()) {
    return "a sum of small whole numbers needs no such table: round its addends and scale it "
           "outside, as in '0.1 * sum(round(10 * w[i] * x[i]) for ...)'";
  }
  return "give parts of it variables of their own, with few states, as in 'var part : 0..9' and "
         "'part := ...', so that each term mentions only a few";
}

// Those of the instance that has the most states.
std::vector<VarId> widest_scope(const Term& term, const GraphBuilder& builder) {
  std::vector<VarId> widest;
  double most = 0;
  std::vector<VarId> hidden;
  for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
    hidden.clear();
    double states = 1;
    for (const VarId v : scope) {
      if (!builder.domain_of(v).finite() || !std::isnan(builder.value_of(v))) continue;
      hidden.push_back(v);
      states *= builder.domain_of(v).size();
    }
    if (states > most) widest = hidden;
    most = std::max(most, states);
  });
  return widest;
}

}  // namespace

CostlyTerm costly_term(std::string_view cause, const Model& model, const Term& term,
                       std::span<const VarId> variables) {
  constexpr std::size_t kMostNames = 12;
  CostlyTerm found{cause, warning_at(term.span, ""), variables.size(), {}, 1};
  for (const VarId v : variables) {
    if (found.names.size() < kMostNames) found.names.push_back(model.name_of(v));
    found.states *= model.variable_of(v).domain.size();
  }
  return found;
}

std::string list_variables(const CostlyTerm& term) {
  return list_some(term.variables, [&](std::size_t i) { return term.names[i]; });
}

CostlyTerm costly_table(const Model& model, const Term& term, std::span<const VarId> variables) {
  CostlyTerm found = costly_term("table", model, term, variables);
  found.diagnostic.message =
      fmt::format("this term is a table over {}, which have {} joint states", list_variables(found),
                  std::isinf(found.states) ? "over 1e+308" : format_count(found.states));
  found.diagnostic.hint = rewrite_of_table(model, term, variables);
  return found;
}

void blaming(const Term& term, const GraphBuilder& builder, FunctionRef<void()> add) {
  try {
    add();
  } catch (const NoAnswer& refusal) {
    if (refusal.reason() != NoAnswer::Reason::too_large) throw;
    const std::vector<VarId> variables = widest_scope(term, builder);
    const CostlyTerm found = costly_table(builder.model(), term, variables);
    // A small term may only have been the last straw.
    const double bytes = found.states * static_cast<double>(term.count) * sizeof(double);
    if (variables.size() < 2 || 4 * bytes < static_cast<double>(builder.context().memory_bytes))
      throw;
    throw TooCostly(refusal, found);
  }
}

}  // namespace sepset::semantics

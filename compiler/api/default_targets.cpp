#include "compiler/api/default_targets.hpp"

#include <algorithm>
#include <set>

#include "compiler/diagnostics/error.hpp"
#include "compiler/lowering/finite_part.hpp"
#include "compiler/queries/kinds.hpp"

namespace sepset {
namespace {

// Of the hidden numbers in one declaration.
struct NumberUse {
  bool read = false;
  bool defined = false;
  bool distributed = false;
};

std::vector<NumberUse> find_uses(const Model& model, const Evidence& evidence) {
  std::vector<NumberUse> uses(model.variables.size());
  for (const Term& term : model.terms) {
    for (std::size_t c = 0; term.expression && c < term.scope.size(); ++c) {
      if (!semantics::has_hidden_number(model, evidence, term, c)) continue;
      NumberUse& use = uses[model.declaration_of(term.scope[c][0])];
      (c < term.first_child()            ? use.read
       : semantics::defines_number(term) ? use.defined
                                         : use.distributed) = true;
    }
  }
  return uses;
}

bool is_open_state(const Variable& variable, const Evidence& evidence) {
  return variable.domain.finite() && !evidence.wholly_observed(variable);
}

bool is_number(const Variable& variable) { return variable.domain.kind() >= Domain::Kind::real; }

// `takes_leaf` chooses among the arrays that are neither read nor defined.
template <class Test>
std::vector<Target> numbers_in_use(const Model& model, const Evidence& evidence, Test takes_leaf) {
  if (std::ranges::none_of(model.variables, is_number)) return {};
  const std::vector<NumberUse> uses = find_uses(model, evidence);
  const bool leaves_count =
      std::ranges::any_of(uses,
                          [](NumberUse u) { return u.read && (u.distributed || !u.defined); }) ||
      std::ranges::none_of(model.variables,
                           [&](const Variable& v) { return is_open_state(v, evidence); });
  std::vector<Target> targets;
  for (std::size_t d = 0; d < uses.size(); ++d) {
    if (uses[d].read || uses[d].defined ||
        (leaves_count && uses[d].distributed && takes_leaf(model.variables[d]))) {
      targets.push_back({d});
    }
  }
  return targets;
}

}  // namespace

std::vector<Target> default_numbers(const Model& model, const Evidence& evidence,
                                    Query::Kind kind) {
  if (about(kind).arguments == QueryKind::Arguments::numeric_targets || kind == Query::Kind::sample)
    return numbers_in_use(model, evidence, [](const Variable&) { return true; });
  if (kind != Query::Kind::map) return {};
  // Blanks in the data are integrated out, and a count has no gradient.
  return numbers_in_use(model, evidence, [&](const Variable& leaf) {
    return evidence.values(leaf).empty() && leaf.domain.kind() == Domain::Kind::real;
  });
}

std::vector<Target> targets_or_default(const Model& model, const Evidence& evidence,
                                       const Query& query) {
  using Arguments = QueryKind::Arguments;
  const Arguments takes = about(query.kind).arguments;
  if (takes == Arguments::none || takes == Arguments::event) return {};
  std::vector<Target> targets = query.targets;
  if (!targets.empty()) {
    std::set<std::pair<std::size_t, std::optional<VarId>>> seen;
    std::erase_if(targets,
                  [&](const Target& t) { return !seen.emplace(t.variable, t.element).second; });
    return targets;
  }
  const bool numeric = takes == Arguments::numeric_targets;
  targets = default_numbers(model, evidence, query.kind);
  const auto numbers = std::ssize(targets);
  for (std::size_t d = 0; d < model.variables.size(); ++d) {
    const Variable& variable = model.variables[d];
    if (is_open_state(variable, evidence) && std::ranges::count(query.about, Target{d}) == 0 &&
        (!numeric || variable.domain.kind() != Domain::Kind::named)) {
      targets.push_back({d});
    }
  }
  std::ranges::inplace_merge(targets, targets.begin() + numbers, {}, &Target::variable);
  if (numeric && targets.empty()) {
    throw InputError(error_at(query.span, "no unobserved variable has numeric states to average"));
  }
  return targets;
}

std::vector<Query> default_queries(const Model& model, const Evidence& evidence) {
  const Query marginals{.name = "marginals"};
  const Query summary{.name = "summary",
                      .kind = Query::Kind::summary,
                      .targets = numbers_in_use(model, evidence, [&](const Variable& leaf) {
                        return evidence.values(leaf).empty();
                      })};
  if (summary.targets.empty()) return {marginals};
  const auto open = [&](const Variable& variable) { return is_open_state(variable, evidence); };
  if (std::ranges::none_of(model.variables, open)) return {summary};
  return {marginals, summary};
}

}  // namespace sepset

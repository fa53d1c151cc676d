#include "compiler/grounding/terms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_set>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/distributions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/joint.hpp"
#include "compiler/evaluation/intervals.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/plates.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset::semantics {
namespace {

using Meaning = TermExpression::Meaning;

void require_one(const Variables& variable, Span span, std::string_view role) {
  if (variable.shape().empty()) return;
  fail(span, fmt::format("{} must be one variable, but this is an array", role),
       "put the statement in a plate, and index the array");
}

Variables one_variable(Specializer& s, const ast::Expr& expr, std::string_view role) {
  Variables variable = named_variables(s, evaluate(s, expr, s.locals()), role);
  require_one(variable, expr.span, role);
  return variable;
}

IndexColumn column_for(Specializer& s, std::size_t declaration, Scalar element) {
  return column_of(s, element, s.session.model().variables[declaration].range.first);
}

// For each place, the first place with the same variable.
std::vector<std::uint32_t> first_places(std::span<const VarId> scope) {
  std::unordered_map<VarId, std::uint32_t> seen;
  std::vector<std::uint32_t> places;
  places.reserve(scope.size());
  for (const VarId v : scope) places.push_back(seen.try_emplace(v, places.size()).first->second);
  return places;
}

bool has_repeat(std::span<const VarId> scope, std::vector<VarId>& scratch) {
  if (scope.size() == 2) return scope[0] == scope[1];
  scratch.assign(scope.begin(), scope.end());
  std::sort(scratch.begin(), scratch.end());
  return std::adjacent_find(scratch.begin(), scratch.end()) != scratch.end();
}

// The columns that share their declaration with another, other than as the two ends of the edges,
// and that may meet it in only some instances.
std::vector<IndexColumn> rivals(const Model& model, const std::vector<IndexColumn>& columns) {
  std::map<std::size_t, std::vector<const IndexColumn*>> by_declaration;
  for (const IndexColumn& column : columns) {
    by_declaration[model.declaration_of(column[0])].push_back(&column);
  }
  std::vector<IndexColumn> found;
  for (const auto& [declaration, group] : by_declaration) {
    const bool edge = group.size() == 2 && on_edges(*group[0]) && on_edges(*group[1]) &&
                      group[0]->kind != group[1]->kind && group[0]->first == group[1]->first;
    const bool fixed = std::ranges::all_of(group, [](const auto* c) { return is_single(*c); });
    if (group.size() == 1 || edge || fixed) continue;
    for (const IndexColumn* column : group) found.push_back(*column);
  }
  return found;
}

// `x[i]` and `x[j]` may be one variable. Splits the instances until they agree on which are.
std::vector<std::uint32_t> find_aliases(Specializer& s, const std::vector<IndexColumn>& columns) {
  const std::size_t count = s.frame()->space.count;
  const std::vector<IndexColumn> suspects =
      count > 1 ? rivals(s.session.model(), columns) : std::vector<IndexColumn>();
  Buffer<double> keys;
  std::map<std::vector<std::uint32_t>, double> patterns;
  std::vector<VarId> scratch;
  if (!suspects.empty()) {
    for_each_scope(suspects, count, [&](std::size_t i, std::span<const VarId> scope) {
      if (!has_repeat(scope, scratch)) return;
      if (keys.empty()) {
        s.session.context().require_memory(static_cast<double>(2 * count * sizeof(double)),
                                           "this plate");
        keys.assign(count, 0.0);
      }
      keys[i] = patterns.try_emplace(first_places(scope), patterns.size() + 1).first->second;
    });
  }
  if (!keys.empty()) Specializer::split_by(std::move(keys));
  scratch.clear();
  for (const IndexColumn& column : columns) scratch.push_back(column[0]);
  return first_places(scratch);
}

Term term_in(const Specializer& s, Term::Kind kind, Span span) {
  return {.kind = kind, .count = s.frame()->space.count, .plates = s.frame()->heads, .span = span};
}

[[noreturn]] void refuse_loop(Specializer& s, const Node& mention, VarId child) {
  fail_value(span_of(mention), fmt::format("'{}' depends on itself, which is a cycle",
                                           s.session.model().name_of(child)));
}

// Finds the scope: the formula's variables in order of first mention, and then the child or
// the elements of a `row`.
Term finish(Specializer& s, Term::Kind kind, Span span, TermExpression expression,
            const Variables* child = nullptr, std::span<const Scalar> row = {}) {
  std::vector<const Node*> leaves = leaves_of(expression.formula, Op::variable);
  std::unordered_set<const Node*> elements;
  for (const Scalar element : row) elements.insert(element.node);
  std::erase_if(leaves, [&](const Node* leaf) { return elements.contains(leaf); });
  const std::size_t parents = leaves.size();
  for (const Scalar element : row) leaves.push_back(element.node);
  const auto count = static_cast<double>(s.frame()->space.count);
  std::vector<IndexColumn> columns;
  columns.reserve(leaves.size() + 1);
  double listed = 0;
  for (const Node* leaf : leaves) {
    columns.push_back(column_for(s, leaf->slot, leaf->operands[0]));
    if (columns.back().offsets) listed += count;
    if (!on_every_pair(columns.back())) s.session.charge(s.frame()->space.count / 256, span);
    s.session.context().require_memory(listed * sizeof(VarId), "listing this term's variables");
  }
  if (child != nullptr) columns.push_back(column_for(s, child->declared->position, child->offset));
  const std::vector<std::uint32_t> aliases = find_aliases(s, columns);
  for (std::size_t c = parents; c < columns.size(); ++c) {
    if (aliases[c] != c) refuse_loop(s, *leaves[aliases[c]], columns[c][0]);
  }

  Term term = term_in(s, kind, span);
  std::vector<std::uint32_t> places(columns.size());
  for (std::size_t c = 0; c < columns.size(); ++c) {
    places[c] =
        aliases[c] == c ? static_cast<std::uint32_t>(term.scope.size()) : places[aliases[c]];
    if (aliases[c] == c) term.scope.push_back(std::move(columns[c]));
    if (c < leaves.size()) expression.columns.emplace(leaves[c], places[c]);
  }
  expression.instances = s.frame()->space;
  if (!term.plates.empty()) expression.name_indices = s.frame()->namer();
  expression.arenas = s.frame()->arenas;
  expression.arenas.push_back(s.arena());
  if (!s.session.model().parameters.empty())
    expression.arenas.push_back(s.session.declared_formulas());
  term.expression = std::make_shared<const TermExpression>(std::move(expression));
  return term;
}

// Lowering only sees the rows that agree with the evidence. This finds a wrong one among the rest.
void check_every_row(Specializer& s, const Term& term) {
  const TermExpression& expression = *term.expression;
  Space space = expression.instances;
  if ((expression.formula.depends() & kInstance) == 0) space.count = 1;
  for (std::uint32_t c = 0; c < term.scope.size(); ++c) {
    space.axes.push_back({c, s.session.model().variable_of(term.scope[c][0]).domain.size()});
  }
  constexpr double kMostEntries = 1U << 26;
  if (space.entries() == 0 || space.entries() > kMostEntries) return;
  Arena arena;
  const Scalar formula =
      arena.rewrite(expression.formula, [&](const Node& node, std::span<const Scalar> operands) {
        if (node.op == Op::child) return arena.leaf(Op::axis, term.scope.size() - 1);
        if (node.op == Op::variable) return arena.leaf(Op::axis, expression.columns.at(&node));
        return arena.remake(node, operands);
      });
  evaluate_batch(formula, space, s.session.context(),
                 [&](const Run& run) { check_run(formula, space, {}, run); });
}

// Whether every finite value is sure to lie in the domain of a real or an int. Its readers refuse
// the other values.
bool stays_within(Specializer& s, Scalar formula, const Domain& domain) {
  if (!formula.on_state() || on_parameter(formula)) return false;
  const bool counts = domain.kind() == Domain::Kind::integer;
  if (!counts && domain.low() < 0) return true;
  const Intervals intervals(formula, [&](const Node& node) {
    if (node.op != Op::variable)
      return Interval::of(
          evaluate_all(Scalar(&node), s.frame()->space, s.session.context()).values);
    const Domain& own = s.session.model().variables[node.slot].domain;
    return own.finite() ? Interval::of_states(own.size())
                        : Interval{.whole = own.kind() == Domain::Kind::integer};
  });
  const Interval reach = intervals(formula);
  return counts ? reach.whole : reach.low >= domain.low() && reach.high <= domain.high();
}

// The right side of a `:=`, checked to lie in the domain of a real or an int. A check that is not
// needed would keep a sum from being taken apart.
Scalar defined_number(Specializer& s, const Value& value, const Declared& child) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const Domain& domain = *child.domain;
  if (const Scalar plain = as_number(s, value); stays_within(s, plain, domain)) return plain;
  const std::string_view complaint = s.arena()->keep(
      fmt::format("'{}' must be {}, but this is {{}}", child.name, domain.describe_value()));
  const Scalar number = within(s, value, std::max(domain.low(), -kLargest),
                               std::min(domain.high(), kLargest), complaint);
  return domain.kind() == Domain::Kind::integer ? s.require_whole(number, value.span, complaint)
                                                : number;
}

// `p[n] := softmax(...)`. The right side is read as a distribution over the simplex's parts.
std::vector<Term> define_simplex(Specializer& s, const ast::Definition& statement,
                                 const Variables& row, Span span) {
  const Declared& declared = *row.declared;
  if (row.shape().size() != 1) {
    fail(statement.child.span,
         fmt::format("'{}' is a simplex, so ':=' defines one whole row of it", declared.name),
         row.shape().empty() ? "put the row on the left, and a list that sums to 1 on the right"
                             : "put the statement in a plate, and index the array");
  }
  const Value value = evaluate(s, statement.value, s.locals());
  if (!is_sequence(value) && !representative(value).is<Map>())
    mismatch(s, value, "a list of proportions");
  const Declared parts{.name = declared.name,
                       .domain = std::make_shared<const Domain>(*declared.domain->simplex_parts())};
  std::vector<Term> terms;
  for (std::size_t k = 0; k < row.shape()[0]; ++k) {
    const auto position = static_cast<double>(k);
    const Value element = element_at(s, {row, statement.child.span}, position, span);
    const Scalar share = density_of(s, value, parts, position).formula;
    terms.push_back(finish(s, Term::Kind::deterministic, span,
                           {share, Meaning::value, statement.value.span}, element.as<Variables>()));
  }
  return terms;
}

// `y[n] ~ MultiNormal(...)`
Term ground_row(Specializer& s, const ast::Conditional& statement, const Variables& child,
                const Value& distribution, Span span) {
  const Declared& declared = *child.declared;
  const std::string_view family = joint_family(distribution)->name;
  const Span place = statement.child.span;
  if (child.shape().size() != 1) {
    fail(place,
         fmt::format("a {} is over one row, but this has the shape {}", family,
                     format_shape(child.shape())),
         "put the statement in a plate, and index the array");
  }
  if (declared.domain->kind() != Domain::Kind::real) {
    fail(place, fmt::format("a {} is over real numbers, but '{}' is {}", family, declared.name,
                            declared.domain->describe()));
  }
  // A mention of the child on the right must not merge with it, so its own leaves are marked.
  std::vector<Scalar> row;
  for_each_leaf(s, {child, place}, [&](const Value& element) {
    Node leaf = *as_number(s, element).node;
    leaf.detail = &declared;
    row.push_back(s.arena()->make(leaf));
  });
  Term term =
      finish(s, Term::Kind::conditional, span,
             joint_density(s, distribution, row, bounds_of(*declared.domain), place), nullptr, row);
  term.row = static_cast<std::uint32_t>(row.size());
  return term;
}

}  // namespace

Variables named_variables(Specializer& s, const Value& value, std::string_view role) {
  const Value& chosen = s.decide(value, role);
  if (const auto* variables = chosen.as<Variables>()) return *variables;
  const bool computed = chosen.is<Number>() && (dependence_of(chosen) & kState) != 0;
  const auto* bare = chosen.as<Bare>();
  if (bare != nullptr && role.starts_with("the left side") &&
      s.session.find(bare->name) == nullptr) {
    Diagnostic error = unknown_name(bare->name, chosen.span, s.session.names());
    if (error.hint.empty())
      error.hint = fmt::format("declare it first, as in 'var {} : bool'", bare->name);
    throw Error(error);
  }
  if (dependence_of(chosen) == kParameter) {
    mismatch(
        s, chosen, "a variable",
        fmt::format("a parameter gets its value from a fit, or from {}", vocabulary().constants));
  }
  const char* hint = computed ? "declare a variable for it, and define that with ':='"
                     : chosen.is<Array>() && role.starts_with("the left side")
                         ? "declare a variable for it, and tie that to the data with 'observe'"
                         : "";
  mismatch(s, chosen, "a variable", hint);
}

Term ground(Specializer& s, const ast::Conditional& statement, Span span) {
  constexpr std::string_view kRole = "the left side of '~'";
  const Variables child = named_variables(s, evaluate(s, statement.child, s.locals()), kRole);
  const Scalar state = read_variable(s, child, statement.child.span, Op::child);
  const Value distribution = evaluate(s, statement.distribution, s.locals());
  if (!child.shape().empty() && joint_family(distribution) != nullptr) {
    return ground_row(s, statement, child, distribution, span);
  }
  if (child.declared->domain->simplex_parts() != nullptr) {
    fail(statement.distribution.span,
         fmt::format("'{}' is a simplex, so its distribution is a Dirichlet over a whole row",
                     child.declared->name));
  }
  require_one(child, statement.child.span, kRole);
  TermExpression expression = density_of(s, distribution, *child.declared, state);
  expression.span = statement.distribution.span;
  Term term = finish(s, Term::Kind::conditional, span, std::move(expression), &child);
  if (s.has_doubtful_rows && !on_parameter(term.expression->formula)) check_every_row(s, term);
  return term;
}

std::vector<Term> ground(Specializer& s, const ast::Definition& statement, Span span) {
  constexpr std::string_view kRole = "the left side of ':='";
  const Variables child = named_variables(s, evaluate(s, statement.child, s.locals()), kRole);
  const Declared& declared = *child.declared;
  if (declared.domain->simplex_parts() != nullptr) return define_simplex(s, statement, child, span);
  require_one(child, statement.child.span, kRole);
  const Scalar state = read_variable(s, child, statement.child.span, Op::child);
  if (!declared.domain->finite()) {
    const Scalar value = defined_number(s, evaluate(s, statement.value, s.locals()), declared);
    return {finish(s, Term::Kind::deterministic, span,
                   {value, Meaning::value, statement.value.span}, &child)};
  }
  const Scalar position =
      position_in(s, evaluate(s, statement.value, s.locals()),
                  {declared.domain, fmt::format("a state of '{}'", declared.name)});
  return {finish(s, Term::Kind::deterministic, span,
                 {s.make(Op::equal, {position, state}), Meaning::weight, statement.value.span},
                 &child)};
}

Scalar potential_of(Specializer& s, const ast::Potential& statement) {
  const Value value = evaluate(s, statement.value, s.locals());
  if (statement.kind == ast::Potential::Kind::require) return as_condition(s, value);
  if (is_sequence(value)) {
    mismatch(s, value, "a number",
             "index a table by its variables, as in 'weights[a, b]', or add up an array with "
             "sum(...)");
  }
  return as_number(s, value);
}

Term ground(Specializer& s, ast::Potential::Kind kind, Scalar formula, Span statement,
            Span expression) {
  using Kind = ast::Potential::Kind;
  if (kind == Kind::factor && formula.is(Op::exp))
    return ground_energy(s, s.make(Op::negate, {formula.node->operands[0]}), statement, expression);
  const Meaning meaning = kind == Kind::require  ? Meaning::condition
                          : kind == Kind::energy ? Meaning::energy
                                                 : Meaning::weight;
  return finish(s, Term::Kind::undirected, statement, {formula, meaning, expression});
}

Term ground(Specializer& s, const ast::Edges& statement, std::size_t k) {
  constexpr Term::Kind kKinds[] = {Term::Kind::arrow, Term::Kind::link, Term::Kind::confounded};
  const Span from = statement.nodes[k].span;
  Term term = term_in(s, kKinds[static_cast<int>(statement.kinds[k])],
                      {from.source, from.begin, statement.nodes[k + 1].span.end});
  for (const std::size_t end : {k, k + 1}) {
    const Variables node = one_variable(s, statement.nodes[end], "the end of an edge");
    term.scope.push_back(column_for(s, node.declared->position, node.offset));
  }
  if (find_aliases(s, term.scope)[1] == 0) {
    fail_value(term.span, fmt::format("this edge joins '{}' to itself",
                                      s.session.model().name_of(term.scope[0][0])));
  }
  return term;
}

Term ground_energy(Specializer& s, Scalar energy, Span statement, Span expression) {
  return finish(s, Term::Kind::undirected, statement, {energy, Meaning::energy, expression});
}

Term ground_event(Specializer& s, const ast::Expr& event) {
  const Scalar holds = as_condition(s, evaluate(s, event, nullptr));
  return finish(s, Term::Kind::undirected, event.span, {holds, Meaning::condition, event.span});
}

}  // namespace sepset::semantics

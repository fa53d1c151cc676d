#include "compiler/lowering/inlining.hpp"

#include <algorithm>
#include <map>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/independence/mutilation.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::semantics {
namespace {

// Each level may copy the scope of the one below.
constexpr Index kDeepestInlining = 32;

// For each definition, those whose variables it reads.
Lists definitions_read(std::span<const Term* const> definitions, VarId variables,
                       FunctionRef<bool(VarId)> kept) {
  Buffer<Index> definers(variables, kNone);
  for (Index d = 0; d < definitions.size(); ++d) {
    for (std::size_t i = 0; i < definitions[d]->count; ++i) {
      if (const VarId v = definitions[d]->scope.back()[i]; !kept(v)) definers[v] = d;
    }
  }
  Lists read;
  for (const Term* term : definitions) {
    for_each_scope(std::span(term->scope).first(term->first_child()), term->count,
                   [&](std::size_t, std::span<const VarId> parents) {
                     for (const VarId v : parents) {
                       if (definers[v] != kNone) read.push(definers[v]);
                     }
                   });
    read.close();
  }
  read.drop_repeats(definitions.size());
  return read;
}

// The nodes that no cycle leads to, along `edges`, which `reversed` has the other way round.
void flag_acyclic(const Lists& edges, const Lists& reversed, std::vector<bool>& flags) {
  std::vector<std::size_t> waiting;
  std::vector<Index> ready;
  for (Index n = 0; n < edges.size(); ++n) {
    if (waiting.emplace_back(reversed[n].size()) == 0) ready.push_back(n);
  }
  while (!ready.empty()) {
    const Index n = ready.back();
    ready.pop_back();
    flags[n] = true;
    for (const Index next : edges[n]) {
      if (--waiting[next] == 0) ready.push_back(next);
    }
  }
}

// Rewrites every formula of the expression, those that its `marginal` will make too.
void replace_variables(TermExpression& expression, Arena& arena,
                       std::unordered_map<const Node*, Scalar> replacements) {
  const auto replace = [replacements = std::move(replacements)](Arena& maker, Scalar formula) {
    return maker.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
      const auto found = replacements.find(&node);
      return found != replacements.end() ? found->second : maker.remake(node, operands);
    });
  };
  const auto update = [&](Scalar& formula) { formula = replace(arena, formula); };
  update(expression.formula);
  if (expression.counts) update(*expression.counts);
  if (expression.off) update(expression.off->log_probability);
  for (TermExpression::Option& option : expression.options) {
    update(option.energy);
    std::ranges::for_each(option.parameters, update);
  }
  if (expression.multi_normal) {
    std::ranges::for_each(expression.multi_normal->mean, update);
    std::ranges::for_each(expression.multi_normal->covariance, update);
  }
  if (!expression.marginal) return;
  expression.marginal = [replace, old = expression.marginal](Arena& maker,
                                                             std::span<const Scalar> observed) {
    return replace(maker, old(maker, observed));
  };
}

// Two definitions may read one variable. All instances agree on where they do.
Term without_repeats(Term term) {
  std::unordered_map<VarId, std::uint32_t> seen;
  std::vector<std::uint32_t> places;
  std::vector<IndexColumn> scope;
  for (IndexColumn& column : term.scope) {
    const auto [at, fresh] = seen.try_emplace(column[0], scope.size());
    if (fresh) scope.push_back(std::move(column));
    places.push_back(at->second);
  }
  term.scope = std::move(scope);
  TermExpression expression = *term.expression;
  for (auto& [leaf, column] : expression.columns) column = places[column];
  term.expression = std::make_shared<const TermExpression>(std::move(expression));
  return term;
}

constexpr auto kKeyOfRepeats = [](std::span<const VarId> scope, std::vector<Index>& key) {
  constexpr std::size_t kShort = 16;
  if (scope.size() <= kShort) {
    for (const VarId v : scope) key.push_back(std::ranges::find(scope, v) - scope.begin());
    return;
  }
  std::unordered_map<VarId, Index> seen;
  for (const VarId v : scope) key.push_back(seen.try_emplace(v, key.size()).first->second);
};

}  // namespace

Scalar defined_value(const Term& definition) {
  const TermExpression& expression = *definition.expression;
  return expression.meaning == TermExpression::Meaning::value
             ? expression.formula
             : expression.formula.node->operands[0];
}

Scalar as_observed(Scalar value, const Domain& domain) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  const auto is_idle = [&](Scalar inner, Scalar condition) {
    if (!condition.is(Op::all)) return false;
    const std::span<const Scalar> sides = condition.node->operands;
    if (!sides[0].is(Op::less_equal) || !sides[1].is(Op::less_equal)) return false;
    const std::span<const Scalar> low = sides[0].node->operands;
    const std::span<const Scalar> high = sides[1].node->operands;
    return low[1] == inner && high[0] == inner && low[0].constant() && high[1].constant() &&
           low[0].value <= std::max(domain.low(), -kLargest) &&
           high[1].value >= std::min(domain.high(), kLargest);
  };
  while (value.is(Op::check) && is_idle(value.node->operands[0], value.node->operands[1]))
    value = value.node->operands[0];
  return value;
}

std::vector<Inlining::Piece> split_instances(const Term& term, ScopeKey key_of) {
  std::map<std::vector<Index>, Selection> groups;
  auto current = groups.end();
  std::vector<Index> key;
  for_each_scope(term.scope, term.count, [&](std::size_t i, std::span<const VarId> scope) {
    key.clear();
    key_of(scope, key);
    // Not by memcmp, which is slow for so few.
    if (current == groups.end() || !std::ranges::equal(current->first, key, std::equal_to())) {
      const auto next = groups.try_emplace(key).first;
      if (groups.size() == 2 && next->second.empty() && current->second.empty()) {
        current->second.resize(i);
        std::iota(current->second.begin(), current->second.end(), 0);
      }
      current = next;
    }
    if (groups.size() > 1) current->second.push_back(static_cast<std::uint32_t>(i));
  });
  if (groups.size() == 1) return {{term}};
  std::vector<Inlining::Piece> pieces;
  pieces.reserve(groups.size());
  for (auto& [shared, rows] : groups) pieces.push_back({select_instances(term, rows), rows});
  return pieces;
}

Inlining::Inlining(std::span<const Term* const> definitions, VarId variables,
                   FunctionRef<bool(VarId)> kept)
    : inlined_(definitions.size()), variables_(variables) {
  if (definitions.empty()) return;
  const Lists read = definitions_read(definitions, variables, kept);
  const Lists readers = read.inverse(definitions.size());
  flag_acyclic(read, readers, inlined_);
  flag_acyclic(readers, read, inlined_);
  Lists below;
  for (Index d = 0; d < definitions.size(); ++d)
    below.add(inlined_[d] ? read[d] : std::span<const Index>());
  std::vector<Index> depths(definitions.size(), 0);
  for (const Index d : order_topologically(below).parents_first) {
    Index depth = 0;
    for (const Index other : below[d]) depth = std::max(depth, depths[other]);
    inlined_[d] = inlined_[d] && depth < kDeepestInlining;
    if (!inlined_[d]) continue;
    depths[d] = depth + 1;
    add(*definitions[d], kept);
  }
}

void Inlining::add(const Term& definition, FunctionRef<bool(VarId)> kept) {
  for (Piece& piece : apply(definition)) {
    sources_.resize(variables_);
    for (Index i = 0; i < piece.term.count; ++i) {
      const VarId v = piece.term.scope.back()[i];
      if (!kept(v)) sources_[v] = {static_cast<Index>(pieces_.size()), i};
    }
    pieces_.push_back(std::move(piece.term));
  }
}

// All instances read the same definitions.
Term Inlining::substituted(const Term& term) const {
  const auto arena = std::make_shared<Arena>();
  Term made = term;
  made.scope.clear();
  TermExpression expression = *term.expression;
  expression.columns.clear();
  expression.arenas.push_back(arena);
  std::vector<Space::Input>& inputs = expression.instances.inputs;
  std::vector<std::uint32_t> places(term.scope.size(), kNone);
  std::vector<Scalar> values(term.scope.size());
  for (std::uint32_t c = 0; c < term.scope.size(); ++c) {
    const auto first_column = static_cast<std::uint32_t>(made.scope.size());
    const Index piece = c < term.first_child() && term.scope[c][0] < variables_
                            ? sources_[term.scope[c][0]].piece
                            : kNone;
    if (piece == kNone) {
      places[c] = first_column;
      made.scope.push_back(term.scope[c]);
      continue;
    }
    Selection rows(term.count);
    for (std::size_t i = 0; i < term.count; ++i) rows[i] = sources_[term.scope[c][i]].row;
    const Term source = select_instances(pieces_[piece], rows);
    const TermExpression& right = *source.expression;
    const std::size_t first_input = inputs.size();
    made.scope.insert(made.scope.end(), source.scope.begin(), source.scope.end() - 1);
    inputs.insert(inputs.end(), right.instances.inputs.begin(), right.instances.inputs.end());
    for (const auto& owner : right.arenas) {
      if (std::ranges::count(expression.arenas, owner) == 0) expression.arenas.push_back(owner);
    }
    values[c] =
        arena->rewrite(defined_value(source), [&](const Node& node, std::span<const Scalar> in) {
          if (node.op == Op::input) return arena->leaf(Op::input, first_input + node.slot);
          if (node.op != Op::variable) return arena->remake(node, in);
          // Its column tells it from the other leaves.
          const std::uint32_t column = first_column + right.columns.at(&node);
          const Scalar mark = static_cast<double>(column);
          Node leaf = node;
          leaf.operands = {&mark, 1};
          const Scalar copy = arena->make(leaf);
          expression.columns[copy.node] = column;
          return copy;
        });
  }
  std::unordered_map<const Node*, Scalar> replacements;
  for (const auto& [leaf, c] : term.expression->columns) {
    if (places[c] == kNone) {
      replacements.emplace(leaf, values[c]);
    } else {
      expression.columns[leaf] = places[c];
    }
  }
  replace_variables(expression, *arena, std::move(replacements));
  made.expression = std::make_shared<const TermExpression>(std::move(expression));
  return made;
}

std::vector<Inlining::Piece> Inlining::apply(const Term& term) const {
  if (sources_.empty() || !term.expression) return {{term}};
  bool reads = false;
  const auto key_of_sources = [&](std::span<const VarId> scope, std::vector<Index>& key) {
    for (const VarId v : scope.first(term.first_child())) {
      key.push_back(v < variables_ ? sources_[v].piece : kNone);
      reads = reads || key.back() != kNone;
    }
  };
  std::vector<Piece> alike = split_instances(term, key_of_sources);
  if (!reads) return alike;
  std::vector<Piece> pieces;
  for (const Piece& outer : alike) {
    for (Piece& inner : split_instances(substituted(outer.term), kKeyOfRepeats)) {
      if (inner.rows.empty()) {
        inner.rows = outer.rows;
      } else if (!outer.rows.empty()) {
        for (std::uint32_t& row : inner.rows) row = outer.rows[row];
      }
      pieces.push_back({without_repeats(std::move(inner.term)), std::move(inner.rows)});
    }
  }
  return pieces;
}

}  // namespace sepset::semantics

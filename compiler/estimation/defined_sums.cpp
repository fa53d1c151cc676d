#include "compiler/estimation/defined_sums.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/quantities.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/inlining.hpp"
#include "runtime/dispatch/engines.hpp"

namespace sepset {
namespace {

using namespace semantics;

bool counts_from_zero(const Domain& domain) {
  for (State state = 0; state < domain.size(); ++state) {
    if (domain.number(state) != state) return false;
  }
  return true;
}

class DefinedSums {
 public:
  DefinedSums(const Question& question, std::span<const Term* const> definitions)
      : inlining_(definitions, question.model.variable_count(), [&](VarId v) {
          return !std::isnan(question.evidence.value(question.model.variable_of(v), v));
        }) {
    for (const Term* definition : definitions) {
      const formula::Origin origin = defined_value(*definition).node->origin;
      origins_.emplace(origin.source, origin.begin, origin.end);
    }
  }

  // Nothing, unless that leaves a long sum of small addends.
  [[nodiscard]] std::optional<Quantity> written_in(const Quantity& quantity) const {
    if (!quantity.sums.empty()) return std::nullopt;
    Quantity made = quantity;
    made.elements.clear();
    bool gains = false;
    for (const auto& [term, places] : quantity.elements) {
      for (Inlining::Piece& piece : inlining_.apply(term)) {
        if (piece.term.scope.size() > term.scope.size()) {
          if (!as_small_addends(piece.term)) return std::nullopt;
          gains = gains || piece.term.scope.size() > kLongDefinition;
        }
        made.elements.push_back(
            {std::move(piece.term), piece.rows.empty() ? places : select_rows(places, piece.rows)});
      }
    }
    return gains ? std::optional(std::move(made)) : std::nullopt;
  }

 private:
  [[nodiscard]] bool is_defined_state(const Node& node) const {
    return node.op == Op::locate &&
           origins_.contains({node.origin.source, node.origin.begin, node.origin.end});
  }

  // Lowering has checked that each sum is a state of its variable, so its state's number is itself.
  bool as_small_addends(Term& term) const {
    constexpr std::size_t kMostVariables = 3;
    const auto arena = std::make_shared<Arena>();
    TermExpression expression = *term.expression;
    expression.arenas.push_back(arena);
    expression.formula =
        arena->rewrite(expression.formula, [&](const Node& node, std::span<const Scalar> in) {
          if (is_defined_state(node) && counts_from_zero(detail_of<Domain>(node))) return in[0];
          if (node.op == Op::number && in[0].is(Op::locate) && is_defined_state(*in[0].node))
            return in[0].node->operands[0];
          return arena->remake(node, in);
        });
    term.expression = std::make_shared<const TermExpression>(std::move(expression));
    Arena scratch;
    return std::ranges::all_of(addends_of(scratch, term.expression->formula), [](Scalar addend) {
      return leaves_of(addend, Op::variable).size() <= kMostVariables;
    });
  }

  Inlining inlining_;
  std::set<std::tuple<const void*, std::uint32_t, std::uint32_t>> origins_;
};

}  // namespace

Query with_defined_sums(const Question& question) {
  Query query = question.query;
  const EngineInfo::Family family = about(query.engine).family;
  if (query.kind != Query::Kind::mean ||
      (family != EngineInfo::Family::automatic && family != EngineInfo::Family::exact))
    return query;
  const std::vector<const Term*> definitions = definitions_by_sums(question.model);
  if (definitions.empty()) return query;
  const DefinedSums sums(question, definitions);
  for (std::shared_ptr<const Quantity>& quantity : query.quantities) {
    if (std::optional<Quantity> made = sums.written_in(*quantity))
      quantity = std::make_shared<const Quantity>(std::move(*made));
  }
  return query;
}

}  // namespace sepset

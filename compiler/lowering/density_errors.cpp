#include "compiler/lowering/density_errors.hpp"

#include <fmt/core.h>

#include <cmath>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/explain.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "runtime/density/tape.hpp"

namespace sepset {
namespace {

using namespace semantics;

NoAnswer worded(const Model& model, const LoweredDensity& lowered,
                const continuous::Failure& failure) {
  std::string text = failure.what();
  const auto fill = [&](std::string_view gap, const auto& make) {
    if (const std::size_t at = text.find(gap); at != std::string::npos)
      text.replace(at, gap.size(), make());
  };
  fill("{term}", [&] {
    const Location place = locate(lowered.origins[failure.origin.value()].span);
    return fmt::format("the statement at {}:{}:{}", place.file, place.line, place.column);
  });
  fill("{variables}", [&] {
    return list_some(failure.variables.size(), [&](std::size_t i) -> std::string {
      const VarId v = failure.variables[i];
      return v < model.variable_count() ? "'" + model.name_of(v) + "'" : "a target";
    });
  });
  return {failure.reason(), text};
}

Diagnostic cause_of(const Term& term, const continuous::Undefined& undefined) {
  Arena arena;
  const Space space = undefined.terms.space();
  const Scalar value =
      arena.rewrite(undefined.terms.formula, [&](const Node& node, std::span<const Scalar> in) {
        if (continuous::is_leaf(node)) return Scalar(undefined.values[node.slot]);
        if (node.op == Op::input) return Scalar(space.leaf_at(node, undefined.instance, 0));
        return arena.remake(node, in);
      });
  if (value.failed()) {
    Diagnostic found = explain(value).diagnostic;
    if (found.location.line != 0) return found;
  }
  return error_at(term.expression->span, "this has no finite value");
}

[[noreturn]] void refuse_undefined(const Model& model, const LoweredDensity& lowered,
                                   const continuous::Undefined& undefined) {
  constexpr std::size_t kMostShown = 12;
  const Term& term = lowered.origins[undefined.terms.origin];
  Diagnostic error = cause_of(term, undefined);
  if (!term.plates.empty()) error.notes.push_back(term.expression->describe(undefined.instance));
  std::string values;
  const std::size_t parents = undefined.values.size() - undefined.terms.children;
  for (std::size_t c = 0; c < std::min(parents, kMostShown); ++c) {
    const VarId v = undefined.terms.scope[c][undefined.instance];
    if (v >= model.variable_count()) continue;
    const Domain& domain = model.variable_of(v).domain;
    const double value = undefined.values[c];
    values += fmt::format(
        "{} {} = {}", values.empty() ? "when" : ",", model.name_of(v),
        domain.finite() ? domain.text(static_cast<State>(value)) : fmt::format("{:.6g}", value));
  }
  if (!values.empty()) error.notes.push_back(values);
  throw InputError(std::move(error));
}

void require_uncut_counts(const Model& model, const LoweredDensity& lowered,
                          std::span<const double> point, const Context& context) {
  constexpr double kLeastKept = 0.99;
  for (const continuous::Terms& terms : lowered.cut_counts) {
    if ((terms.formula.depends() & ~kInstance) == 0) continue;
    continuous::Tape tape(terms, {&terms.formula, 1}, context);
    tape.run(point.data(), [&] {
      for (std::size_t i = 0; i < tape.size(); ++i) {
        if (const bool cut = tape[0][i] > -std::log(kLeastKept); !cut) continue;
        const Variable& variable = model.variable_of(terms.scope.back()[0]);
        throw InputError(error_at(
            lowered.origins[terms.origin].expression->span,
            fmt::format("the range of '{}', {}, cuts off {:.3g}% of this count, by a share that "
                        "hidden variables change",
                        variable.name, variable.domain.describe(), -100 * std::expm1(-tape[0][i])),
            "widen the range, or make it 'int'; if larger counts cannot occur, put truncated(...) "
            "around the distribution"));
      }
    });
  }
}

}  // namespace

continuous::Outcome in_model_terms(const Model& model, const LoweredDensity& lowered,
                                   const Context& context,
                                   FunctionRef<continuous::Outcome()> solve) {
  try {
    continuous::Outcome outcome = solve();
    if (!outcome.point.empty()) require_uncut_counts(model, lowered, outcome.point, context);
    return outcome;
  } catch (const continuous::Failure& failure) {
    throw worded(model, lowered, failure);
  } catch (const continuous::Undefined& undefined) {
    refuse_undefined(model, lowered, undefined);
  }
}

}  // namespace sepset

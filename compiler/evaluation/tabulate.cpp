#include "compiler/evaluation/tabulate.hpp"

#include <fmt/core.h>

#include <cmath>

#include "compiler/evaluation/explain.hpp"
#include "compiler/evaluation/hoisting.hpp"
#include "compiler/limits.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

using formula::Evaluator, formula::lanes_within;

Evaluator compiled(Scalar formula, const Space& space, Need need) {
  Evaluator evaluator(formula, space, need);
  const double operations = evaluator.operations(space);
  if (operations <= limits::kEvaluations) return evaluator;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("evaluating one statement takes {} operations, past the limit of {}",
                             format_count(operations), format_count(limits::kEvaluations)));
}

}  // namespace

void evaluate_batch(Scalar formula, const Space& space, const Context& context, Sink take) {
  compiled(formula, space, Need::exact).run(space, context, take);
}

void check_run(Scalar formula, const Space& space, const Bounds& bounds, const Run& run) {
  const std::size_t count = run.values.size();
  if (run.rests.empty() && lanes_within(run.values.data(), count, bounds.low, bounds.high)) return;
  const bool by_sign = bounds.need == Need::size && !run.rests.empty();
  std::size_t i = 0;
  double value = 0;
  for (; i < count; ++i) {
    value = by_sign ? Precise{run.values[i], run.rests[i]}.clamped() : run.values[i];
    if (std::isnan(value) || value < bounds.low || value > bounds.high) break;
  }
  if (i == count) return;
  const auto size = static_cast<std::size_t>(space.entries());
  const std::size_t instance = (run.point + i) / size;
  const std::size_t entry = (run.point + i) % size;
  const auto leaves = [&](const Node& leaf) { return space.leaf_at(leaf, instance, entry); };
  Error error = std::isnan(value)
                    ? explain_at(formula, leaves)
                    : Error(error_at(bounds.span, fill_in(bounds.complaint, value)), true);
  error.instance = instance;
  error.entry = entry;
  throw Error(error);
}

Numbers evaluate_all(Scalar formula, const Space& space, const Context& context) {
  return compiled(formula, space, Need::exact).table(space, context, [](const Run&) {});
}

Numbers tabulate(Scalar formula, const Space& space, const Context& context, const Bounds& bounds) {
  Arena arena;
  const Scalar quicker = with_parts_hoisted(arena, formula, space, context);
  return compiled(quicker, space, bounds.need).table(space, context, [&](const Run& run) {
    check_run(formula, space, bounds, run);
  });
}

}  // namespace sepset::semantics

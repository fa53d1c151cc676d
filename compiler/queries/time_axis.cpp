#include "compiler/queries/time_axis.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "compiler/diagnostics/error.hpp"
#include "compiler/limits.hpp"

namespace sepset {
namespace {

using semantics::fail;

bool counts_up(const Domain& indices) {
  constexpr double kLargestIndex = 0x1p52;
  if (indices.kind() != Domain::Kind::numeric) return false;
  const double first = indices.size() > 0 ? indices.number(0) : 0;
  return first == std::floor(first) && std::abs(first) < kLargestIndex &&
         indices == Domain::range(first, indices.size());
}

std::vector<const Variable*> arrays_of(const Model& model, const Query& query) {
  constexpr const char* kExample = "write filtered(z, on = y), for hidden z and observed y";
  if (query.targets.empty()) fail(query.span, "'filtered' needs a target", kExample);
  if (query.on.empty()) fail(query.span, "'filtered' needs the setting 'on'", kExample);
  std::vector<const Variable*> arrays;
  for (const std::vector<Target>* list : {&query.targets, &query.on}) {
    for (const Target& target : *list) {
      const Variable& variable = model.variables[target.variable];
      if (variable.axes.empty()) {
        fail(query.span, fmt::format("'{}' is no array, so it has no time axis", variable.name),
             list == &query.on ? "evidence that is not in 'on' counts at every step"
                               : fmt::format("to follow it, filter an array of copies: "
                                             "'plate t in 0..<T {{ copy[t] := {} }}'",
                                             variable.name));
      }
      if (arrays.empty() || arrays.back() != &variable) arrays.push_back(&variable);
    }
  }
  return arrays;
}

}  // namespace

TimeAxis::TimeAxis(const Model& model, const Query& query) : model_(model) {
  const std::vector<const Variable*> arrays = arrays_of(model, query);
  const Domain common = arrays[0]->axes[0].indices();
  for (const Variable* array : arrays) {
    const Domain own = array->axes[0].indices();
    if (own == common) continue;
    by_position_ = false;
    if (counts_up(own) && counts_up(common)) continue;
    fail(query.span,
         fmt::format("'{}' runs over {} and '{}' over {}, so they share no time axis",
                     arrays[0]->name, common.describe(), array->name, own.describe()),
         "the first axes must be the same, or ranges of whole numbers");
  }
  bool any = false;
  for (const Target& target : query.targets) {
    const VarRange range = model.range_of(target);
    if (range.count == 0) continue;
    const Variable& variable = model.variables[target.variable];
    const std::int64_t begin = time_of(variable, range.first);
    const std::int64_t end = time_of(variable, range.end() - 1);
    first_ = any ? std::min(first_, begin) : begin;
    last_ = any ? std::max(last_, end) : end;
    any = true;
  }
  if (std::cmp_greater_equal(last_ - first_, limits::kVariables)) {
    fail(query.span, "the targets' indices are too far apart for one time axis");
  }
}

std::int64_t TimeAxis::time_of(const Variable& variable, VarId v) const {
  const Axis& axis = variable.axes[0];
  const auto row =
      static_cast<std::int64_t>((v - variable.range.first) / (variable.range.count / axis.size));
  return by_position_ || !axis.labels ? row : row + std::llround(axis.labels->number(0));
}

}  // namespace sepset

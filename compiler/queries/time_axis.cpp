#include "compiler/queries/time_axis.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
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
  axis_ = std::min(first_varying_axis(query.targets), first_varying_axis(query.on));
  if (std::ranges::any_of(arrays, [&](const Variable* a) { return a->axes.size() <= axis_; }))
    axis_ = 0;
  const Domain common = arrays[0]->axes[axis_].indices();
  for (const Variable* array : arrays) {
    const Domain own = array->axes[axis_].indices();
    if (own == common) continue;
    by_position_ = false;
    if (counts_up(own) && counts_up(common)) continue;
    fail(query.span,
         fmt::format("'{}' runs over {} and '{}' over {}, so they share no time axis",
                     arrays[0]->name, common.describe(), array->name, own.describe()),
         "the time axes must be the same, or ranges of whole numbers");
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

VarId TimeAxis::stride_of(const Variable& variable, std::size_t axis) {
  VarId stride = 1;
  for (const Axis& later : std::span(variable.axes).subspan(axis + 1))
    stride *= static_cast<VarId>(later.size);
  return stride;
}

std::size_t TimeAxis::index_along(const Variable& variable, std::size_t axis, VarId v) {
  return (v - variable.range.first) / stride_of(variable, axis) % variable.axes[axis].size;
}

// Past every axis, if each array has only one element among them.
std::size_t TimeAxis::first_varying_axis(std::span<const Target> targets) const {
  std::size_t first = std::numeric_limits<std::size_t>::max();
  std::map<std::size_t, VarId> one_of;
  for (const Target& target : targets) {
    if (!target.element) return 0;
    const Variable& variable = model_.variables[target.variable];
    const VarId other = one_of.try_emplace(target.variable, *target.element).first->second;
    for (std::size_t a = 0; a < std::min(first, variable.axes.size()); ++a) {
      if (index_along(variable, a, other) != index_along(variable, a, *target.element)) first = a;
    }
  }
  return first;
}

// By the first instance of each term.
bool TimeAxis::is_linked_only_across(const Variable& variable) const {
  bool across = false;
  for (const Term& term : model_.terms) {
    std::optional<std::size_t> step;
    for (const IndexColumn& column : term.scope) {
      if (term.count == 0 || !variable.range.contains(column[0])) continue;
      const std::size_t own = index_along(variable, axis_, column[0]);
      if (step && own != step) return false;
      across = across || step.has_value();
      step = own;
    }
  }
  return across;
}

std::optional<Diagnostic> TimeAxis::doubt(const Evidence& evidence, const Query& query) const {
  const auto has_evidence = [&](const Target& target) {
    const VarRange range = model_.range_of(target);
    for (VarId v = range.first; v < range.end(); ++v) {
      if (evidence.mentions(model_.variables[target.variable], v)) return true;
    }
    return false;
  };
  if (evidence.conditions().empty() && std::ranges::none_of(query.on, has_evidence)) {
    return warning_at(
        query.span,
        fmt::format("query '{}' has no evidence in 'on', so it gives the marginals", query.name),
        "what 'observe' says arrives step by step; a 'require' holds from the start");
  }
  const Variable& first = model_.variables[query.targets[0].variable];
  if (axis_ > 0 || first.axes.size() == 1 || !is_linked_only_across(first)) return std::nullopt;
  return warning_at(
      query.span,
      fmt::format("time is the first axis of '{}', but its terms link it along another",
                  first.name),
      fmt::format("for a series in each row, put time first, or filter one row: {}[0]",
                  first.name));
}

std::int64_t TimeAxis::time_of(const Variable& variable, VarId v) const {
  const Axis& axis = variable.axes[axis_];
  const auto row = static_cast<std::int64_t>(index_along(variable, axis_, v));
  return by_position_ || !axis.labels ? row : row + std::llround(axis.labels->number(0));
}

}  // namespace sepset

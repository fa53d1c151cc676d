#include "runtime/engines/mcmc/mistakes.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "runtime/density/tape.hpp"
#include "runtime/engines/mcmc/conditionals/walls.hpp"
#include "runtime/formula/trace.hpp"

namespace sepset::continuous {
namespace {

using formula::Node, formula::Op;

// Whether a number has been rounded onto, or nearly onto, an end of its domain.
bool is_extreme(double x, Support support) {
  constexpr double kLargest = 1e100;
  if (const bool moderate = std::abs(x) < kLargest; !moderate) return true;
  return (support >= Support::positive && x < 1 / kLargest) ||
         (support >= Support::probability && x >= 1);
}

bool is_mistake(const Density& density, const Terms& terms, std::size_t row,
                std::span<const double> point) {
  const formula::Space space = terms.space();
  bool extreme = false;
  formula::Builder builder;
  const Scalar value =
      builder.rewrite(terms.formula, [&](const Node& node, std::span<const Scalar> in) -> Scalar {
        if (node.op == Op::input) return space.leaf_at(node, row, 0);
        if (!is_leaf(node)) return builder.remake(node, in);
        const VarId v = terms.scope[node.slot][row];
        extreme = extreme || (density.roles[v] != Role::observed &&
                              is_extreme(point[v], density.array_of(v).support));
        return point[v];
      });
  if (extreme || !value.failed() || is_out_of_bounds(terms, row, point.data())) return false;
  const formula::Trace trace(value, [](const Node&) { return formula::kNaN; });
  return std::ranges::none_of(trace.culprit(*value.node).inputs(), [&](Scalar operand) {
    return trace(operand).out_of_range() || std::isinf(trace(operand).value);
  });
}

Buffer<double> values_at(const Terms& terms, std::span<const double> point,
                         const Context& context) {
  Buffer<double> values;
  Tape tape(terms, {&terms.formula, 1}, context);
  tape.run(point.data(), [&] {
    for (std::size_t i = 0; i < tape.size(); ++i) values.push_back(tape[0][i]);
  });
  return values;
}

bool is_plausible(const Density& density, std::span<const double> point,
                  std::span<const double> typical, const Context& context) {
  constexpr double kLargestRise = 10;
  double rise = 0;
  for (const Terms& terms : density.terms) {
    const Buffer<double> there = values_at(terms, point, context);
    const Buffer<double> here = values_at(terms, typical, context);
    for (std::size_t i = 0; i < terms.count; ++i)
      rise += std::isnan(there[i]) ? 0 : there[i] - here[i];
  }
  return rise < kLargestRise;
}

}  // namespace

double largest_number(const Density& density) {
  double largest = 1;
  const auto see = [&](double x) {
    if (std::abs(x) < 1e300) largest = std::max(largest, std::abs(x));
  };
  for (VarId v = 0; v < density.variable_count(); ++v) {
    if (density.roles[v] == Role::observed) see(density.values[v]);
  }
  std::unordered_set<const void*> arrays;
  for (const std::vector<Terms>* groups : {&density.terms, &density.definitions}) {
    for (const Terms& terms : *groups) {
      const formula::Space space = terms.space();
      for (const Node* node : formula::Order(terms.formula).nodes) {
        for (const Scalar operand : node->inputs()) {
          see(operand.value);
          if (node->op == Op::multiply || node->op == Op::divide) see(1 / operand.value);
        }
        if (node->op == Op::gather && arrays.insert(node->detail).second)
          std::ranges::for_each(node->array().values, see);
        for (std::size_t i = 0; node->op == Op::input && i < terms.count; ++i)
          see(space.leaf_at(*node, i, 0));
      }
    }
  }
  return largest;
}

void refuse_if_mistaken(const Density& density, std::span<const double> suspect,
                        std::span<const double> typical, const Context& context) {
  for (const std::vector<Terms>* groups : {&density.definitions, &density.terms}) {
    for (const Terms& terms : *groups) {
      const Buffer<double> values = values_at(terms, suspect, context);
      const std::size_t row =
          std::ranges::find_if(values, [](double x) { return std::isnan(x); }) - values.begin();
      if (row == terms.count || !is_mistake(density, terms, row, suspect)) continue;
      if (!typical.empty()) {
        Buffer<double> inside(typical.size());
        std::ranges::transform(suspect, typical, inside.begin(), nudged);
        if (!is_mistake(density, terms, row, inside)) continue;
      }
      if (typical.empty() || is_plausible(density, suspect, typical, context))
        throw Undefined(terms, row, suspect);
      // The rest of a suspect may be far out for no reason.
      Buffer<double> blend(typical.begin(), typical.end());
      for (const IndexColumn& column : terms.scope) {
        const VarId v = column[row];
        if (density.roles[v] == Role::defined || density.array_of(v).support == Support::simplex)
          continue;
        blend[v] = suspect[v];
        if (is_mistake(density, terms, row, blend) &&
            is_plausible(density, blend, typical, context))
          throw Undefined(terms, row, blend);
        blend[v] = typical[v];
      }
    }
  }
}

void require_held(const Density& density) {
  std::vector<bool> held(density.variable_count());
  for (const std::vector<Terms>* groups : {&density.terms, &density.definitions}) {
    for (const Terms& terms : *groups) {
      for (const IndexColumn& column : terms.scope) {
        for (std::size_t i = 0; i < instances_to_visit(column, terms.count); ++i)
          held[column[i]] = true;
      }
    }
  }
  std::vector<VarId> loose;
  for (const Array& array : density.arrays) {
    if (array.support == Support::finite || array.support >= Support::probability) continue;
    for (VarId v = array.range.first; v < array.range.end(); ++v) {
      if (density.roles[v] == Role::hidden && !held[v]) loose.push_back(v);
    }
  }
  if (loose.empty()) return;
  throw Failure(NoAnswer::Reason::unsupported,
                "the posterior is improper: no term holds {variables}; add a prior with '~'",
                loose);
}

void require_no_runaway(const Density& density, std::span<const Buffer<double>> points) {
  constexpr double kFar = 1e6;
  constexpr double kFarthest = 1e100;
  const double far = kFar * largest_number(density);
  std::vector<bool> has_prior(density.variable_count());
  for (const Terms& terms : density.terms) {
    for (const IndexColumn& child : std::span(terms.scope).last(terms.children)) {
      for (std::size_t i = 0; i < terms.count; ++i) has_prior[child[i]] = true;
    }
  }
  std::vector<VarId> loose;
  for (const Array& array : density.arrays) {
    // A positive number may be a variance or a precision.
    const bool positive = array.support >= Support::positive;
    for (VarId v = array.range.first; v < array.range.end(); ++v) {
      if (density.roles[v] != Role::hidden) continue;
      const auto count = [&](auto is_far) {
        return std::ranges::count_if(points,
                                     [&](const Buffer<double>& point) { return is_far(point[v]); });
      };
      const auto is_loose = [&](double x) {
        return std::abs(x) > (positive ? std::pow(far, 4) : far) || (positive && x < 1 / kFarthest);
      };
      // A vague prior may take a chain that far too, but seldom all of them.
      if (has_prior[v]
              ? count([&](double x) { return std::abs(x) > far * kFarthest; }) == std::ssize(points)
              : 2 * count(is_loose) >= std::ssize(points)) {
        loose.push_back(v);
      }
    }
  }
  if (loose.empty()) return;
  throw Failure(
      NoAnswer::Reason::unsupported,
      "the posterior is improper, or nearly so: the chains of {variables} run off without "
      "limit; add a prior, or narrow it",
      loose);
}

}  // namespace sepset::continuous

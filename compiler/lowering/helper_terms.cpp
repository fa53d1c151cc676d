#include "compiler/lowering/helper_terms.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/lowering/formula_terms.hpp"
#include "compiler/lowering/sweep_order.hpp"

namespace sepset::semantics {
namespace {

// Judges by declarations: only an array whose elements meet in no other term counts as untied.
bool may_be_tied(const Part& part) {
  const GraphBuilder& builder = part.builder;
  const Model& model = builder.model();
  const auto is_scalar = [&](const IndexColumn& column) {
    return model.variable_of(column[0]).range.count == 1;
  };
  if (2 * std::ranges::count_if(part.scope, is_scalar) > std::ssize(part.scope)) return true;
  return std::ranges::any_of(model.terms, [&](const Term& term) {
    if (term.count == 1 && term.expression == part.term.expression) return false;
    std::vector<std::size_t> arrays;
    for (const IndexColumn& column : term.scope) {
      const bool seen = !std::isnan(builder.value_of(column[0])) &&
                        !std::isnan(builder.value_of(column[term.count - 1]));
      if (seen || is_scalar(column) || !builder.domain_of(column[0]).finite()) continue;
      const std::size_t array = model.declaration_of(column[0]);
      if (std::ranges::count(arrays, array) > 0) return true;
      arrays.push_back(array);
    }
    return false;
  });
}

// What a shift by `shift` states changes in one line of a table, as a share of the area above or
// below it: a step passes, and a spike does not. NaN if the line is level.
double change_by_shift(std::span<const double> line, std::size_t shift) {
  const auto [least, most] = std::ranges::minmax(line);
  double change = 0;
  double below = 0;
  double above = 0;
  for (std::size_t s = 0; s < line.size(); ++s) {
    change += std::abs(line[std::min(s + shift, line.size() - 1)] - line[s]);
    below += line[s] - least;
    above += most - line[s];
  }
  return least == most ? kNaN : change / std::min(below, above);
}

}  // namespace

SumSetting sum_setting(const Part& part, std::size_t row, std::vector<VarId> places) {
  constexpr double kRoundingStates = 1U << 23;  // for all instances
  constexpr double kLeastStates = 1U << 16;     // for one
  GraphBuilder& builder = part.builder;
  SumSetting setting{.tied = [&part] { return may_be_tied(part); }};
  setting.order = [&part, row](std::span<const std::uint32_t> slots) {
    std::vector<VarId> variables;
    variables.reserve(slots.size());
    for (const std::uint32_t slot : slots) variables.push_back(part.scope[slot][row]);
    return sweep_order(variables, part.builder);
  };
  if (!builder.notes_children()) {
    setting.known = &builder.sums();
    setting.places = std::move(places);
  }
  if (builder.rounds_sums) {
    setting.rounding_states =
        std::max(kLeastStates, kRoundingStates / static_cast<double>(part.term.count));
  }
  return setting;
}

bool add_common_chain(const Part& whole, const Slice& slice) {
  constexpr State kFewStates = 64;
  GraphBuilder& builder = whole.builder;
  if (slice.count == 1 || builder.notes_children() || whole.term.row > 1) return false;
  // Instances that sum the same variables share one total instead.
  const auto stays = [&](const IndexColumn& c) { return c[slice.row(0)] == c[slice.row(1)]; };
  if (2 * std::ranges::count_if(whole.scope, stays) > std::ssize(whole.scope)) return false;
  Part part = whole.afresh();
  Bound bound = part.bind(slice);
  const bool has_child = bound.space.axes.back().slot == part.child;
  HelperChains chains(part.arena, part.sizes, has_child ? part.child : std::nullopt, part.term.span,
                      builder.context(), sum_setting(part, slice.row(0), {}));
  std::vector<IndexColumn> columns(part.scope.size());
  for (const Space::Axis& axis : bound.space.axes) {
    if (!slice.folded[axis.slot])
      columns[axis.slot] = builder.place_of(slice.of(part.scope[axis.slot]), slice.count);
  }
  Entries tables;
  try {
    bound.formula = chains.narrow(bound.formula);
    if (chains.empty()) return false;
    bound.space.axes = chains.axes_of(bound.formula);
    if ((bound.formula.depends() & kInstance) == 0) bound.space.count = 1;
    // An instance by itself may cut a long total short.
    const auto is_long = [](const Link& link) { return link.own.size > kFewStates; };
    if (is_wide(bound.space) || (has_child && defined_state(part, bound)) ||
        (bound.space.count > 1 &&
         (std::ranges::any_of(chains.links(), is_long) || bound.space.entries() > 4096)))
      return false;
    const std::size_t count = part.picks_child(slice) ? slice.count : bound.space.count;
    builder.price(static_cast<double>(count) * bound.space.entries());
    tables = part.values(bound, slice);
  } catch (const Error&) {
    return false;
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::too_large) throw;
    return false;
  }
  chains.commit(columns, slice.count, builder);
  FactorGroup group{.count = slice.count, .conditional = has_child && !slice.folded.back()};
  std::size_t size = 1;
  for (const Space::Axis& axis : bound.space.axes) {
    if (axis.slot < slice.folded.size() && slice.folded[axis.slot]) continue;
    group.scope.push_back(columns[axis.slot]);
    size *= group.shape.emplace_back(axis.size);
  }
  group.tables = tables.values.size() == size
                     ? Tables::shared(tables.scale, std::move(tables.values))
                     : Tables::packed(tables.scale, size, std::move(tables.values));
  builder.add(std::move(group));
  return true;
}

std::optional<Scalar> defined_state(const Part& part, const Bound& bound) {
  constexpr State kFewStates = 32;
  if (part.term.kind != Term::Kind::deterministic || !bound.formula.is(Op::equal) ||
      bound.space.axes.size() < 2 || bound.space.axes.back().size <= kFewStates)
    return std::nullopt;
  const std::span<const Scalar> in = bound.formula.node->operands;
  if (!in[1].is(Op::axis) || in[1].node->slot != part.child) return std::nullopt;
  return in[0];
}

Tables definition_table(Scalar state, Space space, GraphBuilder& builder) {
  constexpr double kDoublesPerRow = 8;
  std::vector<State> shape;
  shape.reserve(space.axes.size());
  for (const Space::Axis& axis : space.axes) shape.push_back(axis.size);
  space.axes.pop_back();
  builder.price(kDoublesPerRow * space.entries());
  Buffer<double> states = evaluate_all(state, space, builder.context()).values;
  std::ranges::replace_if(states, [](double x) { return std::isnan(x); }, 0.0);
  return determined_table(std::move(shape), states);
}

bool bears_rounding(const HelperChains& chains, const Space& space, const Entries& table,
                    bool conditional) {
  constexpr double kMostChange = 0.05;
  const Buffer<double>& values = table.values;
  for (const LongSums::Rounding& rounding : chains.roundings()) {
    const auto axis = std::ranges::find(space.axes, rounding.axis.slot, &Space::Axis::slot);
    if (axis == space.axes.end()) return false;
    std::size_t stride = 1;
    for (auto later = axis + 1; later != space.axes.end(); ++later) stride *= later->size;
    const auto size = static_cast<std::size_t>(axis->size);
    if (values.size() != static_cast<std::size_t>(space.entries()))
      stride /= space.axes.back().size;  // the child has been picked
    bool level = true;
    std::vector<double> line(size);
    for (std::size_t k = 0; k < values.size() / size; ++k) {
      for (std::size_t s = 0; s < size; ++s) {
        const double value = values[(k / stride * size + s) * stride + k % stride];
        line[s] = table.scale == Tables::Scale::energy ? value : -std::log(value);
      }
      const auto [least, most] = std::ranges::minmax(line);
      if (least == kInfinity) continue;
      if (most == kInfinity && !conditional) return false;  // a constraint has to hold exactly
      for (double& entry : line) entry = std::exp(least - entry);
      const double change = change_by_shift(line, 1 + static_cast<std::size_t>(rounding.usual));
      if (change > kMostChange) return false;
      level = level && std::isnan(change);
    }
    if (level) return false;
  }
  return true;
}

}  // namespace sepset::semantics

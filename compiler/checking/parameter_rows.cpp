#include "compiler/checking/parameter_rows.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/families.hpp"
#include "compiler/checking/rows.hpp"
#include "compiler/evaluation/explain.hpp"

namespace sepset::semantics {
namespace {

bool is_complement(Scalar x, Scalar of) {
  return x.is(Op::subtract) && x.node->operands[0].is(1.0) && x.node->operands[1] == of;
}

bool is_whole_simplex(const Model& model, std::span<const Scalar> row) {
  std::vector<std::size_t> indices;
  for (const Scalar p : row) {
    if (!p.is(Op::parameter) || !p.node->operands[0].constant()) return false;
    indices.push_back(static_cast<std::size_t>(p.node->operands[0].value));
  }
  std::ranges::sort(indices);
  const learning::ParameterBlock& block = model.parameters[row[0].node->slot].block;
  return block.space == learning::ParameterBlock::Space::simplex && block.order == row.size() &&
         indices[0] >= block.first && (indices[0] - block.first) % block.order == 0 &&
         indices.back() - indices[0] < block.order &&
         std::ranges::adjacent_find(indices) == indices.end();
}

// In one pass, since the items of a normalized row share their sum.
bool on_real_variable(const Model& model, std::span<const Scalar> row) {
  return std::ranges::any_of(Order(row, kState).nodes, [&](const Node* node) {
    return node->op == Op::variable &&
           model.variables[node->slot].domain.kind() == Domain::Kind::real;
  });
}

// Where each of `states` stands among `parts`; nothing unless all do.
std::optional<Numbers> positions_among(const Domain& parts, const Domain& states) {
  Numbers positions;
  for (State k = 0; k < states.size(); ++k) {
    const std::optional<State> position = parts.find_text(states.text(k));
    if (!position) return std::nullopt;
    positions.values.push_back(*position);
  }
  return positions;
}

// An observed row sums to 1 only within a tolerance.
Scalar share_of_row(Specializer& s, const Value& row, Scalar entry) {
  Scalar sum = 0.0;
  for_each_leaf(s, row,
                [&](const Value& item) { sum = s.make(Op::add, {sum, as_number(s, item)}); });
  return s.make(Op::divide, {entry, within(s, {Number{sum}, row.span}, 1 - kSumTolerance,
                                           1 + kSumTolerance, kNotASimplex)});
}

}  // namespace

bool is_simplex(const Value& value) {
  if (const auto* variables = value.as<Variables>()) {
    return variables->declared->domain->simplex_parts() != nullptr &&
           variables->shape().size() == 1;
  }
  const Labels* labels = labels_of(value);
  if (labels == nullptr || !labels->simplex) return false;
  return (value.is<Array>() ? value.as<Array>()->shape() : value.as<FormulaArray>()->shape())
             .size() == 1;
}

Scalar simplex_entry(Specializer& s, const Value& row, const Declared& child, Scalar state) {
  const Domain& states = *child.domain;
  const auto* variables = row.as<Variables>();
  const DomainPtr& own =
      variables != nullptr ? variables->declared->labels.back() : labels_of(row)->axes.back();
  const std::size_t size = length_of(s, row);
  bool fits = size == static_cast<std::size_t>(states.size());
  if (fits && own && *own != states) {
    s.session.charge(size, row.span);
    std::optional<Numbers> positions = positions_among(*own, states);
    fits = positions || variables != nullptr;  // a row of variables is also a plain list
    if (positions) state = s.arena()->gather(*std::move(positions), state);
  }
  if (!fits) {
    fail(row.span,
         fmt::format("{} is a simplex over {}, but '{}' has the {} states {}",
                     mention(row.span.text()),
                     own ? own->describe() : fmt::format("{} state{}", size, size == 1 ? "" : "s"),
                     child.name, states.size(), states.describe()));
  }
  const Scalar entry = as_number(s, element_at(s, row, state, row.span));
  return variables != nullptr ? share_of_row(s, row, entry) : entry;
}

std::optional<std::vector<Scalar>> row_that_sums_to_one(Specializer& s,
                                                        std::span<const Value> items) {
  std::vector<Scalar> row;
  for (const Value& item : items) {
    const auto* variable = item.as<Variables>();
    if (variable == nullptr
            ? !item.is<Number>()
            : is_sequence(item) || variable->declared->domain->kind() != Domain::Kind::real) {
      return std::nullopt;
    }
    row.push_back(as_number(s, item));
  }
  if (std::ranges::none_of(row, on_parameter) && !on_real_variable(s.session.model(), row))
    return std::nullopt;
  std::vector<Scalar> parts = row;
  std::erase(parts, Scalar(0.0));
  if (is_whole_simplex(s.session.model(), parts)) return row;
  if (parts.size() != 2 ||
      !(is_complement(parts[0], parts[1]) || is_complement(parts[1], parts[0])))
    return std::nullopt;
  for (std::size_t k = 0; k < row.size(); ++k) row[k] = probability_within(s, items[k], kRounding);
  return row;
}

}  // namespace sepset::semantics

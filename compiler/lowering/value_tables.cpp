#include "compiler/lowering/value_tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/evaluation/explain.hpp"
#include "compiler/lowering/chains.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/formula_terms.hpp"
#include "compiler/lowering/helper_terms.hpp"
#include "compiler/lowering/part.hpp"

namespace sepset::semantics {
namespace {

bool holds_sum(Scalar formula) { return !leaves_of(formula, Op::axis).empty(); }

// The sum in `factor * sum`, if the addend is that.
const Node* scaled_sum(Scalar addend) {
  if (addend.is(Op::axis)) return addend.node;
  if (!addend.is(Op::multiply)) return nullptr;
  const std::span<const Scalar> in = addend.node->operands;
  return !in[0].on_state() && in[1].is(Op::axis) ? in[1].node : nullptr;
}

class QuantityTabler {
 public:
  QuantityTabler(const Quantity& quantity, const Tabling& tabling, GraphBuilder& builder)
      : quantity_(quantity), tabling_(tabling), builder_(builder) {}

  std::vector<ValueTables> run() && {
    const bool as_plates = quantity_.sums.empty() || (tabling_.split && is_linear());
    if (!as_plates && quantity_.written_out.empty()) refuse();
    for (const auto& [term, places] : as_plates ? quantity_.elements : quantity_.written_out) {
      builder_.context().throw_if_stopped();
      add(term, term.expression->formula, places);
    }
    return std::move(tables_);
  }

 private:
  [[noreturn]] void refuse() const {
    throw NoAnswer(
        NoAnswer::Reason::too_large,
        fmt::format("{} cannot answer '{}', which depends on too many variables at once; use {} or "
                    "{}, which estimate it from draws",
                    tabling_.engine, quantity_.name, AutoOptions::kName, GibbsOptions::kName));
  }

  // Whether the long sums are only scaled and added, and not once for each of many elements.
  bool is_linear() {
    constexpr std::size_t kMostUsesOfSum = 16;
    std::size_t uses = 0;
    for (const Quantity::Elements& elements : quantity_.elements) {
      for (const Scalar addend : addends_of(*arena_, elements.term.expression->formula)) {
        if (!holds_sum(addend)) continue;
        if (scaled_sum(addend) == nullptr) return false;
        ++uses;
      }
    }
    return uses <= kMostUsesOfSum * quantity_.sums.size();
  }

  void add(const Term& term, Scalar formula, const IndexColumn& places) {
    if (!tabling_.split) {
      add_piece(term, formula, places);
      return;
    }
    const auto wide = [&](Scalar piece) {
      Space space;
      for (const std::uint32_t c : columns_of(piece, *term.expression)) {
        space.axes.push_back({c, std::max(1, builder_.domain_of(term.scope[c][0]).size())});
      }
      return is_wide(space);
    };
    const auto narrow = [&](Scalar piece) { return !wide(piece); };
    const Splitting splitting{wide, narrow};
    for (const Scalar addend :
         addends_of(*arena_, formula, holds_sum(formula) ? nullptr : &splitting)) {
      const Node* sum = scaled_sum(addend);
      if (sum == nullptr) {
        add_piece(term, addend, places);
        continue;
      }
      const Scalar factor = addend.is(Op::axis) ? 1.0 : addend.node->operands[0];
      for (const Term& part : quantity_.sums[sum->slot]) {
        add(part, arena_->make(Op::multiply, {factor, part.expression->formula}, quantity_.span),
            IndexColumn::single(places[0]));
      }
    }
  }

  void add_piece(const Term& term, Scalar piece, const IndexColumn& places) {
    const auto part =
        std::make_shared<Part>(term, piece, columns_of(piece, *term.expression), builder_);
    for (const Slice& slice : split_by_evidence(part->scope, term.count, builder_)) {
      const Bound bound = part->bind(slice);
      if (!tabling_.chains || !is_wide(bound.space)) {
        std::vector<IndexColumn> scope;
        scope.reserve(bound.space.axes.size());
        for (const Space::Axis& axis : bound.space.axes) {
          scope.push_back(builder_.place_of(slice.of(part->scope[axis.slot]), slice.count));
        }
        add_tables(part, bound, slice, std::move(scope), places);
        continue;
      }
      for (std::size_t i = 0; i < slice.count; ++i) {
        builder_.context().throw_if_stopped();
        const Slice one{1, Selection(1, static_cast<std::uint32_t>(slice.row(i))), slice.folded};
        add_chain(
            std::make_shared<Part>(term, piece, columns_of(piece, *term.expression), builder_), one,
            places);
      }
    }
  }

  void add_chain(const std::shared_ptr<Part>& part, const Slice& one, const IndexColumn& places) {
    Bound bound = part->bind(one);
    std::vector<VarId> in_graph(part->scope.size());
    for (const Space::Axis& axis : bound.space.axes) {
      in_graph[axis.slot] = builder_.place_of(part->scope[axis.slot][one.row(0)]);
    }
    HelperChains chains(part->arena, part->sizes, std::nullopt, quantity_.span, builder_.context(),
                        sum_setting(*part, one.row(0), in_graph));
    try {
      bound.formula = chains.narrow(bound.formula);
      bound.space.axes = chains.axes_of(bound.formula);
      if (bound.space.entries() > tabling_.most_entries) refuse();
      if (!chains.empty()) chains.commit(in_graph, builder_);
    } catch (const NoAnswer& error) {
      if (error.reason() != NoAnswer::Reason::too_large) throw;
      refuse();
    }
    std::vector<IndexColumn> scope;
    scope.reserve(bound.space.axes.size());
    for (const Space::Axis& axis : bound.space.axes) {
      scope.push_back(IndexColumn::single(in_graph[axis.slot]));
    }
    add_tables(part, bound, one, std::move(scope), places);
  }

  void add_tables(const std::shared_ptr<Part>& part, const Bound& bound, const Slice& slice,
                  std::vector<IndexColumn> scope, const IndexColumn& places) {
    if (bound.space.entries() > tabling_.most_entries) refuse();
    ValueTables tables{.count = slice.count,
                       .scope = std::move(scope),
                       .size = static_cast<std::size_t>(bound.space.entries()),
                       .places = slice.of(places)};
    for (const Space::Axis& axis : bound.space.axes) tables.shape.push_back(axis.size);
    builder_.price(static_cast<double>(bound.space.count) * bound.space.entries());
    tables.values = evaluate_all(bound.formula, bound.space, builder_.context()).values;
    if (!std::ranges::all_of(tables.values, [](double x) { return std::isfinite(x); })) {
      tables.fault = [&quantity = quantity_, arena = arena_, part, bound, slice](
                         std::size_t instance, std::size_t entry) {
        Error error = undefined_value(quantity, bound.formula, bound.space, instance, entry);
        part->add_notes(error, bound.space, slice);
        return error;
      };
    }
    tables_.push_back(std::move(tables));
  }

  const Quantity& quantity_;
  const Tabling& tabling_;
  GraphBuilder& builder_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  std::vector<ValueTables> tables_;
};

// For each entry, the first that has its value in every table. One that is not finite stands alone,
// so that a fault names a state that is possible.
std::vector<std::size_t> first_equals(const ValueTables& tables) {
  std::vector<std::size_t> first(tables.size, 0);
  for (std::size_t i = 0; i < tables.values.size() / tables.size; ++i) {
    const std::span<const double> table = tables.table(i);
    const auto agrees = [&](std::size_t entry) {
      return first[entry] == entry ||
             (std::isfinite(table[entry]) && table[entry] == table[first[entry]]);
    };
    std::map<std::pair<std::size_t, double>, std::size_t> new_firsts;
    for (std::size_t entry = 0; entry < tables.size; ++entry) {
      if (agrees(entry)) continue;
      first[entry] = std::isfinite(table[entry])
                         ? new_firsts.try_emplace({first[entry], table[entry]}, entry).first->second
                         : entry;
    }
  }
  return first;
}

}  // namespace

std::vector<ValueTables> tabulate_quantity(const Quantity& quantity, const Tabling& tabling,
                                           GraphBuilder& builder) {
  return QuantityTabler(quantity, tabling, builder).run();
}

bool add_value_helpers(ValueTables& tables, GraphBuilder& builder) {
  constexpr std::size_t kMostEntries = 1U << 22;
  if (2 * tables.size > kMostEntries) return false;
  const std::vector<std::size_t> first = first_equals(tables);
  std::vector<std::size_t> kept;
  std::vector<std::size_t> state_of(tables.size);
  for (std::size_t entry = 0; entry < tables.size; ++entry) {
    state_of[entry] = first[entry] == entry ? kept.size() : state_of[first[entry]];
    if (first[entry] == entry) kept.push_back(entry);
  }
  if (tables.size * kept.size() > kMostEntries) return false;
  builder.price(static_cast<double>(tables.size * kept.size()));
  Buffer<double> weights(tables.size * kept.size(), 0.0);
  for (std::size_t entry = 0; entry < tables.size; ++entry) {
    weights[entry * kept.size() + state_of[entry]] = 1;
  }
  Buffer<double> values;
  for (std::size_t begin = 0; begin < tables.values.size(); begin += tables.size) {
    for (const std::size_t entry : kept) values.push_back(tables.values[begin + entry]);
  }

  const auto states = static_cast<State>(kept.size());
  const VarId helpers = builder.graph().add_block(static_cast<VarId>(tables.count), states, 0,
                                                  VariableBlock::Role::determined_helper);
  FactorGroup group{tables.count, std::move(tables.scope), std::move(tables.shape),
                    Tables::shared(Tables::Scale::weight, std::move(weights)), true};
  tables.scope = {group.scope.emplace_back(IndexColumn::affine(helpers, 1))};
  tables.shape = {group.shape.emplace_back(states)};
  builder.add(std::move(group));
  tables.size = kept.size();
  tables.values = std::move(values);
  if (tables.fault) {
    tables.fault = [fault = std::move(tables.fault), kept](std::size_t instance,
                                                           std::size_t state) {
      return fault(instance, kept[state]);
    };
  }
  return true;
}

VarRanges free_variables(std::span<const Quantity* const> quantities, const Model& model,
                         const Evidence& evidence) {
  std::vector<bool> found(model.variable_count());
  const auto add = [&](const Term& term) {
    for (const IndexColumn& column : term.scope) {
      const Variable& variable = model.variable_of(column[0]);
      const std::span<const double> seen = evidence.values(variable);
      for_each_scope({&column, 1}, term.count, [&](std::size_t, std::span<const VarId> one) {
        if (!seen.empty() && !std::isnan(seen[one[0] - variable.range.first])) return;
        found[one[0]] = true;
        if (variable.domain.finite()) return;
        fail(term.span,
             fmt::format("this depends on '{}', which is {} and not observed",
                         model.name_of(one[0]), variable.domain.describe()),
             "observe it, or give it a finite domain");
      });
    }
  };
  for (const Quantity* quantity : quantities) {
    for (const Quantity::Elements& elements : quantity->elements) add(elements.term);
    for (const std::vector<Term>& sum : quantity->sums) std::ranges::for_each(sum, add);
  }
  // A range stays inside one declaration, so that it is one range of the graph too.
  VarRanges ranges;
  for (const Variable& variable : model.variables) {
    for (VarId v = variable.range.first; v < variable.range.end(); ++v) {
      if (!found[v]) continue;
      if (v == variable.range.first || !found[v - 1]) ranges.push_back({v, 0});
      ++ranges.back().count;
    }
  }
  return ranges;
}

Error undefined_value(const Quantity& quantity, Scalar formula, const Space& space,
                      std::size_t instance, std::size_t entry) {
  const auto leaves = [&](const Node& leaf) { return space.leaf_at(leaf, instance, entry); };
  const bool is_infinite = !std::isnan(evaluate_at(formula, leaves).value);
  Error error = is_infinite ? Error(error_at(quantity.span, "this is infinite"), true)
                            : explain_at(formula, leaves);
  error.diagnostic.notes.push_back(
      fmt::format("'{}' needs a value at every state whose probability is above 0", quantity.name));
  error.instance = instance;
  error.entry = entry;
  return error;
}

}  // namespace sepset::semantics

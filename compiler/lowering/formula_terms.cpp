#include "compiler/lowering/formula_terms.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "compiler/independence/mutilation.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/chains.hpp"
#include "compiler/lowering/compact_terms.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/helper_terms.hpp"
#include "compiler/lowering/large_normals.hpp"
#include "compiler/lowering/long_extremes.hpp"
#include "compiler/lowering/part.hpp"
#include "compiler/lowering/sparse_terms.hpp"
#include "compiler/lowering/springs.hpp"

namespace sepset::semantics {
namespace {

using Meaning = TermExpression::Meaning;

constexpr double kPlainEntries = 4096;      // a table that is never worth avoiding
constexpr double kLargeEntries = 1U << 22;  // one that always is

Slice piece_of(const Slice& slice, std::size_t begin, std::size_t count) {
  Slice piece{count, Selection(count), slice.folded, slice.blanks};
  for (std::size_t i = 0; i < count; ++i)
    piece.rows[i] = static_cast<std::uint32_t>(slice.row(begin + i));
  return piece;
}

void note_children(const Part& part, const Slice& slice) {
  if (part.term.has_child() && part.builder.notes_children())
    part.builder.note_children(slice.of(part.term.scope.back()));
}

// The grid kernels borrow unary energies, where weights would cost a copy and a logarithm each.
bool is_image_likelihood(const Part& part, const std::vector<Slice>& slices) {
  constexpr std::size_t kManyPixels = 1U << 16;
  const std::vector<bool>& folded = slices[0].folded;
  return part.term.count >= kManyPixels && part.term.has_child() && slices.size() == 1 &&
         folded.back() && std::count(folded.begin(), folded.end(), false) == 1;
}

// Where the table is the same in all instances, it is computed once and the evidence slices it.
bool add_from_one_table(Part& part, const std::vector<Slice>& slices, bool wide_tables) {
  const std::size_t count = part.term.count;
  if ((part.formula.depends() & kInstance) != 0 || count == 1) return false;
  double full = 1;
  for (const State size : part.sizes) full *= size;
  double needed = 0;
  for (const Slice& slice : slices) {
    double entries = 1;
    for (std::size_t c = 0; c < part.sizes.size(); ++c)
      entries *= slice.folded[c] ? 1 : part.sizes[c];
    needed += entries * static_cast<double>(slice.count);
  }
  const bool worthwhile = full > 0 && full <= std::clamp(needed, kPlainEntries, kLargeEntries);
  if (!worthwhile) return false;
  const Slice everything{count, {}, std::vector<bool>(part.scope.size())};
  const Bound bound = part.bind(everything);
  if (is_wide(bound.space) || may_be_sparse(part, bound)) return false;
  Entries table;
  try {
    table = part.values(bound, everything);
  } catch (const Error&) {
    return false;  // the evidence may rule the bad entry out
  }
  part.builder.price(full);
  if (!wide_tables && is_image_likelihood(part, slices)) table = std::move(table).as_energies();
  add_tables(part.scope, count, Tables::shared(table.scale, std::move(table.values)),
             part.term.has_child(), part.builder);
  return true;
}

std::optional<Tables> scaled_tables(Part& part, Scalar formula, const Space& space) {
  const std::optional<Product> product = separate(part.arena, formula);
  if (!product) return std::nullopt;
  const auto modest = [&](Scalar factor, const Space& over) {
    constexpr Bounds kModest{
        .low = -1e150, .high = 1e150, .need = Need::rough};  // no product overflows
    return tabulate(factor, over, part.builder.context(), kModest).values;
  };
  try {
    if (formula.depends() == kState) {
      return Tables::shared(Tables::Scale::energy, modest(formula, {.axes = space.axes}));
    }
    return Tables::scaled(modest(product->table, {.axes = space.axes}),
                          modest(product->multiplier, {space.count, space.inputs}));
  } catch (const Error&) {
    return std::nullopt;  // an infinite energy, or an error that the full tables will explain
  }
}

// An energy as one table times a number per instance, or as a short sum of such.
std::vector<Tables> as_scaled(Part& part, const Bound& bound) {
  if (part.term.expression->meaning != Meaning::energy || part.child ||
      bound.space.axes.size() < 2 || bound.formula.depends() != (kInstance | kState)) {
    return {};
  }
  if (std::optional<Tables> whole = scaled_tables(part, bound.formula, bound.space))
    return {*whole};
  const std::vector<Scalar> addends = addends_of(part.arena, bound.formula);
  if (addends.size() < 2 || bound.space.entries() < 8.0 * static_cast<double>(addends.size()))
    return {};
  std::vector<Tables> sum;
  for (const Scalar addend : addends) {
    std::optional<Tables> tables = scaled_tables(part, addend, bound.space);
    if (!tables) return {};
    sum.push_back(std::move(*tables));
  }
  return sum;
}

// Whole rows are many times what is kept of them, so they are made a few at a time.
Entries picked_in_pieces(const Part& part, const Slice& slice, std::size_t size) {
  Buffer<double> tables;
  tables.reserve(slice.count * size);
  const std::size_t step = 1 + (1U << 21) / (size * part.sizes.back());
  for (std::size_t begin = 0; begin < slice.count; begin += step) {
    const Slice piece = piece_of(slice, begin, std::min(step, slice.count - begin));
    Part own = part.afresh();
    const Buffer<double> picked = own.values(own.bind(piece), piece).values;
    tables.insert(tables.end(), picked.begin(), picked.end());
  }
  return {part.scale(), std::move(tables)};
}

void add_plain(Part& part, const Bound& bound, const Slice& slice) {
  if (add_sparse(part, bound, slice)) return;
  GraphBuilder& builder = part.builder;
  part.require_table(bound.space);
  FactorGroup group{.count = slice.count,
                    .conditional = part.child && !slice.folded.back() && part.sizes.back() > 0};
  std::size_t size = 1;
  for (const Space::Axis& axis : bound.space.axes) {
    if (slice.folded[axis.slot]) continue;
    group.scope.push_back(builder.place_of(slice.of(part.scope[axis.slot]), slice.count));
    size *= group.shape.emplace_back(axis.size);
  }
  const std::vector<Tables> scaled = as_scaled(part, bound);
  for (const Tables& tables : scaled) {
    builder.price(static_cast<double>(slice.count + size));
    group.tables = tables;
    builder.add(group);
  }
  if (!scaled.empty()) return;

  const bool picks = part.picks_child(slice);
  const std::size_t count = picks ? slice.count : bound.space.count;
  builder.price(static_cast<double>(count) * static_cast<double>(size));
  Entries tables = picks && bound.space.count > 1 ? picked_in_pieces(part, slice, size)
                                                  : part.values(bound, slice);
  group.tables = count == 1 ? Tables::shared(tables.scale, std::move(tables.values))
                            : Tables::packed(tables.scale, size, std::move(tables.values));
  builder.add(std::move(group));
}

// One instance of a part, which may get helpers.
struct Single {
  Single(Part& whole, Slice one) : part(whole), slice(std::move(one)), plain(part.bind(slice)) {
    for (std::size_t c = 0; c < part.scope.size(); ++c) {
      places.push_back(slice.folded[c] || part.sizes[c] == 0
                           ? 0
                           : part.builder.place_of(part.scope[c][slice.row(0)]));
    }
  }

  void add_table(const Space& space, Entries table) const {
    add_table(space, Tables::shared(table.scale, std::move(table.values)));
  }

  void add_table(const Space& space, const Tables& table) const {
    const auto is_folded = [&](std::uint32_t slot) {
      return slot < slice.folded.size() && slice.folded[slot];
    };
    part.builder.price(static_cast<double>(table.values->size()));
    FactorGroup group{
        .tables = table,
        .conditional = part.child && !is_folded(*part.child) && part.sizes[*part.child] > 0};
    for (const Space::Axis& axis : space.axes) {
      if (is_folded(axis.slot)) continue;
      group.scope.push_back(IndexColumn::single(places[axis.slot]));
      group.shape.push_back(axis.size);
    }
    part.builder.add(std::move(group));
  }

  void add_without_helpers() const { add_table(plain.space, part.values(plain, slice)); }

  [[nodiscard]] bool child_is_axis() const { return plain.space.axes.back().slot == part.child; }

  // A wrong number counts only for states that the helpers can take together. Leaves one such row
  // in the formula if there is one, and gives all the other wrong rows a harmless value.
  Scalar without_impossible_faults(const HelperChains& chains, const Bound& narrow) {
    const std::span<const Space::Axis> axes(narrow.space.axes);
    const std::span<const Space::Axis> parents =
        axes.first(axes.size() - (child_is_axis() ? 1 : 0));
    if (parents.empty()) return narrow.formula;
    Buffer<double> faulty = part.faulty_rows(narrow, slice, child_is_axis() ? axes.back().size : 1);
    if (const std::optional<std::size_t> witness = chains.find_possible(parents, faulty))
      faulty[*witness] = 0;
    Arena& arena = part.arena;
    Scalar row = 0.0;
    for (const Space::Axis& axis : parents) {
      row = arena.make(Op::step,
                       {row, arena.leaf(Op::axis, axis.slot), static_cast<double>(axis.size)});
    }
    Scalar harmless = part.scale() == Tables::Scale::energy ? 0.0 : 1.0;
    if (child_is_axis() && harmless.is(1.0))
      harmless = arena.make(Op::equal, {arena.leaf(Op::axis, *part.child), 0.0});
    return arena.make(Op::select,
                      {arena.gather({std::move(faulty)}, row), harmless, narrow.formula});
  }

  // False, with nothing added, where helpers are no use.
  bool add_with_helpers() {
    HelperChains chains(part.arena, part.sizes, child_is_axis() ? part.child : std::nullopt,
                        part.term.span, part.builder.context(),
                        sum_setting(part, slice.row(0), places));
    Bound narrow;
    try {
      narrow.formula = chains.narrow_at_any_cost(plain.formula);
    } catch (Error& error) {
      part.add_notes(error, {}, slice);
      throw;
    }
    if (chains.empty() && plain.space.entries() <= kLargeEntries) return false;
    narrow.space.axes = chains.axes_of(narrow.formula);
    // Evidence may have taken variables out of the formula, as that on k does in x[k].
    if (chains.empty() && narrow.space.axes.size() == plain.space.axes.size()) return false;
    const Space space = narrow.space;
    const std::optional<Scalar> defined =
        child_is_axis() ? defined_state(part, narrow) : std::nullopt;
    if (defined) narrow.space.axes.back().size = 1;  // which is enough to find a fault
    Entries table;
    try {
      table = part.values(narrow, slice);
    } catch (const Error&) {
      narrow.formula = without_impossible_faults(chains, narrow);
      table = part.values(narrow, slice);
    }
    if (!bears_rounding(chains, narrow.space, table, child_is_axis())) return false;
    chains.commit(places, part.builder);
    add_table(space, defined ? definition_table(*defined, space, part.builder)
                             : Tables::shared(table.scale, std::move(table.values)));
    return true;
  }

  Part& part;
  Slice slice;
  Bound plain;
  std::vector<VarId> places;  // in the graph, by slot
};

// False, with nothing added, if the first instance has no use for helpers.
bool add_chains(const Part& part, const Slice& slice) {
  if (add_common_chain(part, slice)) return true;
  for (std::size_t i = 0; i < slice.count; ++i) {
    part.builder.context().throw_if_stopped();
    Part own = part.afresh();
    Single single(own, piece_of(slice, i, 1));
    note_children(part, single.slice);
    if (single.add_with_helpers()) continue;
    if (i == 0) return false;
    single.add_without_helpers();
  }
  return true;
}

void add_part(Part part, bool wide_tables) {
  if (!wide_tables && add_long_extreme(part)) return;
  std::vector<Slice> slices = split_by_evidence(part.scope, part.term.count, part.builder);
  merge_rare_blanks(slices, part.term.row);
  Springs* const springs = part.builder.springs;
  const std::size_t added = std::erase_if(slices, [&](const Slice& slice) {
    return !wide_tables &&
           ((springs != nullptr && springs->add(part, slice)) || add_compactly(part, slice));
  });
  if (added == 0 && add_from_one_table(part, slices, wide_tables)) return;
  for (const Slice& slice : slices) {
    const Bound bound = part.bind(slice);
    if (part.child && part.sizes.back() == 0 &&
        std::count(slice.folded.end() - part.term.row, slice.folded.end(), true) == 0) {
      // Nothing depends on the child, so it integrates to 1. The parameters are still checked.
      if (!is_wide(bound.space)) std::ignore = part.values(bound, slice);
    } else if (is_wide(bound.space) && has_few_rows(bound.space) &&
               add_sparse(part, bound, slice)) {
      continue;
    } else if (wide_tables || !is_wide(bound.space) || !add_chains(part, slice)) {
      note_children(part, slice);
      add_plain(part, bound, slice);
    }
  }
}

bool splits(const Term& term, bool wide_tables, const GraphBuilder& builder) {
  if (term.has_child() || term.scope.size() < 2) return false;
  if (term.expression->meaning == Meaning::energy && !wide_tables) return true;
  double entries = 1;
  for (const IndexColumn& column : term.scope)
    entries *= std::max(builder.domain_of(column[0]).size(), 1);
  return entries > (wide_tables ? 1U << 16 : kPlainEntries);
}

// A table over the variables that a piece of the term mentions, whatever the evidence.
Space table_for(const Term& term, Scalar piece, const GraphBuilder& builder) {
  Space space;
  for (const std::uint32_t c : columns_of(piece, *term.expression)) {
    const State size = builder.domain_of(term.scope[c][0]).size();
    if (size > 0) space.axes.push_back({c, size});
  }
  return space;
}

bool is_narrow_and_modest(Part part) {
  constexpr double kLargest = 1e6;
  std::atomic<bool> modest = true;
  for (const Slice& slice : split_by_evidence(part.scope, part.term.count, part.builder)) {
    const Bound bound = part.bind(slice);
    if (is_wide(bound.space) || bound.space.entries() > kLargeEntries) return false;
    evaluate_batch(bound.formula, bound.space, part.builder.context(), [&](const Run& run) {
      for (const double value : run.values) {
        if (std::abs(value) > kLargest) modest = false;
      }
    });
  }
  return modest;
}

void add_parts(const Term& term, bool wide_tables, GraphBuilder& builder) {
  const TermExpression& expression = *term.expression;
  if (!splits(term, wide_tables, builder)) {
    add_part({term, expression.formula, all_columns(term), builder}, wide_tables);
    return;
  }
  Arena arena;
  const auto wide = [&](Scalar piece) { return is_wide(table_for(term, piece, builder)); };
  const auto modest = [&](Scalar piece) {
    return is_narrow_and_modest({term, piece, columns_of(piece, expression), builder});
  };
  for (const Scalar piece : parts_of(arena, expression, {wide, modest})) {
    add_part({term, piece, columns_of(piece, expression), builder}, wide_tables);
  }
}

// A noisy OR that is observed to be off is a product of one factor per cause, and ties none
// together.
void add_noisy_or(const Term& term, GraphBuilder& builder) {
  Selection off;
  Selection rest;
  for (std::uint32_t i = 0; i < term.count; ++i) {
    (builder.value_of(term.scope.back()[i]) == term.expression->off->state ? off : rest)
        .push_back(i);
  }
  if (!rest.empty()) add_parts(off.empty() ? term : select_instances(term, rest), false, builder);
  if (off.empty()) return;
  Arena arena;
  Term causes = select_instances(term, off);
  TermExpression energy = *causes.expression;
  energy.formula = arena.make(Op::negate, {energy.off->log_probability});
  energy.meaning = Meaning::energy;
  causes.expression = std::make_shared<const TermExpression>(std::move(energy));
  causes.kind = Term::Kind::undirected;
  causes.scope.pop_back();
  add_parts(causes, false, builder);
}

// Where counts are mixed with options that are meant to be renormalized, the term's own rows do not
// show what the range cuts off.
void check_counts(const Term& term, GraphBuilder& builder) {
  const Part part(term, *term.expression->counts, all_columns(term), builder);
  for (const Slice& slice : split_by_evidence(part.scope, term.count, builder)) {
    Part whole = part.afresh();
    const Space space = whole.bind(slice).space;
    if (space.entries() > limits::kTableEntries) continue;
    const Slice rows = piece_of(slice, 0, space.count);
    std::ignore =
        picked_in_pieces(part, rows, static_cast<std::size_t>(space.entries()) / part.sizes.back());
  }
}

}  // namespace

bool is_wide(const Space& space) {
  const std::size_t variables = space.axes.size();
  return variables >= 3 && space.entries() > (variables >= 5 ? kPlainEntries : kLargeEntries);
}

void add_formula_term(const Term& term, bool wide_tables, GraphBuilder& builder) {
  if (is_large_normal(term)) {
    const auto value_of = [&](VarId v) { return builder.value_of(v); };
    for (const Term& rows :
         large_normal_as_rows(term, {value_of, builder.parameters()->values}, builder.context())) {
      add_parts(rows, wide_tables, builder);
    }
    return;
  }
  const TermExpression& expression = *term.expression;
  if (expression.counts && *expression.counts != expression.formula) check_counts(term, builder);
  if (expression.off && !wide_tables && !builder.notes_children()) {
    add_noisy_or(term, builder);
  } else {
    add_parts(term, wide_tables, builder);
  }
}

VarId add_event(const Term& event, bool wide_tables, GraphBuilder& builder) {
  Part part(event, event.expression->formula, all_columns(event), builder);
  Single single(part, split_by_evidence(part.scope, 1, builder)[0]);
  const bool wide = !wide_tables && is_wide(single.plain.space);

  // From here on it is the term `helper := event`.
  const VarId helper = builder.add_helper(2, VariableBlock::Role::determined_helper);
  const auto slot = static_cast<std::uint32_t>(part.sizes.size());
  part.child = slot;
  part.sizes.push_back(2);
  single.places.push_back(helper);
  single.plain.space.axes.push_back({slot, 2});
  single.plain.formula =
      part.arena.make(Op::equal, {single.plain.formula, part.arena.leaf(Op::axis, slot)});
  if (!wide || !single.add_with_helpers()) single.add_without_helpers();
  return helper;
}

}  // namespace sepset::semantics

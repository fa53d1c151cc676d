#include "compiler/lowering/part.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/limits.hpp"
#include "compiler/lowering/listing.hpp"
#include "compiler/lowering/rolling.hpp"
#include "runtime/formula/kernels.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

Bounds bounds_on(Tables::Scale scale, Span span) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  if (scale == Tables::Scale::energy) {
    return {-kLargest, kInfinity, span, "an energy of {} would be an infinite weight", Need::rough};
  }
  return {0, kLargest, span, "a factor must be finite and at least 0, but this is {}", Need::size};
}

Entries entries_of(Numbers weights) {
  if (!weights.any_out_of_range()) return {Tables::Scale::weight, std::move(weights.values)};
  for (std::size_t k = 0; k < weights.values.size(); ++k) {
    const Precise weight = weights[k];
    weights.values[k] =
        0 - (weight.out_of_range() ? formula::precise::log(weight).value : std::log(weight.value));
  }
  return {Tables::Scale::energy, std::move(weights.values)};
}

}  // namespace

Entries Entries::as_energies() && {
  if (scale == Tables::Scale::weight) {
    for (double& entry : values) entry = 0 - std::log(entry);
  }
  return {Tables::Scale::energy, std::move(values)};
}

std::vector<std::uint32_t> all_columns(const Term& term) {
  std::vector<std::uint32_t> columns(term.scope.size());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

Part::Part(const Term& whole, Scalar piece, std::vector<std::uint32_t> columns, GraphBuilder& graph)
    : term(whole),
      formula(piece),
      builder(graph),
      expression_(*whole.expression),
      columns_(std::move(columns)) {
  for (const std::uint32_t c : columns_) {
    scope.push_back(term.scope[c]);
    sizes.push_back(builder.domain_of(term.scope[c][0]).size());
  }
  if (term.has_child()) child = static_cast<std::uint32_t>(scope.size() - 1);
}

Tables::Scale Part::scale() const {
  return expression_.meaning >= TermExpression::Meaning::energy ? Tables::Scale::energy
                                                                : Tables::Scale::weight;
}

Bounds Part::bounds() const { return bounds_on(scale(), expression_.span); }

void Part::refuse_unobserved(std::uint32_t c, const Slice& slice) const {
  const VarId v = scope[c][slice.row(0)];
  Span span = expression_.span;
  for (const Node* leaf : leaves_of(formula, Op::variable)) {
    if (expression_.columns.at(leaf) == columns_[c]) span = span_of(*leaf);
  }
  Error error(error_at(span,
                       fmt::format("this depends on '{}', which is {} and not observed",
                                   builder.model().name_of(v), builder.domain_of(v).describe()),
                       "a table needs it observed, or with a finite domain"));
  if (!term.plates.empty()) error.diagnostic.notes = {expression_.describe(slice.row(0))};
  throw Error(error);
}

Scalar Part::mask_blanks(const Slice& slice, const IndexColumn& column, Scalar& value,
                         std::vector<Space::Input>& inputs) {
  if (!slice.blanks) return 1.0;
  Numbers values;
  Numbers flags;
  for (std::size_t i = 0; i < slice.count; ++i) {
    const double seen = builder.value_of(column[slice.row(i)]);
    values.push_back({std::isnan(seen) ? 0.5 : seen});
    flags.push_back({std::isnan(seen) ? 0.0 : 1.0});
  }
  inputs.push_back({IndexColumn::affine(0, 1)});
  const Scalar instance = slice.count == 1 ? 0.0 : arena.leaf(Op::input, inputs.size() - 1);
  value = arena.gather(std::move(values), instance);
  return arena.gather(std::move(flags), instance);
}

Bound Part::bind(const Slice& slice) {
  Bound bound{.space = {.count = slice.count}};
  std::vector<Space::Input>& inputs = bound.space.inputs;
  const auto input = [&](const IndexColumn& whole, bool observed) -> Scalar {
    const IndexColumn column = slice.of(whole);
    if (slice.count == 1 || is_single(column))
      return observed ? builder.value_of(column[0]) : column[0];
    const Observations seen =
        observed ? builder.observations_of(column, slice.count) : Observations();
    inputs.push_back({column, seen.values.data(), seen.base});
    return arena.leaf(Op::input, inputs.size() - 1);
  };
  std::vector<Scalar> leaves;
  for (std::uint32_t c = 0; c < scope.size(); ++c) {
    if (slice.folded[c] && !(c == child && normalizes(slice))) {
      leaves.push_back(input(scope[c], true));
    } else if (sizes[c] > 0) {
      leaves.push_back(arena.leaf(Op::axis, c));
      bound.space.axes.push_back({c, sizes[c]});
    } else if (child && c + term.row >= scope.size()) {
      // Any value that the density allows serves to check the parameters.
      leaves.emplace_back(builder.domain_of(scope[c][0]).kind() == Domain::Kind::real ? 0.5 : 0.0);
    } else {
      refuse_unobserved(c, slice);
    }
  }
  // In a row, an Op::axis first stands for whether that child is observed, where instances differ.
  std::vector<Scalar> flags(scope.size(), 1.0);
  Scalar wanted = formula;
  if (expression_.marginal) {
    std::vector<Scalar> observed;
    for (std::size_t c = term.first_child(); c < scope.size(); ++c) {
      flags[c] = slice.folded[c] ? mask_blanks(slice, scope[c], leaves[c], inputs) : 0.0;
      observed.push_back(flags[c].constant() ? flags[c] : arena.leaf(Op::axis, c));
    }
    if (std::ranges::count(observed, Scalar(1.0)) < term.row) {
      wanted = expression_.marginal(arena, observed);
    }
  }
  bool has_list = false;
  bound.formula = arena.rewrite(wanted, [&](const Node& node, std::span<const Scalar> operands) {
    has_list = has_list || is_long_list(node);
    if (node.op == Op::input) return input(expression_.instances.inputs[node.slot].column, false);
    if (node.op == Op::parameter) return arena.make(Op::gather, builder.parameters(), operands[0]);
    if (node.op == Op::axis) return flags[node.slot];
    if (node.op == Op::child) return leaves.back();
    if (node.op != Op::variable) return arena.remake(node, operands);
    const std::uint32_t column = expression_.columns.at(&node);
    return leaves[std::lower_bound(columns_.begin(), columns_.end(), column) - columns_.begin()];
  });
  if (has_list)
    bound.formula = with_lists_rolled(arena, bound.formula, bound.space, builder.context());
  if (inputs.empty()) bound.space.count = 1;
  return bound;
}

void Part::add_notes(Error& error, const Space& space, const Slice& slice) const {
  const std::size_t row = slice.row(error.instance);
  if (!term.plates.empty()) error.diagnostic.notes.push_back(expression_.describe(row));
  std::string states;
  constexpr std::size_t kMostShown = 12;
  for (std::uint32_t c = 0; c < std::min(scope.size() - term.children(), kMostShown); ++c) {
    const VarId v = scope[c][row];
    const bool free =
        std::ranges::any_of(space.axes, [&](Space::Axis axis) { return axis.slot == c; });
    if (!free && !slice.folded[c]) continue;
    const double value =
        free ? space.leaf_at({.op = Op::axis, .slot = c}, 0, error.entry.value_or(0))
             : builder.value_of(v);
    states += fmt::format(
        "{} {} = {}", states.empty() ? "when" : ",", builder.model().name_of(v),
        sizes[c] > 0 ? builder.domain_of(v).text(static_cast<State>(value)) : format_number(value));
  }
  if (!states.empty()) error.diagnostic.notes.push_back(states);
}

void Part::require_table(const Space& space) const {
  if (space.entries() <= limits::kTableEntries) return;
  const Location place = locate(term.span);
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("the term at {}:{}:{} needs a table of {} entries over {} variables, "
                             "past the limit of {}",
                             place.file, place.line, place.column, format_count(space.entries()),
                             space.axes.size(), format_count(limits::kTableEntries)));
}

// Renormalizing would weigh the parents' states by how much of the count each of them loses. Each
// instance has `rows` shares that are left.
void Part::require_whole_counts(std::span<const double> log_shares, std::size_t rows) const {
  constexpr double kLeastShare = 0.99;
  constexpr double kSameShare = 1e-9;
  for (std::size_t begin = 0; begin < log_shares.size(); begin += rows) {
    const std::span<const double> own = log_shares.subspan(begin, rows);
    const auto [least, most] = std::minmax_element(own.begin(), own.end());
    const bool varies = *most - *least >= kSameShare;
    if (*least >= std::log(kLeastShare) || !(varies || on_parameter(formula))) continue;
    const Variable& variable = builder.model().variable_of(scope.back()[0]);
    Error error(error_at(
        expression_.span,
        fmt::format(
            "the range of '{}', {}, cuts off {:.3g}% of this count, by a share that {} change",
            variable.name, variable.domain.describe(), -100 * std::expm1(*least),
            varies ? "hidden variables" : "parameters"),
        "widen the range, or make it 'int'; if larger counts cannot occur, "
        "put truncated(...) around the distribution"));
    error.instance = begin / rows;
    error.entry = static_cast<std::size_t>(least - own.begin()) * sizes.back();
    throw Error(error);
  }
}

// Adds ln Z to the energies of each row, of which each table has `rows`.
void Part::normalize(std::size_t tables, std::size_t rows,
                     FunctionRef<std::span<double>(std::size_t)> row_at) const {
  const std::size_t size = sizes.back();
  const std::size_t grain = 1 + (1U << 16) / size;
  const bool counts = expression_.counts == formula && (rows > 1 || on_parameter(formula));
  Buffer<double> log_shares(counts ? tables * rows : 0);
  parallel_for(builder.context(), tables * rows, grain, [&](std::size_t begin, std::size_t end) {
    for (std::size_t r = begin; r < end; ++r) {
      const std::span<double> row = row_at(r);
      const double lowest = row.empty() ? kInfinity : *std::ranges::min_element(row);
      if (lowest == kInfinity) {
        const Variable& variable = builder.model().variable_of(scope.back()[0]);
        Error error(
            error_at(expression_.span,
                     fmt::format("this distribution gives no weight to any state of '{}', {}",
                                 variable.name, variable.domain.describe())));
        error.instance = r / rows;
        error.entry = r % rows * size;
        throw Error(error);
      }
      double sum = 0;
      for (const double energy : row) sum += std::exp(lowest - energy);
      const double log_sum = std::log(sum);
      for (double& energy : row) energy = energy - lowest + log_sum;
      if (counts) log_shares[r] = log_sum - lowest;
    }
  });
  require_whole_counts(log_shares, rows);
}

Buffer<double> Part::faulty_rows(const Bound& bound, const Slice& slice, std::size_t size) const {
  Numbers numbers = evaluate_all(bound.formula, bound.space, builder.context());
  const Bounds bounds = bounds_on(scale(), {});
  Buffer<double>& table = numbers.values;
  for (std::size_t k = 0; k < numbers.rests.size() && bounds.need == Need::size; ++k)
    table[k] = numbers[k].clamped();
  Buffer<double> faulty(table.size() / size);
  for (std::size_t r = 0; r < faulty.size(); ++r) {
    const double* row = &table[r * size];
    const bool sound =
        formula::lanes_within(row, size, bounds.low, bounds.high) &&
        !(normalizes(slice) && formula::lanes_within(row, size, kInfinity, kInfinity));
    faulty[r] = sound ? 0 : 1;
  }
  return faulty;
}

Entries Part::values(const Bound& bound, const Slice& slice) const {
  require_table(bound.space);
  const auto entries = static_cast<std::size_t>(bound.space.entries());
  Buffer<double> tables;
  try {
    Numbers numbers = tabulate(bound.formula, bound.space, builder.context(), bounds());
    if (scale() == Tables::Scale::weight) return entries_of(std::move(numbers));
    tables = std::move(numbers.values);
    if (normalizes(slice)) {
      const std::size_t size = sizes.back();
      normalize(tables.size() / entries, entries / size,
                [&](std::size_t r) { return std::span(&tables[r * size], size); });
    }
  } catch (Error& error) {
    add_notes(error, bound.space, slice);
    throw;
  }
  if (!picks_child(slice)) return {scale(), std::move(tables)};
  Buffer<double> picked;
  picked.reserve(slice.count * (entries / sizes.back()));
  for (std::size_t i = 0; i < slice.count; ++i) {
    const double* table = &tables[bound.space.count == 1 ? 0 : i * entries];
    const auto state = static_cast<std::size_t>(builder.value_of(scope.back()[slice.row(i)]));
    for (std::size_t at = state; at < entries; at += sizes.back()) picked.push_back(table[at]);
  }
  return {scale(), std::move(picked)};
}

std::optional<Entries> Part::listed_values(const Bound& bound, const Slice& slice,
                                           std::span<const std::size_t> entries, Numbers numbers,
                                           std::size_t first) const {
  const std::size_t width = entries.size();
  const std::size_t tables = numbers.values.size() / width;
  const auto size = static_cast<std::size_t>(bound.space.entries());
  for (std::size_t t = 0; t < tables; ++t) {
    const std::size_t end = (t + 1) * width;
    const std::size_t at = first_fault(numbers, t * width + 1, end, bounds());
    // Where the background is wrong too, an entry that is not listed may be the first.
    const bool hides = first_fault(numbers, t * width, t * width + 1, bounds()) == t * width;
    if (hides && (at == end || tables > 1)) return std::nullopt;
    if (at == end) continue;
    const Precise value = numbers[at];
    try {
      check_run(bound.formula, bound.space, bounds(),
                {(first + t) * size + entries[at % width], {&value.value, 1}, {&value.rest, 1}});
    } catch (Error& error) {
      add_notes(error, bound.space, slice);
      throw;
    }
  }
  if (scale() == Tables::Scale::weight) return entries_of(std::move(numbers));
  Buffer<double>& energies = numbers.values;
  if (!normalizes(slice)) return Entries{scale(), std::move(energies)};
  for (std::size_t t = 0; t < tables; ++t) {
    if (energies[t * width] != kInfinity) return std::nullopt;
  }
  // Of more rows than entries, one is empty and refused.
  const std::size_t rows = std::min(size / sizes.back(), width);
  const auto start_of = [&](std::size_t row) {
    return std::lower_bound(entries.begin() + 1, entries.end(), row * sizes.back()) -
           entries.begin();
  };
  try {
    normalize(tables, rows, [&](std::size_t r) {
      double* const table = &energies[r / rows * width];
      return std::span(table + start_of(r % rows), table + start_of(r % rows + 1));
    });
  } catch (Error& error) {
    error.instance += first;
    add_notes(error, bound.space, slice);
    throw;
  }
  return Entries{scale(), std::move(energies)};
}

}  // namespace sepset::semantics

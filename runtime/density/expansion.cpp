#include "runtime/density/expansion.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "runtime/density/calculus.hpp"
#include "runtime/density/polynomial.hpp"
#include "runtime/formula/derivatives.hpp"

namespace sepset::continuous {
namespace {

// A linear part with more columns is differentiated as one: the Hessian of f(c' x) is f'' c c',
// which takes k formulas and not k^2.
constexpr int kWidestWrittenOut = 8;
constexpr std::size_t kEntriesInBatch = 256;

// The unknown in each instance, or `held`. No value if there is none.
std::optional<IndexColumn> unknowns_in(const IndexColumn& column, std::size_t count,
                                       std::span<const Index> numbers, Index held) {
  if (column.kind == IndexColumn::Kind::affine) {
    const VarId last = column[count - 1];
    const Index first = numbers[column.first];
    if (first != held && numbers[last] != held && numbers[last] - first == last - column.first)
      return IndexColumn::affine(first, count == 1 ? 0 : column.step);
  }
  Buffer<VarId> found(instances_to_visit(column, count));
  column.read(0, found);
  for (VarId& v : found) v = numbers[v];
  if (std::ranges::all_of(found, [&](Index i) { return i == held; })) return std::nullopt;
  return compact_column(0, std::move(found));
}

double dot_of_block(const double* a, formula::Lanes b, std::size_t size) {
  std::array<double, 8> parts{};
  std::size_t i = 0;
  for (; b.mask != 0 && i + parts.size() <= size; i += parts.size()) {
    for (std::size_t j = 0; j < parts.size(); ++j) parts[j] += a[i + j] * b.data[i + j];
  }
  for (; i < size; ++i) parts[0] += a[i] * b[i];
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

}  // namespace

// The numbers here are those of the tape's outputs, of which 0 is the energy.
struct Expansion::Group {
  struct Output {
    std::uint32_t column;
    Index output;
  };
  // An entry of each instance's Hessian.
  struct Cell {
    std::uint32_t row;
    std::uint32_t column;
    IndexColumn places;  // among the values, or on the diagonal
  };
  // The cells of `row` gain curvature * slope * each of the other slopes.
  struct OuterRow {
    Index curvature;
    Index slope;
    std::vector<std::pair<Index, Index>> slopes_and_cells;
  };

  std::size_t count;
  std::vector<std::optional<IndexColumn>> unknowns;  // per column
  std::vector<Scalar> outputs;
  std::vector<Output> slopes;
  std::vector<Cell> cells;
  std::vector<std::pair<Index, Index>> curvatures;  // each with its cell
  std::vector<OuterRow> outer_rows;

  Group(const Terms& terms, std::span<const Index> numbers, Index held, formula::Builder& builder,
        const Context& context)
      : count(terms.count), outputs{terms.formula} {
    std::vector<bool> flags;
    flags.reserve(terms.scope.size());
    for (const IndexColumn& column : terms.scope)
      flags.push_back(unknowns.emplace_back(unknowns_in(column, count, numbers, held)).has_value());
    const Polynomial polynomial(builder, terms.formula, flags);
    slopes = slopes_by_unknowns(builder, polynomial.formula());
    const auto is_wide = [&](const formula::Node& node) {
      return polynomial.linear_width(node) > kWidestWrittenOut;
    };
    const auto by_parts = [&](Scalar formula) {
      const formula::Adjoint seed{formula, 1.0};
      std::vector<formula::Adjoint> found = formula::adjoints(builder, {&seed, 1}, is_wide);
      std::erase_if(found, [&](const formula::Adjoint& part) {
        return is_leaf(*part.node.node) && !flags[part.node.node->slot];
      });
      return found;
    };
    for (const auto& [a, slope] : by_parts(polynomial.formula())) {
      context.throw_if_stopped();
      for (const auto& [b, curvature] : by_parts(slope)) {
        if (!is_leaf(*a.node) || !is_leaf(*b.node)) {
          add_outer_product(builder, a, b, curvature, context);
        } else if (a.node->slot >= b.node->slot) {
          curvatures.emplace_back(output(curvature), cell(a.node->slot, b.node->slot));
        }
      }
    }
    cell_numbers_.clear();
    inner_slopes_.clear();
  }

  [[nodiscard]] std::size_t pair_count(const Cell& at) const {
    const auto varies = [](const std::optional<IndexColumn>& c) { return c && !is_single(*c); };
    return varies(unknowns[at.row]) || varies(unknowns[at.column]) ? count : 1;
  }

  // Calls take(first instance, batch) with the two unknowns of the instances [begin, end).
  template <class Take>
  void for_each_batch(const Cell& at, std::size_t begin, std::size_t end, Take take) const {
    const IndexColumn a = unknowns[at.row].value_or(IndexColumn());
    const IndexColumn b = unknowns[at.column].value_or(IndexColumn());
    std::array<std::array<VarId, kEntriesInBatch>, 2> ends;
    for (; begin < end; begin += kEntriesInBatch) {
      const std::size_t some = std::min(kEntriesInBatch, end - begin);
      a.read(begin, {ends[0].data(), some});
      b.read(begin, {ends[1].data(), some});
      take(begin, sparse::Batch{{ends[0].data(), some}, ends[1].data()});
    }
  }

  // Calls visit(i, lesser, greater) with the two unknowns of each instance i that differs.
  template <class Visit>
  void for_each_pair(const Cell& at, Visit visit) const {
    for_each_batch(at, 0, pair_count(at), [&](std::size_t begin, const sparse::Batch& batch) {
      for (std::size_t i = 0; i < batch.rows.size(); ++i) {
        visit(begin + i, std::min(batch.rows[i], batch.columns[i]),
              std::max(batch.rows[i], batch.columns[i]));
      }
    });
  }

  // Hands on value_of(i) for each instance i of the tape's block, or their sum() if they all have
  // the same two unknowns.
  template <class Value, class Sum>
  void hand_on(const Cell& at, const Tape& tape, sparse::TakeBatch take, Value value_of,
               Sum sum) const {
    const bool summed = pair_count(at) == 1;
    const std::size_t end = tape.begin() + (summed ? 1 : tape.size());
    std::array<double, kEntriesInBatch> values;
    for_each_batch(at, tape.begin(), end, [&](std::size_t begin, sparse::Batch batch) {
      for (std::size_t i = 0; i < batch.rows.size(); ++i)
        values[i] = summed ? sum() : value_of(begin - tape.begin() + i);
      batch.values = values.data();
      take(batch);
    });
  }

 private:
  Index output(Scalar formula) {
    outputs.push_back(formula);
    return static_cast<Index>(outputs.size() - 1);
  }

  Index cell(std::uint32_t row, std::uint32_t column) {
    const auto [at, fresh] = cell_numbers_.try_emplace({row, column}, cells.size());
    if (fresh) cells.push_back({row, column, unknowns[row].value_or(IndexColumn())});
    return at->second;
  }

  std::vector<Output> slopes_by_unknowns(formula::Builder& builder, Scalar formula) {
    std::vector<Output> found;
    for (const Slope& slope : slopes_of(builder, formula)) {
      if (unknowns[slope.column]) found.push_back({slope.column, output(slope.value)});
    }
    return found;
  }

  void add_outer_product(formula::Builder& builder, Scalar a, Scalar b, Scalar curvature,
                         const Context& context) {
    for (const Scalar part : {a, b}) {
      if (!inner_slopes_.contains(part.node))
        inner_slopes_[part.node] = slopes_by_unknowns(builder, part);
    }
    const std::vector<Output>& rows = inner_slopes_[a.node];
    const std::vector<Output>& columns = inner_slopes_[b.node];
    constexpr double kBytesOfCell = 200;
    context.require_memory(
        kBytesOfCell / 2 * static_cast<double>(2 * cells.size() + rows.size() * columns.size()),
        "the second derivatives of a term with this many hidden numbers");
    const Index scale = output(curvature);
    for (const Output row : rows) {
      OuterRow& made = outer_rows.emplace_back(OuterRow{scale, row.output});
      for (const Output other : columns) {
        if (other.column <= row.column)
          made.slopes_and_cells.emplace_back(other.output, cell(row.column, other.column));
      }
    }
  }

  std::map<std::pair<std::uint32_t, std::uint32_t>, Index> cell_numbers_;
  std::map<const formula::Node*, std::vector<Output>> inner_slopes_;
};

struct Expansion::Plan {
  formula::Builder builder;
  std::vector<Group> groups;
  double work = 0;

  // Fills in the places of the cells that are off the diagonal.
  sparse::SymmetricMatrix lay_out(Index size, const Context& context) {
    const auto for_each_cell = [&](auto visit) {
      for (Group& group : groups) {
        for (Group::Cell& cell : group.cells) {
          if (cell.row != cell.column) visit(group, cell);
        }
      }
    };
    double entries = size;
    for_each_cell([&](const Group& group, const Group::Cell& cell) {
      entries += static_cast<double>(group.pair_count(cell));
    });
    sparse::require_entries(entries, 20, context);
    sparse::SymmetricMatrix matrix = sparse::pattern_of(size, [&](auto add) {
      for_each_cell([&](const Group& group, const Group::Cell& cell) {
        group.for_each_pair(cell, [&](std::size_t, Index column, Index row) {
          if (row != size) add(row, column);
        });
      });
    });
    const auto held = static_cast<Index>(matrix.rows.size());
    for_each_cell([&](const Group& group, Group::Cell& cell) {
      Buffer<VarId> places(group.pair_count(cell));
      group.for_each_pair(cell, [&](std::size_t i, Index column, Index row) {
        places[i] = row == size ? held : matrix.place(row, column);
      });
      cell.places = compact_column(0, std::move(places));
    });
    return matrix;
  }
};

Expansion::Expansion(std::span<const Terms* const> groups, std::span<const VarId> unknowns,
                     VarId variables, const Context& context, bool stores_hessian)
    : gradient_(unknowns.size() + 1) {
  const auto size = static_cast<Index>(unknowns.size());
  Buffer<Index> numbers(variables, size);
  for (Index i = 0; i < size; ++i) numbers[unknowns[i]] = i;
  const auto plan = std::make_shared<Plan>();
  for (const Terms* terms : groups) {
    const Group& group = plan->groups.emplace_back(*terms, numbers, size, plan->builder, context);
    const auto count = static_cast<double>(group.count);
    plan->work += tapes_.emplace_back(*terms, group.outputs, context).work() +
                  static_cast<double>(group.slopes.size() + group.curvatures.size()) * (5 + count);
    for (const Group::OuterRow& row : group.outer_rows)
      plan->work += static_cast<double>(row.slopes_and_cells.size()) * (5 + count / 4);
  }
  plan->work += size;
  plan_ = plan;
  if (stores_hessian) store_hessian(context);
}

void Expansion::store_hessian(const Context& context) {
  hessian_ = plan_->lay_out(static_cast<Index>(gradient().size()), context);
  hessian_.values.assign(hessian_.rows.size() + 1, 0.0);
  hessian_.values.pop_back();
}

void Expansion::list_entries(sparse::TakeBatch take) const {
  for (const Group& group : plan_->groups) {
    for (const Group::Cell& cell : group.cells) {
      if (cell.row == cell.column) continue;
      group.for_each_batch(cell, 0, group.pair_count(cell),
                           [&](std::size_t, const sparse::Batch& batch) { take(batch); });
    }
  }
}

Buffer<double> Expansion::take_diagonal() {
  diagonal_.pop_back();
  return std::exchange(diagonal_, {});
}

double Expansion::work() const { return plan_->work; }

double Expansion::run(const double* point, bool with_hessian, const sparse::TakeBatch* take) {
  std::ranges::fill(gradient_, 0.0);
  if (with_hessian) {
    diagonal_.assign(gradient_.size(), 0.0);
    hessian_.values.assign(hessian_.rows.size() + 1, 0.0);
  }
  double energy = 0;
  for (std::size_t g = 0; g < tapes_.size(); ++g) {
    const Group& group = plan_->groups[g];
    Tape& tape = tapes_[g];
    tape.run(point, [&] {
      energy += tape.sum(0);
      for (const Group::Output slope : group.slopes) {
        if (const std::optional<IndexColumn>& column = group.unknowns[slope.column])
          tape.scatter(slope.output, *column, gradient_.data());
      }
      if (with_hessian) add_curvatures(group, tape, take);
    });
  }
  if (with_hessian) {
    hessian_.values.pop_back();
    for (Index j = 0; j < hessian_.size(); ++j) hessian_.values[hessian_.starts[j]] = diagonal_[j];
  }
  return energy;
}

void Expansion::add_curvatures(const Group& group, Tape& tape, const sparse::TakeBatch* take) {
  const auto is_handed_on = [&](const Group::Cell& cell) {
    return take != nullptr && cell.row != cell.column;
  };
  const auto sums_of = [&](const Group::Cell& cell) {
    return cell.row == cell.column ? diagonal_.data() : hessian_.values.data();
  };
  for (const auto& [output, c] : group.curvatures) {
    const Group::Cell& cell = group.cells[c];
    if (!is_handed_on(cell)) {
      tape.scatter(output, cell.places, sums_of(cell));
      continue;
    }
    const formula::Lanes values = tape[output];
    group.hand_on(
        cell, tape, *take, [&](std::size_t i) { return values[i]; },
        [&, k = output] { return tape.sum(k); });
  }
  const std::size_t size = tape.size();
  for (const Group::OuterRow& row : group.outer_rows) {
    const formula::Lanes curvature = tape[row.curvature];
    const formula::Lanes slope = tape[row.slope];
    products_.resize(size);
    for (std::size_t i = 0; i < size; ++i)
      products_[i] = curvature[i] == 0 ? 0 : curvature[i] * slope[i];
    for (const auto& [output, c] : row.slopes_and_cells) {
      const IndexColumn& places = group.cells[c].places;
      double* const sums = sums_of(group.cells[c]);
      const formula::Lanes other = tape[output];
      if (is_handed_on(group.cells[c])) {
        group.hand_on(
            group.cells[c], tape, *take, [&](std::size_t i) { return products_[i] * other[i]; },
            [&] { return dot_of_block(products_.data(), other, size); });
        continue;
      }
      if (is_single(places)) {
        sums[places.first] += dot_of_block(products_.data(), other, size);
        continue;
      }
      const std::span<const VarId> at = tape.variables(places);
      for (std::size_t i = 0; i < size; ++i) sums[at[i]] += products_[i] * other[i];
    }
  }
}

bool is_quadratic(Scalar formula, const std::vector<bool>& columns) {
  formula::Builder builder;
  return Polynomial(builder, formula, columns).degree() <= 2;
}

}  // namespace sepset::continuous

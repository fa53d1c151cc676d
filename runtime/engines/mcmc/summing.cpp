#include "runtime/engines/mcmc/summing.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::continuous {

std::vector<VarId> summable_variables(const Density& density) {
  constexpr double kMostNodes = 20'000;  // in a term's formulas for all the states
  constexpr State kMostStates = 256;
  std::vector<bool> finite(density.variable_count());
  for (const Array& array : density.arrays) {
    for (VarId v = array.range.first; array.support == Support::finite && v < array.range.end();
         ++v)
      finite[v] = density.roles[v] == Role::hidden;
  }
  std::vector<bool> barred(finite.size());
  std::vector<bool> coupled(finite.size());
  const auto look_at = [&](const Terms& terms, bool defines) {
    const auto nodes = static_cast<double>(formula::Order(terms.formula).nodes.size());
    const bool numbers = (terms.formula.depends() & formula::kParameter) != 0;
    std::vector<IndexColumn> columns;
    std::vector<bool> costly;
    for (const IndexColumn& column : terms.scope) {
      if (density.support_of(column) != Support::finite) continue;
      const State states = density.array_of(column[0]).size;
      columns.push_back(column);
      costly.push_back(states > kMostStates || nodes * states > kMostNodes);
    }
    for_each_scope(columns, terms.count, [&](std::size_t, std::span<const VarId> scope) {
      const bool alone = std::ranges::count_if(scope, [&](VarId v) { return finite[v]; }) == 1;
      for (std::size_t c = 0; c < scope.size(); ++c) {
        if (defines || !alone || costly[c]) barred[scope[c]] = true;
        if (numbers) coupled[scope[c]] = true;
      }
    });
  };
  for (const Terms& terms : density.terms) look_at(terms, false);
  for (const Terms& terms : density.definitions) look_at(terms, true);
  std::vector<VarId> variables;
  for (VarId v = 0; v < finite.size(); ++v) {
    if (finite[v] && coupled[v] && !barred[v]) variables.push_back(v);
  }
  return variables;
}

Summer::Summer(const Density& density, std::span<const VarId> variables, Buffer<double>& point,
               formula::Builder& builder, const Context& context) {
  using formula::Op;
  if (variables.empty()) {
    parts_->others = density.terms;
    return;
  }
  std::map<State, Block> blocks;
  for (const VarId v : variables) blocks[density.array_of(v).size].variables.push_back(v);
  std::vector<VarId> entries(density.variable_count(), kNone);
  for (auto& [states, block] : blocks) {
    block.states = states;
    block.first = static_cast<VarId>(point.size());
    block.pitch = static_cast<VarId>(block.variables.size());
    context.require_memory(16.0 * states * block.pitch, "summing variables out");
    point.resize(point.size() + std::size_t{block.pitch} * states + formula::kWidestVector, 0.0);
    for (VarId i = 0; i < block.pitch; ++i) entries[block.variables[i]] = block.first + i;
    least_.resize(std::max(least_.size(), block.pitch + formula::kWidestVector), 0.0);
    work_ += 4.0 * (states + 1) * block.pitch;
    parts_->blocks.push_back(block);
  }
  sums_ = least_;

  for (const Terms& terms : density.terms) {
    std::map<std::size_t, Selection> pieces;  // by the column that is summed out, if any
    for_each_scope(terms.scope, terms.count, [&](std::size_t i, std::span<const VarId> scope) {
      const auto at = std::ranges::find_if(scope, [&](VarId v) { return entries[v] != kNone; });
      pieces[at - scope.begin()].push_back(static_cast<std::uint32_t>(i));
    });
    for (const auto& [column, rows] : pieces) {
      Terms piece{terms.select(rows), terms.formula};
      if (column == terms.scope.size()) {
        parts_->others.push_back(std::move(piece));
        continue;
      }
      const Block& block = blocks[density.array_of(terms.scope[column][0]).size];
      Buffer<VarId> offsets(rows.size());
      for (std::size_t i = 0; i < rows.size(); ++i)
        offsets[i] = entries[piece.scope[column][i]] - block.first;
      IndexColumn entry = compact_column(block.first, std::move(offsets));
      std::vector<Scalar> energies;
      formula::Symbol mean(builder, 0.0);
      for (State k = 0; k < block.states; ++k, entry.first += block.pitch) {
        energies.push_back(builder.rewrite(
            terms.formula, [&, c = column](const formula::Node& node, std::span<const Scalar> in) {
              return node.op == Op::axis && node.slot == c ? k : builder.remake(node, in);
            }));
        mean = mean + of(Op::scale, mean.with(builder.leaf(Op::axis, piece.scope.size())),
                         mean.with(energies.back()));
        piece.scope.push_back(entry);
      }
      scorers_.push_back(
          {Tape(piece, energies, context), {piece.scope.end() - block.states, piece.scope.end()}});
      work_ += scorers_.back().tape.work() + 0.3 * block.states * static_cast<double>(piece.count);
      piece.formula = mean.value;
      parts_->weighted.push_back(std::move(piece));
    }
  }
}

double Summer::weigh(double* point) {
  for (const Block& block : parts_->blocks)
    std::fill_n(point + block.first, std::size_t{block.pitch} * block.states, 0.0);
  for (auto& [tape, entries] : scorers_) {
    tape.run(point, [&own = tape, &columns = entries, point] {
      for (std::size_t k = 0; k < columns.size(); ++k) own.scatter(k, columns[k], point);
    });
  }
  const auto apply = [](formula::Op op, double* values, std::size_t count) {
    const formula::Lanes in{values, ~std::size_t{0}};
    formula::approximate_lanes({.op = op}, in, in, in, count, values);
  };
  double energy = 0;
  for (const Block& block : parts_->blocks) {
    const std::size_t count = block.pitch;
    double* const first = point + block.first;
    const auto for_each_entry = [&](auto visit) {
      for (double* row = first; row != first + count * block.states; row += count) {
        for (std::size_t i = 0; i < count; ++i) visit(row[i], i);
      }
    };
    std::fill_n(least_.begin(), count, kInfinity);
    std::fill_n(sums_.begin(), count, 0.0);
    for_each_entry([&](double e, std::size_t i) { least_[i] = std::min(least_[i], e); });
    if (std::count(least_.data(), least_.data() + count, kInfinity) > 0) {
      double all = 0;  // NaN, if a state has no value
      for_each_entry([&](double e, std::size_t) { all += e; });
      return all;
    }
    // The vector exp is quick down to here.
    constexpr double kLeast = -700;
    for_each_entry([&](double& e, std::size_t i) { e = std::max(least_[i] - e, kLeast); });
    apply(formula::Op::exp, first, count * block.states);
    for_each_entry([&](double& p, std::size_t i) { sums_[i] += p = p < 1e-300 ? 0 : p; });
    for_each_entry([&](double& p, std::size_t i) { p /= sums_[i]; });
    apply(formula::Op::log, sums_.data(), count);
    for (std::size_t i = 0; i < count; ++i) energy += least_[i] - sums_[i];
  }
  return energy;
}

void Summer::draw(double* point, Random& random) const {
  for (const Block& block : parts_->blocks) {
    for (std::size_t i = 0; i < block.pitch; ++i) {
      double left = random.uniform();
      for (State k = 0; k < block.states && left >= 0; ++k) {
        const double p = point[block.first + std::size_t{block.pitch} * k + i];
        if (p > 0) point[block.variables[i]] = k;
        left -= p;
      }
    }
  }
}

}  // namespace sepset::continuous

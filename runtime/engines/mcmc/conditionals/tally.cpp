#include "runtime/engines/mcmc/conditionals/tally.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/mcmc/conditionals/factors.hpp"
#include "runtime/engines/mcmc/conditionals/weights.hpp"

namespace sepset::continuous::conditionals {
namespace {

bool is_data(Scalar part) { return (part.depends() & ~formula::kInstance) == 0; }

}  // namespace

Tally::Tally(const TermIndex& index, std::span<const Combination> combinations, Index units,
             Statistic first)
    : first_(first), stride_(std::size_t{units} + 1) {
  for (const Combination& combination : combinations) {
    for (const Weighted& term : combination.terms)
      has_walls_ = has_walls_ || term.statistic.is_wall();
  }
  sums_.assign(2 * stride_, 0.0);
  if (has_walls_) {
    sums_.resize(3 * stride_, -kInfinity);
    sums_.resize(4 * stride_, kInfinity);
  }
  for (const Combination& combination : combinations) {
    store_ = combination.piece.store;
    std::vector<Weighted> fixed;
    std::vector<Weighted> changing;
    for (const Weighted& term : combination.terms) {
      if (is_data(term.unit) && is_data(term.weight)) {
        fixed.push_back(term);
      } else if (!summarize(index, combination.piece, term)) {
        changing.push_back(term);
      }
    }
    Source once = source_of(combination, fixed, index.context);
    pour(once, nullptr);
    if (changing.empty()) continue;
    work_ += sources_.emplace_back(source_of(combination, changing, index.context)).tape.work();
    for (const Weighted& term : changing)
      work_ += 4 + static_cast<double>(combination.piece.count) * (term.unit.constant() ? 0.1 : 1);
  }
  fixed_ = sums_;
}

Index Tally::row_of(Statistic statistic) const {
  if (statistic.is_wall()) return statistic.kind == Statistic::Kind::lower ? 2 : 3;
  return statistic == first_ ? 0 : 1;
}

Tally::Source Tally::source_of(const Combination& combination, std::span<const Weighted> terms,
                               const Context& context) const {
  const Piece& piece = combination.piece;
  std::vector<Scalar> outputs;
  std::vector<Flow> flows;
  for (const Weighted& term : terms) {
    Flow& flow =
        flows.emplace_back(Flow{row_of(term.statistic), static_cast<Index>(outputs.size())});
    outputs.push_back(with_choices_outside(piece.store->builder, piece, term.weight));
    if (term.unit.constant() && !term.statistic.is_wall()) {
      flow.units = IndexColumn::single(static_cast<VarId>(term.unit.value));
    } else if (term.unit.is(formula::Op::input) && !term.statistic.is_wall() &&
               piece.inputs[term.unit.node->slot].values == nullptr) {
      flow.units = piece.inputs[term.unit.node->slot].column;
    } else {
      outputs.push_back(term.unit);
    }
  }
  return {Tape(piece, outputs, context), std::move(flows)};
}

bool Tally::summarize(const TermIndex& index, const Piece& piece, const Weighted& term) {
  constexpr std::size_t kFewestInstances = 64;
  constexpr std::size_t kInstancesPerUnknown = 4;
  if (!term.unit.constant() || term.statistic.is_wall() || piece.count < kFewestInstances ||
      term.weight.on_state() ||
      !is_quadratic(term.weight, std::vector<bool>(piece.scope.size(), true))) {
    return false;
  }
  const Terms* const terms = with_formula(piece, term.weight);
  const std::size_t unknowns = variables_read({&terms, 1}).size();
  if (unknowns * kInstancesPerUnknown > piece.count) return false;
  Quadratic sum({&terms, 1}, index);
  if (2 * sum.work() > Tape(piece, {&term.weight, 1}, index.context).work()) return false;
  work_ += sum.work();
  summaries_.push_back(
      {row_of(term.statistic) * stride_ + static_cast<std::size_t>(term.unit.value),
       std::move(sum)});
  return true;
}

void Tally::pour(Source& source, const double* point) {
  constexpr std::size_t kFewUnits = 10;
  Tape& tape = source.tape;
  const auto nobody = static_cast<double>(stride_ - 1);
  tape.run(point, [&] {
    for (const Flow& flow : source.flows) {
      double* const sums = &sums_[flow.row * stride_];
      if (flow.units) {
        tape.scatter(flow.weight, *flow.units, sums);
        continue;
      }
      const formula::Lanes weights = tape[flow.weight];
      const formula::Lanes units = tape[flow.weight + 1];
      const auto fold = [&](auto with) {
        for (std::size_t i = 0, size = tape.size(); i < size; ++i) {
          double& sum = sums[static_cast<std::int64_t>(units[i] < nobody ? units[i] : nobody)];
          sum = with(sum, weights[i]);
        }
      };
      if (flow.row < 2 && stride_ <= kFewUnits + 1) {
        add_by_unit(weights, units, tape.size(), {sums, stride_ - 1});
      } else if (flow.row < 2) {
        fold(std::plus<>());
      }
      if (flow.row == 2) fold(std::ranges::max);
      if (flow.row == 3) fold(std::ranges::min);
    }
  });
}

double Tally::run(const double* point) {
  double work = work_;
  std::ranges::copy(fixed_, sums_.begin());
  for (Source& source : sources_) pour(source, point);
  for (SumOfSquares& summary : summaries_) sums_[summary.place] += summary.sum.at(point, work);
  return work;
}

}  // namespace sepset::continuous::conditionals

#include "runtime/engines/mcmc/conditionals/change_point.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/density/addends.hpp"
#include "runtime/density/state_tape.hpp"
#include "runtime/engines/mcmc/conditionals/factors.hpp"

namespace sepset::continuous::conditionals {
namespace {

using formula::Node, formula::Op;

// The first comparison of data with a function of the column alone.
const Node* comparison_in(Scalar energy, std::uint32_t column) {
  const Dependence on_column(energy, {&column, 1});
  const Dependence on_other(energy, [&](const Node& n) { return !is_leaf(n) || n.slot != column; });
  const auto compares = [&](Scalar own, Scalar data) {
    return on_column(own) && !on_other(own) && (data.depends() & ~formula::kInstance) == 0;
  };
  for (const Node* node : on_column.order().nodes) {
    if (node->op != Op::less && node->op != Op::less_equal) continue;
    const std::span<const Scalar> in = node->operands;
    if (compares(in[0], in[1]) || compares(in[1], in[0])) return node;
  }
  return nullptr;
}

}  // namespace

std::optional<ChangePoint> ChangePoint::of(const Piece& piece, const TermIndex& index) {
  if (piece.columns.size() != 1 || piece.count == 1 || !is_single(piece.units[0]))
    return std::nullopt;
  const std::uint32_t column = piece.columns[0];
  formula::Builder& builder = index.builder();
  const Scalar energy = part_reading(builder, piece.terms->formula, piece.columns);
  const Node* const comparison = comparison_in(energy, column);
  if (comparison == nullptr) return std::nullopt;
  const bool holds_early = comparison->operands[0].on_state();
  std::array<Scalar, 2> phases;
  for (const bool early : {true, false}) {
    const Scalar phase = builder.rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
      return &node == comparison ? Scalar(early == holds_early ? 1 : 0) : builder.remake(node, in);
    });
    if (Dependence(phase, piece.columns)(phase)) return std::nullopt;
    phases[early ? 0 : 1] = phase;
  }

  const StateTape::Axis axis{column, index.density.array_of(piece.scope[column].first).size};
  std::vector<double> marks(axis.size);
  StateTape(first_of(piece), comparison->operands[holds_early ? 0 : 1], {&axis, 1}, index.context)
      .run(nullptr, 0, 1, [&](std::size_t state, std::size_t, formula::Lanes value, std::size_t) {
        marks[state] = value[0];
      });
  const auto is_nan = [](double x) { return std::isnan(x); };
  bool sound = std::ranges::none_of(marks, is_nan) && std::ranges::is_sorted(marks);
  const bool early_at_tie = (comparison->op == Op::less_equal) == holds_early;
  Buffer<VarId> changes;
  Tape data(piece, comparison->operands.subspan(holds_early ? 1 : 0, 1), index.context);
  data.run(nullptr, [&] {
    for (std::size_t i = 0; i < data.size() && sound; ++i) {
      const double datum = data[0][i];
      sound = !is_nan(datum);
      changes.push_back((early_at_tie ? std::ranges::upper_bound(marks, datum)
                                      : std::ranges::lower_bound(marks, datum)) -
                        marks.begin());
    }
  });
  if (!sound) return std::nullopt;
  return ChangePoint(Tape(piece, phases, index.context), compact_column(0, std::move(changes)),
                     marks.size());
}

double ChangePoint::work() const {
  return tape_.work() + static_cast<double>(tape_.count() + 3 * before_.size());
}

void ChangePoint::add_energies(const double* point, double* energies, std::size_t stride,
                               double (*mend)(double)) {
  std::ranges::fill(before_, 0.0);
  std::ranges::fill(after_, 0.0);
  tape_.run(point, [&] {
    tape_.scatter(0, changes_, before_.data());
    tape_.scatter(1, changes_, after_.data());
  });
  const std::size_t states = before_.size() - 1;
  const auto sound = [&](double sum) { return sum > -kInfinity ? sum : mend(sum); };
  double past = 0;
  double coming = 0;
  for (std::size_t k = 0; k < states; ++k) {
    energies[k * stride] += past += sound(after_[k]);
    energies[(states - 1 - k) * stride] += coming += sound(before_[states - k]);
  }
}

}  // namespace sepset::continuous::conditionals

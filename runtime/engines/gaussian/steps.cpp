#include "runtime/engines/gaussian/steps.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "runtime/formula/special.hpp"

namespace sepset::continuous::gaussian {
namespace {

using formula::Node, formula::Op;

constexpr std::size_t kMostComparisons = 16;

bool is_comparison(const Node& node) { return node.op == Op::less || node.op == Op::less_equal; }

// |u| < c is u < c and -u < c; c < |u| is either of c < u and c < -u. Likewise u == v and u != v.
Scalar as_plain_comparisons(formula::Builder& builder, Scalar formula) {
  return builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op == Op::equal || node.op == Op::not_equal) {
      const Op side = node.op == Op::equal ? Op::less_equal : Op::less;
      return builder.make(node.op == Op::equal ? Op::all : Op::any,
                          {builder.make(side, {in[0], in[1]}), builder.make(side, {in[1], in[0]})});
    }
    if (!is_comparison(node) || in[0].is(Op::abs) == in[1].is(Op::abs))
      return builder.remake(node, in);
    const bool left = in[0].is(Op::abs);
    const auto with = [&](Scalar u) {
      return builder.make(node.op, {left ? u : in[0], left ? in[1] : u});
    };
    const Scalar inner = in[left ? 0 : 1].node->operands[0];
    return builder.make(left ? Op::all : Op::any,
                        {with(inner), with(builder.make(Op::negate, {inner}))});
  });
}

// Of a standard normal; mirrored into the lower tail, which keeps its digits.
double normal_mass(double low, double high) {
  using formula::special::normal_cdf;
  if (low == high) return 0;
  return low > 0 ? normal_cdf(-low) - normal_cdf(-high) : normal_cdf(high) - normal_cdf(low);
}

// The number that `base` has to be multiplied by to give `other`.
std::optional<double> ratio_of(std::span<const Multiple> other, std::span<const Multiple> base) {
  if (other.size() != base.size()) return std::nullopt;
  const double ratio = other[0].coefficient / base[0].coefficient;
  const bool alike = std::ranges::equal(other, base, [&](Multiple a, Multiple b) {
    return a.variable == b.variable &&
           std::abs(a.coefficient - ratio * b.coefficient) <= 1e-14 * std::abs(a.coefficient);
  });
  return alike ? std::optional(ratio) : std::nullopt;
}

// A comparison as one of a standard normal with `at`.
struct Cut {
  double at;
  bool holds_below;
};

// False unless all the differences move together.
bool find_cuts(const Posterior& posterior, std::span<const double> variances, VarId first,
               VarId stride, const std::vector<bool>& strict, std::span<Cut> cuts) {
  const LinearRows& rows = posterior.rows();
  std::span<const Multiple> base;
  for (VarId k = 0, v = first; k < cuts.size(); ++k, v += stride) {
    if (!posterior.covers(v)) return false;
    const Index row = posterior.row_of(v);
    const double mean = posterior.means()[v];
    if (std::isinf(variances[v]) || !posterior.is_in_range(v, variances[v])) return false;
    if (variances[v] == 0) {
      double size = std::abs(rows.offsets[row]);
      for (const Multiple parent : rows.parents[row])
        size += std::abs(parent.coefficient * posterior.means()[parent.variable]);
      const bool ties = std::abs(mean) <= 1e-14 * size;
      cuts[k] = {kInfinity, ties ? !strict[k] : mean < 0};
      continue;
    }
    if (base.empty()) base = rows.parents[row];
    const std::optional<double> ratio = ratio_of(rows.parents[row], base);
    if (!ratio) return false;
    cuts[k] = {-mean / std::copysign(std::sqrt(variances[v]), *ratio), *ratio > 0};
  }
  return true;
}

}  // namespace

Steps::Steps(const Density& density) : end_(density.variable_count()) {
  for (const Terms& output : density.outputs) {
    if (!output.adds && output.count * kMostComparisons < kNone - end_) add(output);
  }
}

void Steps::add(const Terms& output) {
  formula::Builder& builder = *builder_;
  const std::size_t columns = output.scope.size();
  Group group{output, columns - 1, end_};
  std::vector<Scalar> differences;
  group.outcome.formula = builder.rewrite(
      as_plain_comparisons(builder, output.formula),
      [&](const Node& node, std::span<const Scalar> in) {
        if (!is_comparison(node) || differences.size() == kMostComparisons)
          return builder.remake(node, in);
        const Scalar difference = builder.make({.op = Op::subtract, .operands = node.operands});
        if (degree_in_all(difference, output) != 1) return builder.remake(node, in);
        differences.push_back(difference);
        group.strict.push_back(node.op == Op::less);
        return leaf_of(builder, columns + differences.size() - 1, Support::finite);
      });
  const auto is_original = [&](const Node* node) { return is_leaf(*node) && node->slot < columns; };
  if (std::ranges::any_of(formula::Order(group.outcome.formula).nodes, is_original)) return;
  if (differences.empty() && degree_in_all(output.formula, output) > 0) return;
  for (const Scalar difference : differences) {
    group.outcome.scope.push_back(IndexColumn::affine(end_ - group.first, 1));
    Terms& made = differences_.emplace_back(output);
    made.formula = difference;
    made.scope.back() = IndexColumn::affine(end_, 1);
    end_ += static_cast<VarId>(output.count);
  }
  groups_.push_back(std::move(group));
}

void Steps::find_atoms(const Posterior& posterior, std::span<const double> variances,
                       const Context& context) {
  if (!groups_.empty()) lists_.assign(end_, kNone);
  for (const Group& group : groups_) {
    const std::size_t size = group.strict.size();
    const auto count = static_cast<VarId>(group.outcome.count);
    Tape tape(group.outcome, {&group.outcome.formula, 1}, context);
    Buffer<double> truths(size * count + 1, 0.0);
    std::vector<Cut> cuts(size);
    std::vector<double> bounds;
    std::vector<Atom> atoms;
    for (VarId i = 0; i < count; ++i) {
      if (!find_cuts(posterior, variances, group.first + i, count, group.strict, cuts)) continue;
      bounds = {-kInfinity, kInfinity};
      for (const Cut cut : cuts) bounds.push_back(cut.at);
      std::ranges::sort(bounds);
      atoms.clear();
      for (std::size_t b = 0; b <= size; ++b) {
        const double mass = normal_mass(bounds[b], bounds[b + 1]);
        if (mass == 0) continue;
        for (std::size_t k = 0; k < size; ++k)
          truths[k * count + i] = (bounds[b] < cuts[k].at) == cuts[k].holds_below ? 1 : 0;
        tape.run(truths.data(), i, i + 1, [&] { atoms.push_back({tape[0][0], mass}); });
      }
      // Draws will find the mistake.
      if (!std::ranges::all_of(atoms, [](Atom atom) { return std::isfinite(atom.value); }))
        continue;
      std::ranges::sort(atoms, {}, &Atom::value);
      lists_[group.outcome.scope[group.child][i]] = atoms_.size();
      atoms_.add(atoms);
    }
  }
}

std::span<const Atom> Steps::atoms(VarId v) const {
  return lists_.empty() || lists_[v] == kNone ? std::span<const Atom>() : atoms_[lists_[v]];
}

}  // namespace sepset::continuous::gaussian

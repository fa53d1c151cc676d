#include "runtime/learning/likelihood/gaussian_form.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/calculus.hpp"
#include "runtime/density/polynomial.hpp"
#include "runtime/formula/logarithm.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/learning/parameter_bounds.hpp"

namespace sepset::learning {
namespace {

using formula::Adjoint, formula::Builder, formula::Node, formula::Op, formula::Order,
    formula::Symbol;

// Only an overflow could make it false, and the energy then has no finite value either way.
bool guards_overflow(const Node& node) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  return node.op == Op::less_equal && (node.depends & formula::kParameter) != 0 &&
         (node.operands[0].is(-kLargest) || node.operands[1].is(kLargest));
}

std::vector<Adjoint> by_parameters(Builder& builder, Scalar formula) {
  const Adjoint whole{formula, 1.0};
  return adjoints(builder, {&whole, 1}, [](const Node&) { return false; });
}

Symbol slope_by(Builder& builder, std::span<const Adjoint> slopes, Scalar parameter) {
  const auto found = std::ranges::find(slopes, parameter, &Adjoint::node);
  return {builder, found == slopes.end() ? 0.0 : found->value};
}

}  // namespace

GaussianForm::GaussianForm(const Problem& problem, const Factors& factors, std::vector<bool> hidden,
                           Builder& builder)
    : factors_(&factors),
      hidden_(std::move(hidden)),
      first_slot_(static_cast<std::uint32_t>(problem.blocks.size())) {
  const Scalar energy = bind(problem, builder);
  find_degrees(energy);
  if (curved_column_) return;
  std::vector<bool> unknown(first_slot_);
  unknown.resize(first_slot_ + unknowns_, true);
  compile(continuous::Polynomial(builder, energy, unknown).formula(), builder);
}

Scalar GaussianForm::bind(const Problem& problem, Builder& builder) {
  std::vector<Scalar> leaves;
  leaves.reserve(hidden_.size());
  std::size_t inputs = factors_->inputs.size();
  for (const bool is_hidden : hidden_) {
    leaves.push_back(is_hidden ? continuous::leaf_of(builder, first_slot_ + unknowns_++,
                                                     continuous::Support::real)
                               : builder.leaf(Op::input, inputs++));
  }
  Scalar energy =
      builder.rewrite(factors_->energy, [&](const Node& node, std::span<const Scalar> in) {
        if (node.op == Op::axis) return leaves[node.slot];
        return node.op == Op::input ? builder.leaf(Op::input, node.slot) : builder.remake(node, in);
      });
  energy = builder.rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
    return guards_overflow(node) ? 1.0 : builder.remake(node, in);
  });
  energy = formula::with_logarithms_inward(builder, energy, [&](const Node& node) {
    return node.op == Op::parameter && node.slot < first_slot_
               ? bounds_of(problem.blocks[node.slot].space)
               : formula::Bounds();
  });
  return features_.cut({&energy, 1}, builder)[0];
}

void GaussianForm::find_degrees(Scalar energy) {
  // The features become leaves too, after the unknowns.
  Builder builder;
  const std::size_t first_feature = first_slot_ + unknowns_;
  std::vector<Scalar> indices;
  energy = builder.rewrite(energy, [&](const Node& node, std::span<const Scalar> in) {
    if (node.op == Op::parameter) indices.push_back(in[0]);
    return node.op == Op::input
               ? continuous::leaf_of(builder, first_feature + node.slot, continuous::Support::real)
               : builder.remake(node, in);
  });
  std::vector<bool> flags(first_feature + features_.size());
  std::vector<bool> in_index = flags;
  for (const Node* node : Order(indices).nodes) {
    if (node->op == Op::parameter) in_index[node->slot] = true;
  }
  const auto join = [&](std::size_t slot) -> bool {
    flags[slot] = true;
    return flags[slot] =
               !in_index[slot] && continuous::Polynomial(builder, energy, flags).degree() <
                                      continuous::Polynomial::kHigher;
  };
  for (std::size_t c = 0, slot = first_slot_; c < hidden_.size() && !curved_column_; ++c) {
    if (hidden_[c] && !join(slot++)) curved_column_ = c;
  }
  constexpr std::size_t kMostNodes = 1U << 19;
  const std::size_t nodes = Order(energy).nodes.size();
  for (Index k = 0; k < features_.size() && k * nodes < kMostNodes; ++k) {
    if (join(first_feature + k)) responses_.push_back(k);
  }
}

// The inputs are the features; a mean and a place for each unknown; and the same for each pair.
void GaussianForm::compile(Scalar energy, Builder& builder) {
  const auto of_unknown = [&](std::size_t k, std::size_t part) {
    return builder.leaf(Op::input, features_.size() + 2 * k + part);
  };
  const auto at_means = [&](Scalar formula) {
    return builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
      const bool is_unknown = node.op == Op::parameter && node.slot >= first_slot_;
      return is_unknown ? of_unknown(node.slot - first_slot_, 0) : builder.remake(node, in);
    });
  };
  std::vector<continuous::Slope> found = continuous::slopes_of(builder, energy);
  std::erase_if(found, [&](const continuous::Slope& slope) { return slope.column < first_slot_; });
  energy = at_means(energy);
  std::vector<formula::Addend> slopes;
  std::vector<std::vector<Adjoint>> mixed(unknowns_);  // the slopes' own, by the parameters
  for (const auto& [slot, value] : found) {
    slopes.push_back({at_means(value), of_unknown(slot - first_slot_, 1)});
    mixed[slot - first_slot_] = by_parameters(builder, slopes.back().value);
  }
  std::vector<formula::Addend> curvatures;
  std::vector<Scalar> entries;
  std::vector<Symbol> covariances;  // halved on the diagonal
  Symbol expectation(builder, energy);
  for (const auto& [row, column, value] : continuous::curvatures_of(builder, found)) {
    if (column < first_slot_) continue;
    const std::size_t k = unknowns_ + pairs_.size();
    pairs_.push_back({column - first_slot_, row - first_slot_});
    curvatures.push_back({entries.emplace_back(at_means(value)), of_unknown(k, 1)});
    covariances.push_back(expectation.with(of_unknown(k, 0)) * (row == column ? 0.5 : 1));
    expectation = expectation + expectation.with(entries.back()) * covariances.back();
  }
  blocks_ = blocks_in({&energy, 1});
  shaping_blocks_ = blocks_in(entries);

  std::vector<formula::Addend> gradient;
  std::vector<formula::Addend> sizes;
  std::vector<formula::Addend> reach;
  const std::vector<Adjoint> firsts = by_parameters(builder, expectation.value);
  constexpr std::size_t kMostNodes = 100000;
  const std::size_t nodes = Order(expectation.value).nodes.size();
  const bool affordable = factors_->children > 0 && firsts.size() * nodes < kMostNodes;
  for (const auto& [parameter, value] : firsts) {
    const Scalar index = parameter.node->operands[0];
    const Symbol square = expectation.with(value) * expectation.with(value);
    gradient.push_back({value, index});
    reach.push_back({square.value, index});
    Symbol size = square;
    if (affordable) {
      // Louis (1982), within one factor: the second derivative, less the variance of the first.
      const Symbol complete =
          of(Op::abs, slope_by(builder, by_parameters(builder, value), parameter));
      size = complete;
      for (std::size_t k = 0; k < pairs_.size(); ++k) {
        const Symbol a = slope_by(builder, mixed[pairs_[k].first], parameter);
        const Symbol b = slope_by(builder, mixed[pairs_[k].second], parameter);
        if (!a.value.is(0.0) && !b.value.is(0.0)) size = size - a * b * covariances[k] * 2;
      }
      size = of(Op::abs, size) + complete * 1e-12;
    }
    sizes.push_back({size.value, index});
  }
  const formula::Space none;
  code_.emplace(Code{{energy, none},
                     {slopes, none},
                     {curvatures, none},
                     {gradient, none},
                     {sizes, none},
                     {reach, none}});
  work_ = static_cast<double>(nodes + 2 * (unknowns_ + pairs_.size() + firsts.size()));
  setup_ = 2000 + 60 * static_cast<double>(nodes);
}

formula::Space GaussianForm::space_of(const Rows& rows, const Point& point) const {
  formula::Space space{.count = rows.count, .parameters = point.parameters};
  space.inputs.reserve(features_.size() + 2 * (unknowns_ + pairs_.size()));
  for (std::size_t k = 0; k < features_.size(); ++k)
    space.inputs.push_back({IndexColumn::affine(0, 1), &rows.features[k * rows.count]});
  for (const IndexColumn& column : rows.unknowns)
    space.inputs.insert(space.inputs.end(), {{column, point.means}, {column}});
  for (const IndexColumn& column : rows.entries)
    space.inputs.insert(space.inputs.end(), {{column, point.covariances}, {column}});
  return space;
}

const formula::Accumulator& GaussianForm::sums(Want want) const {
  const Code& code = code_.value();
  return want == Want::gradient ? code.gradient : want == Want::reach ? code.reach : code.sizes;
}

}  // namespace sepset::learning

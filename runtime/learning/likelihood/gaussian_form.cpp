#include "runtime/learning/likelihood/gaussian_form.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/density/calculus.hpp"
#include "runtime/density/polynomial.hpp"
#include "runtime/formula/derivatives.hpp"
#include "runtime/formula/logarithm.hpp"
#include "runtime/formula/special.hpp"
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

// The inputs are the features; a place, a mean and an extra for each unknown; and a place and a
// covariance for each pair.
class GaussianForm::Compiler {
 public:
  Compiler(GaussianForm& form, std::span<const ParameterBlock> blocks, Builder& builder)
      : form_(form),
        blocks_(blocks),
        builder_(builder),
        unknowns_(form.unknowns_ + (form.factors_->is_definition ? 1 : 0)),
        slopes_(unknowns_, 0.0),
        mixed_(unknowns_),
        trace_(builder, 0.0) {}

  void run(Symbol energy) {
    if (form_.factors_->is_definition) {
      const Symbol multiplier = energy.with(continuous::leaf_of(
          builder_, form_.first_slot_ + unknowns_ - 1, continuous::Support::real));
      const Symbol scale = of_unknown(unknowns_ - 1, 2);
      const Symbol c = energy * scale;
      energy = multiplier * c + c * c * 0.5 + (2 * formula::special::kLogRootTwoPi - ln(scale));
    }
    differentiate(energy.value);
    const Scalar own = at_means(energy.value).value;
    const Scalar expectation = at_means((energy + trace_).value).value;
    const std::size_t nodes = Order(expectation).nodes.size();
    add_parameters(expectation, nodes);
    if (form_.is_curved()) add_skew_and_concavity();
    form_.blocks_ = blocks_in({&own, 1});
    form_.shaping_blocks_ = blocks_in(entries_);
    const formula::Space none;
    form_.energy_.emplace(own, none);
    for (const std::vector<formula::Addend>& addends : jobs_)
      form_.jobs_.emplace_back(addends, none);
    form_.work_ = static_cast<double>(nodes + 4 * (unknowns_ + entries_.size()));
    form_.setup_ = 2000 + 60 * static_cast<double>(nodes);
  }

 private:
  void add(Job job, Symbol value, Symbol index) {
    jobs_[static_cast<std::size_t>(job)].push_back({value.value, index.value});
  }
  Symbol input(std::size_t k) {
    return {builder_, builder_.leaf(Op::input, form_.features_.size() + k)};
  }
  Symbol of_unknown(std::size_t k, std::size_t part) { return input(3 * k + part); }
  Symbol of_pair(std::size_t k, std::size_t part) { return input(3 * unknowns_ + 2 * k + part); }
  // It is counted twice off the diagonal.
  Symbol half_covariance(std::size_t k) {
    return of_pair(k, 1) * (form_.pairs_[k].first == form_.pairs_[k].second ? 0.5 : 1);
  }

  Symbol at_means(Scalar formula) {
    return {builder_, builder_.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
              const bool is_unknown = node.op == Op::parameter && node.slot >= form_.first_slot_;
              return is_unknown ? of_unknown(node.slot - form_.first_slot_, 1).value
                                : builder_.remake(node, in);
            })};
  }

  std::vector<continuous::Slope> by_unknowns(Scalar formula) {
    std::vector<continuous::Slope> found = continuous::slopes_of(builder_, formula);
    std::erase_if(found,
                  [&](const continuous::Slope& slope) { return slope.column < form_.first_slot_; });
    return found;
  }

  void differentiate(Scalar energy) {
    const std::uint32_t first = form_.first_slot_;
    const std::vector<continuous::Slope> found = by_unknowns(energy);
    for (const auto& [slot, value] : found) {
      const Symbol slope = slopes_[slot - first] = at_means(value);
      add(Job::slopes, slope, of_unknown(slot - first, 0));
      mixed_[slot - first] = by_parameters(builder_, slope.value);
    }
    for (const auto& [row, column, value] : continuous::curvatures_of(builder_, found)) {
      if (column < first) continue;
      const std::size_t k = entries_.size();
      form_.pairs_.push_back({column - first, row - first});
      add(Job::curvatures, trace_.with(entries_.emplace_back(at_means(value).value)),
          of_pair(k, 0));
      trace_ = trace_ + trace_.with(value) * half_covariance(k);
    }
  }

  void add_parameters(Scalar expectation, std::size_t nodes) {
    const std::vector<Adjoint> firsts = by_parameters(builder_, expectation);
    constexpr std::size_t kMostNodes = 100000;
    const bool affordable = form_.factors_->children > 0 && firsts.size() * nodes < kMostNodes;
    for (const auto& [parameter, value] : firsts) {
      const Symbol index = trace_.with(parameter.node->operands[0]);
      const Symbol slope = trace_.with(value);
      add(Job::gradient, slope, index);
      add(Job::reach, slope * slope, index);
      add(Job::sizes,
          affordable ? information(parameter, value) + slope * slope * 1e-12 : slope * slope,
          index);
      if (affordable && !form_.factors_->is_definition) add_couplings(parameter, value);
      Symbol shift = trace_.with(0.0);
      for (std::size_t k = 0; k < form_.unknowns_; ++k) {
        const Symbol mixed = slope_by(builder_, mixed_[k], parameter);
        if (!mixed.value.is(0.0)) shift = shift - of_unknown(k, 2) * mixed;
      }
      if (!shift.value.is(0.0)) add(Job::shift, shift, index);
    }
  }

  void add_couplings(Scalar parameter, Scalar slope) {
    const auto is_real = [&](Scalar x) {
      return blocks_[x.node->slot].space == ParameterBlock::Space::real;
    };
    if (!is_real(parameter)) return;
    const Symbol index = trace_.with(parameter.node->operands[0]);
    for (const auto& [other, value] : by_parameters(builder_, slope)) {
      const Symbol apart = index - trace_.with(other.node->operands[0]);
      const Symbol near =
          of(Op::all, of(Op::less_equal, 0, apart), of(Op::less, apart, kCouplingBand));
      if (is_real(other) && !near.value.is(0.0))
        add(Job::couplings, trace_.with(value),
            of(Op::select, near, index * kCouplingBand + apart, -1));
    }
  }

  // Louis (1982), within one factor: the second derivative, less the variance of the first.
  Symbol information(Scalar parameter, Scalar slope) {
    const Symbol complete =
        of(Op::abs, slope_by(builder_, by_parameters(builder_, slope), parameter));
    Symbol size = complete;
    for (std::size_t k = 0; k < entries_.size(); ++k) {
      const Symbol a = slope_by(builder_, mixed_[form_.pairs_[k].first], parameter);
      const Symbol b = slope_by(builder_, mixed_[form_.pairs_[k].second], parameter);
      if (!a.value.is(0.0) && !b.value.is(0.0)) size = size - a * b * half_covariance(k) * 2;
    }
    return of(Op::abs, size) + complete * 1e-12;
  }

  // By the diagonal and the minors of order 2, with room for rounding.
  void add_skew_and_concavity() {
    for (const auto& [slot, value] : by_unknowns(trace_.value))
      add(Job::skew, at_means(value), of_unknown(slot - form_.first_slot_, 0));
    constexpr double kRoom = 1e-6;
    std::vector<Symbol> diagonal;
    diagonal.reserve(unknowns_);
    for (const Symbol& slope : slopes_) diagonal.push_back(slope * slope * kRoom);
    for (std::size_t k = 0; k < entries_.size(); ++k) {
      const auto [a, b] = form_.pairs_[k];
      if (a == b) diagonal[a] = diagonal[a] + trace_.with(entries_[k]) * (1 + kRoom);
    }
    for (std::size_t k = 0; k < entries_.size(); ++k) {
      const auto [a, b] = form_.pairs_[k];
      const Symbol entry = trace_.with(entries_[k]);
      const Symbol minor = a == b ? diagonal[a] : diagonal[a] * diagonal[b] - entry * entry;
      add(Job::concavity, of(Op::less, trace_.with(minor.value), -1e-200), of_unknown(a, 0));
    }
  }

  GaussianForm& form_;
  std::span<const ParameterBlock> blocks_;
  Builder& builder_;
  std::size_t unknowns_;                     // with a multiplier
  std::vector<Symbol> slopes_;               // per unknown, at the means
  std::vector<std::vector<Adjoint>> mixed_;  // their own, by the parameters
  std::vector<Scalar> entries_;              // per pair, at the means
  Symbol trace_;                             // tr(H S) / 2
  std::array<std::vector<formula::Addend>, static_cast<std::size_t>(Job::concavity) + 1> jobs_;
};

GaussianForm::GaussianForm(const Problem& problem, const Factors& factors, std::vector<bool> hidden,
                           Builder& builder)
    : factors_(&factors),
      hidden_(std::move(hidden)),
      first_slot_(static_cast<std::uint32_t>(problem.blocks.size())) {
  const Scalar energy = bind(problem, builder);
  find_degrees(factors.is_definition ? builder.make(Op::multiply, {energy, energy}) : energy);
  if (is_curved() && !is_smooth_likelihood(energy)) return;
  std::vector<bool> unknown(first_slot_);
  unknown.resize(first_slot_ + unknowns_, true);
  Compiler(*this, problem.blocks, builder)
      .run({builder, continuous::Polynomial(builder, energy, unknown).formula()});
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

bool GaussianForm::is_smooth_likelihood(Scalar energy) const {
  const auto children = hidden_.end() - static_cast<std::ptrdiff_t>(factors_->children);
  if (factors_->is_definition || factors_->children == 0 ||
      std::find(children, hidden_.end(), true) != hidden_.end())
    return false;
  using enum Op;
  constexpr std::array kSmooth{add,     subtract, negate,         multiply,   scale, divide,
                               power,   exp,      expm1,          log,        log1p, sqrt,
                               sigmoid, softplus, log_normal_cdf, normal_cdf, tanh,  lgamma,
                               rough,   held,     select,         choose};
  enum Dependence : std::uint8_t { none, smooth, jumps };
  const Order order(energy);
  std::vector<Dependence> found;
  for (const Node* node : order.nodes) {
    const std::span<const Scalar> in = node->op == check ? node->operands.first(1) : node->inputs();
    const auto of = [&](Scalar x) { return x.constant() ? none : found[order[x.node]]; };
    Dependence most = none;
    for (const Scalar operand : in) most = std::max(most, of(operand));
    const bool decides = (node->op == select || node->op == choose) && of(in[0]) != none;
    if (most != none &&
        (decides || (node->op != check && std::ranges::count(kSmooth, node->op) == 0)))
      most = jumps;
    found.push_back(node->op == parameter && node->slot >= first_slot_ ? smooth : most);
  }
  return found.back() != jumps;
}

formula::Space GaussianForm::space_of(const Rows& rows, const Point& point) const {
  formula::Space space{.count = rows.count, .parameters = point.parameters};
  space.inputs.reserve(features_.size() + 3 * rows.unknowns.size() + 2 * pairs_.size());
  for (std::size_t k = 0; k < features_.size(); ++k)
    space.inputs.push_back({IndexColumn::affine(0, 1), &rows.features[k * rows.count]});
  for (const IndexColumn& column : rows.unknowns)
    space.inputs.insert(space.inputs.end(),
                        {{column}, {column, point.means}, {column, point.extras}});
  for (const IndexColumn& column : rows.entries)
    space.inputs.insert(space.inputs.end(), {{column}, {column, point.covariances}});
  return space;
}

}  // namespace sepset::learning

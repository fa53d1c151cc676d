#include "runtime/learning/likelihood/summation.hpp"

#include <algorithm>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/symbol.hpp"

namespace sepset::learning {

using formula::Adjoint, formula::Builder, formula::Node, formula::Op;

namespace {

constexpr auto kNever = [](const Node&) { return false; };

Scalar shifted(Builder& builder, Scalar index, std::size_t by) {
  return builder.make(Op::add, {index, static_cast<double>(by)});
}

}  // namespace

Summation::Summation(Want want, const std::deque<Form>& forms, std::size_t numbers,
                     const std::vector<bool>& closed, Builder& builder, const Context& context)
    : want_(want),
      forms_(forms),
      size_(want == Want::statistics ? Atom::kKinds * numbers : numbers) {
  for (const Form& form : forms) {
    Addends addends;
    if (want != Want::statistics) addends = slopes_of(form, builder);
    for (const Atom& atom : form.atoms().atoms) {
      if (want != Want::statistics || !closed[atom.parameter->slot]) continue;
      const std::size_t first = static_cast<std::size_t>(atom.kind) * numbers;
      addends.push_back({atom.coefficient, shifted(builder, atom.parameter->operands[0], first)});
    }
    for (const Square& square : form.atoms().squares) {
      const Node* any = square.slopes.empty() ? square.spread : square.slopes[0].parameter;
      if (want == Want::statistics && any != nullptr && closed[any->slot]) {
        add_moments(form, square, builder, addends, context);
      }
    }
    sums_.emplace_back(addends, form.space_of({.count = 0}, {}));
  }
}

// In a normalizer the curvature is the slope's variance. Elsewhere it is the second derivative, and
// where that is too dear or has died away, slope^2 / energy is of its order.
Scalar Summation::size_of(const Form& form, Adjoint slope, bool affordable,
                          Builder& builder) const {
  const formula::Symbol first(builder, slope.value);
  const Factors& factors = form.factors();
  if (want_ == Want::reach || factors.normalize ||
      (factors.children == 0 && !factors.scope.empty()))
    return (first * first).value;
  const formula::Symbol rough = first * first / (of(Op::abs, first.with(form.energy())) + 1);
  const Adjoint whole{slope.value, 1.0};
  for (const Adjoint& second : adjoints(builder, {&whole, affordable ? 1U : 0U}, kNever)) {
    if (second.node == slope.node)
      return of(Op::maximum, of(Op::abs, first.with(second.value)), rough).value;
  }
  return rough.value;
}

Summation::Addends Summation::slopes_of(const Form& form, Builder& builder) {
  const bool hoists = want_ == Want::gradient && !form.is_shared();
  const auto stop = [&](const Node& node) {
    return hoists && (node.depends & formula::kInstance) == 0;
  };
  const Adjoint whole{form.energy(), 1.0};
  Addends addends;
  std::vector<Adjoint> seeds;
  const std::vector<Adjoint> slopes = adjoints(builder, {&whole, 1}, stop);
  constexpr std::size_t kMostNodes = 100000;
  const bool affordable = slopes.size() * formula::Order(form.energy()).nodes.size() < kMostNodes;
  for (const auto& [node, value] : slopes) {
    if (node.is(Op::parameter)) {
      addends.push_back(
          {want_ == Want::gradient ? value : size_of(form, {node, value}, affordable, builder),
           node.node->operands[0]});
      continue;
    }
    const Scalar index = shifted(builder, form.entry(builder), size_);
    size_ += form.entries();
    addends.push_back({value, index});
    seeds.push_back({node, builder.make(Op::parameter, {index})});
  }
  if (seeds.empty()) return addends;
  Addends rest;
  for (const auto& [node, value] : adjoints(builder, seeds, kNever)) {
    rest.push_back({value, node.node->operands[0]});
  }
  hoisted_.emplace_back(&form, formula::Accumulator(rest, form.space_of({.count = 0}, {})));
  return addends;
}

void Summation::add_moments(const Form& form, const Square& square, Builder& builder,
                            Addends& addends, const Context& context) {
  Moments moments{
      .kind = square.kind, .matrix = square.matrix, .first = size_, .cells = form.cells()};
  std::vector<Scalar> basis{1.0};
  const auto place_of = [&](Scalar formula) -> std::size_t {
    if (std::ranges::find(basis, formula) == basis.end()) basis.push_back(formula);
    return std::ranges::find(basis, formula) - basis.begin();
  };
  for (const Scalar residual : square.residuals) moments.residuals.push_back(place_of(residual));
  for (const Square::Slope& slope : square.slopes) {
    const bool fixed = slope.coefficient.constant();
    moments.slopes.push_back({slope.residual, fixed ? 0 : place_of(slope.coefficient),
                              fixed ? slope.coefficient.value : 1,
                              form.by_cell(slope.parameter->operands[0], context)});
  }
  if (square.spread != nullptr) moments.spread = form.by_cell(square.spread->operands[0], context);
  moments.basis = basis.size();
  if (square.weight.constant()) moments.weight = square.weight.value;

  const Scalar first =
      builder.make(Op::multiply, {form.cell(builder), static_cast<double>(moments.per_cell())});
  for (std::size_t a = 0, k = size_; a < basis.size(); ++a) {
    for (std::size_t b = 0; b <= a; ++b) {
      Scalar value = builder.make(Op::multiply, {basis[a], basis[b]});
      if (!square.weight.constant()) value = builder.make(Op::scale, {square.weight, value});
      addends.push_back({value, shifted(builder, first, k++)});
    }
  }
  size_ += moments.cells * moments.per_cell();
  context.require_memory(static_cast<double>(size_ * sizeof(double)), "the sufficient statistics");
  moments_.push_back(std::move(moments));
}

void Summation::add(Index form, Rows rows, std::span<const double> parameters, TableMemory memory,
                    std::span<double> sums) const {
  forms_[form].add_normalizers(rows, memory, want_ == Want::gradient ? -1 : 1);
  sums_[form].run(forms_[form].space_of(rows, parameters), memory.counts, sums);
}

void Summation::finish(std::span<const double> parameters, Buffer<double>& sums) const {
  if (hoisted_.empty()) return;
  Buffer<double> known = sums;
  std::ranges::copy(parameters, known.begin());
  for (const auto& [form, accumulator] : hoisted_) {
    const Buffer<double> ones(form->entries() + formula::kWidestVector, 1.0);
    formula::Space space = form->space_of({.count = 0}, known);
    space.count = 1;
    accumulator.run(space, ones.data(), sums);
  }
  sums.resize(parameters.size());
}

}  // namespace sepset::learning

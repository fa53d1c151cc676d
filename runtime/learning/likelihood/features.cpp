#include "runtime/learning/likelihood/features.hpp"

#include <algorithm>

#include "runtime/formula/evaluator.hpp"

namespace sepset::learning {

std::vector<Scalar> Features::cut(std::span<const Scalar> formulas, formula::Builder& builder) {
  std::unordered_map<const formula::Node*, std::size_t> slots;
  const auto cut = [&](Scalar old, Scalar made) {
    if (old.depends() != formula::kInstance) return made;
    const auto [at, fresh] = slots.try_emplace(old.node, formulas_.size());
    if (fresh) formulas_.push_back(old);
    return builder.leaf(formula::Op::input, at->second);
  };
  std::vector<Scalar> operands;
  std::vector<Scalar> results =
      builder.rewrite_all(formulas, [&](const formula::Node& node, std::span<const Scalar> in) {
        if (node.depends == formula::kInstance) return Scalar(&node);
        operands.clear();
        for (std::size_t k = 0; k < in.size(); ++k)
          operands.push_back(cut(node.operands[k], in[k]));
        return builder.remake(node, operands);
      });
  for (std::size_t k = 0; k < results.size(); ++k) results[k] = cut(formulas[k], results[k]);
  return results;
}

void Features::tabulate(const Factors& factors, const Items& items, std::size_t width,
                        const Context& context,
                        FunctionRef<void(std::size_t, std::span<double>)> take) const {
  constexpr std::size_t kNumbersAtOnce = 1U << 16;
  const std::size_t total = items.instances.size();
  if (total == 0) return;
  const std::size_t observed = items.values.size() / total;
  const std::size_t step = std::max<std::size_t>(512, kNumbersAtOnce / (width + 1));
  std::vector<formula::Evaluator> evaluators;
  evaluators.reserve(size());
  for (const Scalar feature : formulas_) {
    evaluators.emplace_back(feature, formula::Space(), formula::Need::exact);
  }
  Buffer<double> table;
  for (std::size_t begin = 0; begin < total; begin += step) {
    formula::Space space{.count = std::min(step, total - begin), .inputs = factors.inputs};
    for (formula::Space::Input& input : space.inputs) {
      Buffer<VarId> places(space.count);
      for (std::size_t i = 0; i < space.count; ++i)
        places[i] = input.column[items.instances[begin + i]];
      input.column = IndexColumn::listed(0, std::move(places));
    }
    for (std::size_t k = 0; k < observed; ++k) {
      space.inputs.push_back({IndexColumn::affine(0, static_cast<std::int32_t>(observed)),
                              &items.values[begin * observed + k]});
    }
    table.resize(space.count * width);
    for (std::size_t k = 0; k < size(); ++k) {
      evaluators[k].run(space, context, [&](const formula::Run& run) {
        for (std::size_t i = 0; i < run.values.size(); ++i)
          table[(run.point + i) * width + k] = run.values[i];
      });
    }
    for (std::size_t i = 0; i < space.count; ++i)
      take(begin + i, {table.data() + i * width, width});
  }
}

}  // namespace sepset::learning

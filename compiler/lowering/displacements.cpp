#include "compiler/lowering/displacements.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace sepset::semantics {
namespace {

// A formula with the first site at the origin, and what it gains when both move a step on each
// axis of the grid.
struct Shifted {
  Scalar formula;
  std::array<double, 3> slopes{};
};

class Shifter {
 public:
  Shifter(Arena& arena, const Bound& bound, std::span<const std::size_t> sizes,
          std::uint32_t first_slot, const Context& context)
      : arena_(arena), bound_(bound), sizes_(sizes), first_slot_(first_slot), context_(context) {}

  std::optional<Shifted> of(Scalar formula) {
    if (!formula.on_state()) return Shifted{formula};
    if (const auto known = known_.find(formula.node); known != known_.end()) return known->second;
    const std::vector<const Node*> sites = leaves_of(formula, Op::axis);
    std::optional<Shifted> found;
    if (!formula.is(Op::axis)) found = from_operands(*formula.node);
    if (!found && sites.size() == 1) found = from_values(formula, sites[0]->slot);
    return known_[formula.node] = found;
  }

 private:
  std::optional<Shifted> from_operands(const Node& node) {
    std::vector<Shifted> in;
    std::vector<Scalar> operands;
    for (const Scalar operand : node.operands) {
      const std::optional<Shifted> one = of(operand);
      if (!one) return std::nullopt;
      operands.push_back(in.emplace_back(*one).formula);
    }
    Shifted made{arena_.remake(node, operands)};
    for (std::size_t a = 0; a < sizes_.size(); ++a) {
      const std::optional<double> slope = slope_of(node, in, a);
      if (!slope) return std::nullopt;
      made.slopes[a] = *slope;
    }
    return made;
  }

  static std::optional<double> slope_of(const Node& node, std::span<const Shifted> in,
                                        std::size_t axis) {
    if (std::ranges::all_of(in, [&](const Shifted& one) { return one.slopes[axis] == 0; }))
      return 0;
    const double a = in.front().slopes[axis];
    const double b = in.back().slopes[axis];
    const Scalar left = node.operands.front();
    const Scalar right = node.operands.back();
    const Op op = node.op;
    if (op == Op::negate) return -a;
    if (op == Op::add) return a + b;
    if (op == Op::subtract) return a - b;
    if (op == Op::multiply && left.constant()) return left.value * b;
    if (op == Op::multiply && right.constant()) return a * right.value;
    if (op == Op::divide && right.constant()) return a / right.value;
    if ((op == Op::minimum || op == Op::maximum) && a == b) return a;
    if (op >= Op::equal && op <= Op::less_equal && a == b) return 0;
    return std::nullopt;
  }

  // Such as the site's row, however that is worked out.
  std::optional<Shifted> from_values(Scalar formula, std::uint32_t slot) {
    const Space one_site{.axes = {{slot, bound_.space.axes[0].size}}};
    const Numbers numbers = evaluate_all(formula, one_site, context_);
    const Buffer<double>& values = numbers.values;
    if (std::ranges::any_of(numbers.rests, [](double rest) { return rest != 0; }))
      return std::nullopt;
    Shifted made{values[0]};
    std::size_t stride = 1;
    for (std::size_t a = sizes_.size(); a-- > 0; stride *= sizes_[a]) {
      const double slope = made.slopes[a] = sizes_[a] > 1 ? values[stride] - values[0] : 0;
      for (std::size_t site = stride; site < stride * sizes_[a]; ++site) {
        if (values[site] - values[site - stride] != slope) return std::nullopt;
      }
      if (slope == 0 || slot == bound_.space.axes[0].slot) continue;
      const Scalar step = arena_.make(Op::subtract, {arena_.leaf(Op::axis, first_slot_ + a),
                                                     static_cast<double>(sizes_[a] - 1)});
      made.formula = arena_.make(Op::add, {made.formula, arena_.make(Op::multiply, {slope, step})});
    }
    return made;
  }

  Arena& arena_;
  const Bound& bound_;
  std::span<const std::size_t> sizes_;
  std::uint32_t first_slot_;
  const Context& context_;
  std::unordered_map<const Node*, std::optional<Shifted>> known_;
};

}  // namespace

std::optional<Bound> by_displacement(Arena& arena, const Bound& bound,
                                     std::span<const std::size_t> sizes, std::uint32_t first_slot,
                                     const Context& context) {
  constexpr std::size_t kMostNodes = 500;  // the search recurses
  if (Order(bound.formula).nodes.size() > kMostNodes) return std::nullopt;
  const std::optional<Shifted> found =
      Shifter(arena, bound, sizes, first_slot, context).of(bound.formula);
  if (!found || found->slopes != Shifted().slopes) return std::nullopt;
  Bound made{found->formula};
  for (const std::size_t size : sizes)
    made.space.axes.push_back({first_slot++, static_cast<State>(2 * size - 1)});
  return made;
}

}  // namespace sepset::semantics

#include "compiler/lowering/parameter_products.hpp"

#include <algorithm>
#include <cmath>

namespace sepset::semantics {
namespace {

using Products = std::vector<ParameterProduct>;

bool is_blend(Scalar s) { return on_parameter(s) && s.depends() != kParameter; }

class ProductFinder {
 public:
  struct NoSuchForm {};

  ProductFinder(Arena& arena, const Model& model, FunctionRef<double(Scalar)> typical)
      : arena_(arena), model_(model), typical_(typical) {}

  Products expand(Scalar s) {
    if (--steps_ < 0) throw NoSuchForm();
    if (s.is(0.0)) return {};
    if (!is_blend(s))
      return {on_parameter(s) ? ParameterProduct{1.0, s} : ParameterProduct{s, 1.0}};
    const Op op = s.node->op;
    const std::span<const Scalar> in = s.node->operands;
    if (op == Op::add) return plus(expand(in[0]), expand(in[1]));
    if (op == Op::subtract) return plus(expand(in[0]), times(expand(in[1]), expand(-1.0)));
    if (op == Op::negate) return times(expand(in[0]), expand(-1.0));
    const bool scales = op == Op::multiply && !(is_blend(in[0]) && is_blend(in[1]));
    if (const Node* choice = scales ? nullptr : choice_in(s)) return by_cases(s, *choice);
    if (op == Op::multiply && in[0] == in[1]) return square(in[0]);
    if (op == Op::multiply) return times(expand(in[0]), expand(in[1]));
    if (op == Op::divide) return times(expand(in[0]), of_product(Op::divide, in[1]));
    if (op == Op::log) return of_product(op, in[0]);
    if (const Scalar inner = without_check(s); inner != s) return expand(inner);
    throw NoSuchForm();
  }

 private:
  Products plus(Products a, const Products& b) {
    constexpr std::size_t kMostProducts = 100;
    for (const ParameterProduct& next : b) {
      const auto like = std::ranges::find(a, next.factor, &ParameterProduct::factor);
      if (like == a.end()) {
        a.push_back(next);
      } else {
        like->coefficient = arena_.make(Op::add, {like->coefficient, next.coefficient});
      }
    }
    if (a.size() > kMostProducts) throw NoSuchForm();
    return a;
  }

  Products times(const Products& a, const Products& b) {
    Products made;
    for (std::size_t i = 0; i < a.size(); ++i) {
      for (std::size_t j = 0; j < b.size(); ++j) {
        // In a square, both orders make one formula.
        const bool turned = &a == &b && j < i;
        const ParameterProduct& x = turned ? b[j] : a[i];
        const ParameterProduct& y = turned ? a[i] : b[j];
        made = plus(std::move(made), {{arena_.make(Op::multiply, {x.coefficient, y.coefficient}),
                                       arena_.make(Op::multiply, {x.factor, y.factor})}});
      }
    }
    return made;
  }

  // (y - m)^2 is ((y - y0) + (y0 - m))^2, so that data near 1e9 keep their spread.
  Products square(Scalar s) {
    if (s.is(Op::divide) && !is_blend(s.node->operands[1])) {
      const Products scale = of_product(Op::divide, s.node->operands[1]);
      return times(square(s.node->operands[0]), times(scale, scale));
    }
    const Products parts = expand(s);
    if (parts.size() < 2) return times(parts, parts);
    Products centred;
    Scalar centre = 0.0;
    for (const auto& [coefficient, factor] : parts) {
      const double value = coefficient.constant() ? coefficient.value : typical_(coefficient);
      if (!std::isfinite(value)) throw NoSuchForm();
      centre = arena_.make(Op::add, {centre, arena_.make(Op::multiply, {value, factor})});
      if (!coefficient.constant())
        centred.push_back({arena_.make(Op::subtract, {coefficient, value}), factor});
    }
    centred = plus(std::move(centred), {{1.0, centre}});
    return times(centred, centred);
  }

  // A check that a number is finite is left to the sums. One that it is positive, or not negative,
  // goes to each factor of a product.
  Scalar without_check(Scalar s) {
    constexpr double kLargest = std::numeric_limits<double>::max();
    if (!s.is(Op::check) || !s.node->operands[1].is(Op::all)) return s;
    const Scalar x = s.node->operands[0];
    const std::span<const Scalar> tests = s.node->operands[1].node->operands;
    if (tests[1] != arena_.make(Op::less_equal, {x, kLargest})) return s;
    if (tests[0] == arena_.make(Op::less_equal, {-kLargest, x})) return x;
    if (!x.is(Op::multiply) || !tests[0].is(Op::less_equal)) return s;
    const Scalar low = tests[0].node->operands[0];
    if (!low.is(0.0) && !low.is(std::numeric_limits<double>::min())) return s;
    const auto checked = [&](Scalar factor) {
      return arena_.rewrite(s, [&](const Node& node, std::span<const Scalar> in) {
        return &node == x.node ? factor : arena_.remake(node, in);
      });
    };
    return arena_.make(Op::multiply, {checked(x.node->operands[0]), checked(x.node->operands[1])});
  }

  // ln s, or 1 / s.
  Products of_product(Op op, Scalar s) {
    if (!is_blend(s))
      return expand(op == Op::log ? arena_.make(op, {s}) : arena_.make(op, {1.0, s}));
    s = without_check(s);
    if (!s.is(Op::multiply) || --steps_ < 0) throw NoSuchForm();
    Products a = of_product(op, s.node->operands[0]);
    const Products b = of_product(op, s.node->operands[1]);
    return op == Op::log ? plus(std::move(a), b) : times(a, b);
  }

  // The outermost choice among parameters that data or states make.
  static const Node* choice_in(Scalar s) {
    const Order order(s, kParameter);
    const auto found = std::find_if(order.nodes.rbegin(), order.nodes.rend(), [](const Node* node) {
      return (node->op == Op::select || node->op == Op::choose || node->op == Op::parameter) &&
             !node->operands[0].constant() && !on_parameter(node->operands[0]);
    });
    return found == order.nodes.rend() ? nullptr : *found;
  }

  Products by_cases(Scalar s, const Node& choice) {
    const Scalar tested = choice.operands[0];
    std::size_t first = 0;
    std::size_t end = choice.operands.size() - 1;
    if (choice.op == Op::parameter) {
      first = model_.parameters[choice.slot].block.first;
      end = model_.parameters[choice.slot].block.end();
    }
    Products made;
    for (std::size_t k = first; k < end; ++k) {
      const auto value = static_cast<double>(k);
      const Scalar holds =
          choice.op == Op::select && k == 1 ? tested : arena_.make(Op::equal, {tested, value});
      Products own = expand(arena_.rewrite(s, [&](const Node& node, std::span<const Scalar> in) {
        if (node.op != choice.op || node.operands[0] != tested) return arena_.remake(node, in);
        std::vector<Scalar> settled(in.begin(), in.end());
        settled[0] = value;
        return arena_.remake(node, settled);
      }));
      for (ParameterProduct& product : own)
        product.coefficient = arena_.make(Op::select, {holds, product.coefficient, 0.0});
      made = plus(std::move(made), own);
    }
    return made;
  }

  Arena& arena_;
  const Model& model_;
  FunctionRef<double(Scalar)> typical_;
  int steps_ = 1000;  // which also bounds the depth
};

}  // namespace

std::optional<Products> as_parameter_products(Arena& arena, Scalar formula, const Model& model,
                                              FunctionRef<double(Scalar)> typical) {
  try {
    return ProductFinder(arena, model, typical).expand(formula);
  } catch (const ProductFinder::NoSuchForm&) {
    return std::nullopt;
  }
}

}  // namespace sepset::semantics

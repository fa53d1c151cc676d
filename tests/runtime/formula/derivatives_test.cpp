#include "runtime/formula/derivatives.hpp"

#include <cmath>

#include "runtime/formula/logarithm.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/formula/trace.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/catch.hpp"

using namespace sepset;
using namespace sepset::formula;

namespace {

using Point = std::vector<double>;

double value_at(Scalar formula, const Point& point) {
  Builder builder;
  const Scalar fixed = builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
    return node.op == Op::parameter ? Scalar(point[static_cast<std::size_t>(in[0].value)])
                                    : builder.remake(node, in);
  });
  return evaluate_at(fixed, [](const Node&) { return 0.0; }).value;
}

Symbol unknown(Builder& builder, double k) { return {builder, builder.make(Op::parameter, {k})}; }

Scalar slope_of(Builder& builder, Scalar formula, double k, Scalar seed = 1.0) {
  const std::array seeds{Adjoint{formula, seed}};
  for (const Adjoint& found : adjoints(builder, seeds, [](const Node&) { return false; })) {
    if (found.node == unknown(builder, k).value) return found.value;
  }
  return 0.0;
}

// NaN where the formula is not smooth enough to tell.
double difference_at(Scalar formula, const Point& point, std::size_t k) {
  const double middle = value_at(formula, point);
  const auto slope = [&](double step) {
    Point moved = point;
    moved[k] += step;
    return (value_at(formula, moved) - middle) / step;
  };
  const double left = slope(-1e-5);
  const double right = slope(1e-5);
  const double central = (left + right) / 2;
  const bool smooth = std::abs(middle) < 1e4 && std::abs(right - left) < 1e-3 &&
                      std::abs((slope(-3.7e-5) + slope(3.7e-5)) / 2 - central) < 1e-6;
  return smooth ? central : kNaN;
}

bool is_differentiable(Op op) {
  return op > Op::failure &&
         (op < Op::held || op > Op::locate || op == Op::rough || op == Op::valid) && op != Op::step;
}

Scalar applied(Builder& builder, Op op, FunctionRef<Scalar()> any) {
  std::vector<Scalar> in(op == Op::choose ? 3 : operation_of(op).operands);
  for (Scalar& operand : in) operand = any();
  if (op == Op::polygamma) in[1] = 1.0;
  if (op == Op::choose || op == Op::select || is_lazy(op)) {
    const Scalar condition = builder.make(Op::less, {in[0], 0.5});
    in[0] = op == Op::scale ? builder.make(Op::multiply, {condition, in[0]}) : condition;
  }
  return builder.make({.op = op, .operands = in});
}

Scalar random_function(Builder& builder, Random& random, std::span<const Op> ops) {
  std::vector<Scalar> pool{0.0, 1.0, 2.5, -0.75};
  for (int k = 0; k < 3; ++k) pool.push_back(unknown(builder, k).value);
  for (std::uint32_t left = 2 + random.below(10); left > 0; --left) {
    pool.push_back(applied(builder, ops[random.below(ops.size())], [&] {
      return pool[pool.size() - 1 - random.below(random.below(pool.size()) + 1)];
    }));
  }
  return pool.back();
}

std::vector<Op> differentiable_ops() {
  std::vector<Op> ops;
  for (const Operation& row : operations()) {
    if (is_differentiable(row.op)) ops.push_back(row.op);
  }
  return ops;
}

std::size_t count_of(Scalar formula, Op op) {
  return std::ranges::count(Order(formula).nodes, op, &Node::op);
}

}  // namespace

TEST_CASE("each operation's first and second derivatives are its finite differences") {
  Random random(1);
  for (const Op op : differentiable_ops()) {
    Builder builder;
    double next = 0;
    const Scalar f = applied(builder, op, [&] { return unknown(builder, next++).value; });
    int compared = 0;
    for (int trial = 0; trial < 60; ++trial) {
      Point point(3);
      for (double& x : point) x = random.uniform() * 5 - 1.5;
      const std::uint32_t k = random.below(3);
      const Scalar g = trial % 2 == 0 ? f : slope_of(builder, f, random.below(2));
      const double wanted = difference_at(g, point, k);
      if (std::isnan(wanted + value_at(f, point))) continue;
      INFO("operation " << static_cast<int>(op) << ", trial " << trial);
      CHECK(value_at(slope_of(builder, g, k), point) == Approx(wanted).epsilon(1e-6).margin(1e-5));
      ++compared;
    }
    CHECK(compared > 15);
  }
}

TEST_CASE("the derivatives of random formulas are their finite differences") {
  const std::vector<Op> ops = differentiable_ops();
  int sloping = 0;
  for (std::uint64_t seed = 0; seed < 4000; ++seed) {
    Builder builder;
    Random random(seed);
    const Scalar f = random_function(builder, random, ops);
    const Point point{random.uniform(), random.uniform() * 3, random.uniform() * 4 - 2};
    // An infinity on the way to a finite value has no slope, and a huge number no digits for one.
    if (std::ranges::any_of(Order(f).nodes, [&](const Node* node) {
          return std::abs(value_at(Scalar(node), point)) > 1e12 ||
                 std::ranges::any_of(node->operands, [](Scalar x) { return std::isinf(x.value); });
        })) {
      continue;
    }
    for (int k = 0; k < 3; ++k) {
      const double wanted = difference_at(f, point, k);
      if (std::isnan(wanted)) continue;
      INFO("seed " << seed);
      CHECK(value_at(slope_of(builder, f, k), point) == Approx(wanted).epsilon(1e-5).margin(1e-6));
      sloping += wanted != 0 ? 1 : 0;
    }
  }
  CHECK(sloping > 1000);
}

TEST_CASE("what is not used, or is 0, does not spoil a derivative") {
  Builder builder;
  const Symbol x = unknown(builder, 0);
  const Symbol zero(builder, builder.leaf(Op::input, 0));
  const auto slope = [&](Symbol f, double at) {
    return value_at(slope_of(builder, f.value, 0), {at});
  };
  const Symbol broken = of(Op::select, of(Op::less, ln(x), 0), of(Op::sqrt, x), x * ln(x));
  CHECK(slope(of(Op::select, zero, broken, x * x), -3) == -6);
  CHECK(slope(of(Op::choose, zero, x * x, broken), -3) == -6);
  CHECK(slope(of(Op::maximum, ln(x), 1), 0) == 0);
  CHECK(slope(of(Op::power, zero, x), 0.5) == 0);
  CHECK(slope(of(Op::power, zero * x, 0.5) + of(Op::sqrt, zero * x), 2) == 0);
  CHECK(slope(of(Op::power, x, 3), 0) == 0);
  CHECK(slope(of(Op::power, x, zero + 1), 0) == 1);
  CHECK(value_at(slope_of(builder, broken.value, 0, zero.value), {-3}) == 0);
}

TEST_CASE("a derivative is lean, stops where it is told, and needs no deep recursion") {
  Builder builder;
  const Symbol x = unknown(builder, 0);
  const Symbol z = Symbol(builder, builder.leaf(Op::input, 0)) - of(Op::exp, x);
  const Scalar f = (z * z * 0.5).value;
  CHECK(slope_of(builder, f, 0) == (-(z * of(Op::exp, x))).value);
  const std::array seeds{Adjoint{f, 1.0}};
  const auto found = adjoints(builder, seeds, [](const Node& n) { return n.op == Op::exp; });
  REQUIRE(found.size() == 1);
  CHECK((found[0].node == of(Op::exp, x).value && found[0].value == (-z).value));

  Symbol deep = x;
  for (int k = 1; k < 50'000; ++k) deep = deep + x;
  CHECK(slope_of(builder, deep.value, 0).is(50'000.0));
}

TEST_CASE("moving the logarithm inward keeps the value") {
  constexpr std::array kOps{Op::exp,    Op::sigmoid, Op::normal_cdf, Op::multiply, Op::multiply,
                            Op::divide, Op::power,   Op::sqrt,       Op::subtract, Op::select,
                            Op::choose, Op::check,   Op::minimum,    Op::maximum,  Op::add};
  const auto known = [](const Node& node) {
    return std::array{Bounds{0, 1}, Bounds{.low = 0}, Bounds()}.at(
        static_cast<std::size_t>(node.operands[0].value));
  };
  int moved = 0;
  for (std::uint64_t seed = 0; seed < 4000; ++seed) {
    Builder builder;
    Random random(seed);
    const Symbol weight(builder, random_function(builder, random, kOps));
    const Point point{random.uniform(), random.uniform() * 3, random.uniform() * 4 - 2};
    if (std::ranges::any_of(Order(weight.value).nodes, [&](const Node* node) {
          return !std::isfinite(value_at(Scalar(node), point));
        })) {
      continue;
    }
    const double wanted = value_at((-ln(weight)).value, point);
    const Scalar energy = negative_log(builder, weight.value, known);
    moved += energy != (-ln(weight)).value ? 1 : 0;
    INFO("seed " << seed);
    const double got = value_at(energy, point);
    CHECK((std::isnan(wanted) ? std::isnan(got) : got == Approx(wanted).margin(1e-9)));
  }
  CHECK(moved > 1500);
}

TEST_CASE("logistic, probit and clamped weights have energies without exponentials or checks") {
  Builder builder;
  const Symbol x = unknown(builder, 0);
  const Symbol p = of(Op::normal_cdf, x);
  const Symbol checked = of(Op::minimum, of(Op::check, p, of(Op::less_equal, 0, p)), 1);
  const Scalar probit = negative_log(builder, (1 - checked).value);
  CHECK(count_of(probit, Op::check) + count_of(probit, Op::normal_cdf) == 0);
  CHECK(value_at(probit, {40}) == Approx(804.6084420137538).epsilon(1e-14));
  CHECK(value_at(slope_of(builder, probit, 0), {40}) == Approx(40.02496884720726).epsilon(1e-11));
  CHECK(negative_log(builder, of(Op::sigmoid, -x).value) == of(Op::softplus, x).value);
}

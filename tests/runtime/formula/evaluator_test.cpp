#include "runtime/formula/evaluator.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/formula/builder.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/formula/trace.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/simd_targets.hpp"

using namespace sepset;
using namespace sepset::formula;

namespace {

const std::vector<Precise> kDelicate{{0.1},
                                     {-0.3},
                                     {100.1},
                                     {1 / 3.0},
                                     {5 / 7.0},
                                     {std::sqrt(2.0)},
                                     {0.999999},
                                     {1e-9},
                                     {1e-200},
                                     {1e200},
                                     {41},
                                     {-800},
                                     {1e15 + 1},
                                     precise::sigmoid({41}),
                                     precise::exp({-800}),
                                     precise::exp({800})};

const Numbers kArray{{4, -2, 0}, {0, 0, precise::exp({-900}).rest}};

double halve(const void* /*detail*/, double a) { return a < 0 ? kNaN : a / 2; }

Numbers evaluate_all(Scalar formula, const Space& space, Need need = Need::exact, int threads = 1) {
  return Evaluator(formula, space, need).table(space, {.threads = threads}, [](const Run&) {});
}

// Every operation, on operands that include halves, zeros, infinities, errors, decimals, thirds
// and numbers that a double cannot hold.
Scalar random_formula(Builder& builder, Random& random, const Space& space) {
  std::vector<Scalar> pool{0.0, 1.0, 2.0, -1.5, 0.5, 3.0, kInfinity, 0.49999999999999994};
  for (int k = 0; k < 4; ++k) pool.emplace_back(kDelicate[random.below(kDelicate.size())]);
  for (std::size_t k = 0; k < space.inputs.size(); ++k) pool.push_back(builder.leaf(Op::input, k));
  for (std::size_t k = 0; k < space.parameters.size(); ++k)
    pool.push_back(builder.make(Op::parameter, {static_cast<double>(k)}));
  for (const Space::Axis& axis : space.axes) pool.push_back(builder.leaf(Op::axis, axis.slot));
  const auto any = [&] {
    return pool[pool.size() - 1 - random.below(random.below(pool.size()) + 1)];
  };
  for (std::uint32_t left = 1 + random.below(12); left > 0; --left) {
    const auto first = static_cast<std::uint32_t>(Op::negate);
    const auto op = static_cast<Op>(first + random.below(static_cast<int>(Op::count) - first));
    if (op == Op::parameter || op == Op::rough) continue;
    std::vector<Scalar> in(op == Op::choose ? 4 : operation_of(op).operands);
    for (Scalar& operand : in) operand = any();
    if (op == Op::step) in = {1.0, in[1], 3.0};
    if (op == Op::choose) in[0] = builder.make(Op::step, {0.0, in[0], 3.0});
    const Scalar made =
        builder.make({.op = op, .operands = in, .detail = &kArray, .lookup = halve});
    pool.push_back(made);
  }
  return pool.back();
}

// A vector keeps no rest that is only rounding, so a later sum may differ in its last digits.
bool same(Precise a, Precise b) {
  if (a == b || std::isnan(a.value) || std::isnan(b.value))
    return std::isnan(a.value) == std::isnan(b.value);
  return std::abs((a / b).value - 1) < 1e-10;
}

}  // namespace

TEST_CASE("a batch gives what evaluating point by point gives, on every SIMD target") {
  const std::vector<double> observed{0.5, -3, 2, 0, 1, 7};
  const std::vector<Space> spaces{
      {1, {{IndexColumn::single(2)}}, {}},
      {700, {{IndexColumn::affine(0, 1)}}, {}},
      {300, {{IndexColumn::affine(299, -1)}}, {{4, 2}}},
      {5, {{IndexColumn::affine(10, 1), observed.data(), 10}}, {{0, 3}, {2, 1}, {1, 5}}},
      {17,
       {{IndexColumn::edge_end(0, {3, 4}, 0)}, {IndexColumn::edge_end(0, {3, 4}, 1)}},
       {{0, 3}}},
      {2, {{IndexColumn::listed(0, {2, 1})}}, {{1, 3}, {0, 190}}},
  };
  std::size_t numbers = 0;
  std::size_t with_rests = 0;
  std::size_t errors = 0;
  for (std::uint64_t seed = 0; seed < 1200; ++seed) {
    const Space& space = spaces[seed % spaces.size()];
    const auto size = static_cast<std::size_t>(space.entries());
    Builder builder;
    Random random(seed);
    const Scalar formula = random_formula(builder, random, space);
    std::vector<Precise> wanted;
    for (std::size_t point = 0; point < space.count * size; ++point) {
      wanted.push_back(evaluate_at(formula, [&](const Node& leaf) {
        return space.leaf_at(leaf, point / size, point % size);
      }));
      ++(std::isnan(wanted.back().value) ? errors
         : wanted.back().out_of_range()  ? with_rests
                                         : numbers);
    }
    test::for_each_simd_target([&](const char* target) {
      INFO("seed " << seed << " on " << target);
      const Numbers got = evaluate_all(formula, space);
      std::size_t agreeing = 0;
      while (agreeing < wanted.size() && same(got[agreeing], wanted[agreeing])) ++agreeing;
      CHECK(agreeing == wanted.size());
    });
  }
  CHECK(numbers > 10'000);
  CHECK(with_rests > 1000);
  CHECK(errors > 10'000);
}

TEST_CASE("the quick way to a weight gives it to ten digits, whatever its size") {
  const std::vector<double> observed{0.3, 41, -800, 1e-20, 0.999999999};
  std::size_t compared = 0;
  for (std::uint64_t seed = 0; seed < 20'000; ++seed) {
    const auto first = static_cast<VarId>(seed % observed.size());
    const Space space{1, {{IndexColumn::single(first), observed.data()}}, {}};
    Builder builder;
    Random random(seed);
    const Scalar formula = random_formula(builder, random, space);
    const Precise wanted = evaluate_all(formula, space)[0];
    if (formula.constant() || !(Precise{0} < wanted && wanted < Precise{kInfinity})) continue;
    // Near its zeros, such a function has fewer digits than its operand.
    if (std::ranges::any_of(Order(formula).nodes, [](const Node* node) {
          return node->op == Op::lgamma || node->op == Op::sin || node->op == Op::cos;
        })) {
      continue;
    }
    const Precise got = evaluate_all(formula, space, Need::size)[0];
    ++compared;
    INFO("seed " << seed);
    REQUIRE(precise::log(got).value ==
            Approx(precise::log(wanted).value).epsilon(1e-12).margin(1e-9));
  }
  CHECK(compared > 2000);
}

TEST_CASE("a formula compiled once gives, for new parameters and inputs, what a new one gives") {
  const std::vector<double> observed{0.5, -3, 2, 0, 1, 7};
  const std::array<double, 2> first{};
  Space space{3, {{IndexColumn::affine(0, 1), observed.data()}}, {{0, 4}}, first};
  std::size_t with_parameters = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Builder builder;
    Random random(seed);
    const Scalar formula = random_formula(builder, random, space);
    with_parameters += (formula.depends() & kParameter) != 0 ? 1 : 0;
    const Evaluator compiled(formula, space, Need::exact);
    for (VarId round = 0; round < 3; ++round) {
      const std::array parameters{random.uniform(), round - 1.0};
      const Space other{
          round + 1, {{IndexColumn::affine(round, 1), observed.data()}}, space.axes, parameters};
      const Scalar fixed =
          builder.rewrite(formula, [&](const Node& node, std::span<const Scalar> in) {
            return node.op == Op::parameter ? Scalar(other.parameter(in[0].value))
                                            : builder.remake(node, in);
          });
      const Numbers wanted = evaluate_all(fixed, other);
      const Numbers got = compiled.table(other, {}, [](const Run&) {});
      INFO("seed " << seed);
      for (std::size_t k = 0; k < wanted.values.size(); ++k) {
        INFO(got[k].value << " against " << wanted[k].value);
        REQUIRE(same(got[k], wanted[k]));
      }
    }
  }
  CHECK(with_parameters > 50);
}

TEST_CASE("threads do not change the values") {
  const Space space{400'000, {{IndexColumn::affine(0, 1)}}, {{0, 3}}};
  Builder builder;
  const Scalar sum = builder.make(Op::add, {builder.leaf(Op::input, 0), builder.leaf(Op::axis, 0)});
  const Scalar tiny = builder.make(Op::exp, {builder.make(Op::divide, {sum, -300.0})});
  const Numbers alone = evaluate_all(tiny, space);
  const Numbers together = evaluate_all(tiny, space, Need::exact, 2);
  CHECK(alone.any_out_of_range());
  CHECK((alone.values == together.values && alone.rests == together.rests));
}

TEST_CASE("a very deep formula needs no deep recursion") {
  Builder builder;
  const Scalar x = builder.leaf(Op::axis, 0);
  Scalar sum = x;
  for (int k = 1; k < 100'000; ++k) sum = builder.make(Op::add, {sum, x});
  CHECK(evaluate_all(sum, {.axes = {{0, 3}}}).values == Buffer<double>{0, 100'000, 200'000});
}

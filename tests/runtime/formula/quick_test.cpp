#include "runtime/formula/quick.hpp"

#include <cmath>

#include "runtime/formula/evaluator.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/random.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/simd_targets.hpp"

using namespace sepset;
using namespace sepset::formula;

namespace {

Buffer<double> values_of(const Evaluator& evaluator, const Space& space) {
  return evaluator.table(space, {}, [](const Run&) {}).values;
}

Buffer<double> quickly(Scalar formula, const Space& space) {
  Buffer<double> values(space.count * static_cast<std::size_t>(space.entries()));
  Filler(formula, space).run(space, values.data(), {});
  return values;
}

}  // namespace

TEST_CASE(
    "quick functions agree with the exact ones, inside and outside their vector forms' range") {
  std::vector<double> numbers{0,   -0.0, 1,   -1,   1e-310,    1e-17,      -1e-17, 1e308,
                              705, -705, 720, -760, kInfinity, -kInfinity, kNaN,   -1 + 0x1p-10};
  Random random(1);
  for (int k = 0; k < 200; ++k)
    numbers.push_back(std::exp(12 * random.uniform() - 6) * (k < 100 ? -1 : 1));
  const Space space{numbers.size(), {{IndexColumn::affine(0, 1), numbers.data()}}};
  test::for_each_simd_target([&](const char* target) {
    for (const Op op : {Op::exp, Op::log, Op::log1p, Op::sigmoid, Op::softplus}) {
      Builder builder;
      const Scalar formula = builder.make(op, {builder.leaf(Op::input, 0)});
      const Buffer<double> got = quickly(formula, space);
      const Buffer<double> wanted = values_of(Evaluator(formula, space, Need::rough), space);
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        INFO(target << ": operation " << static_cast<int>(op) << " of " << numbers[i]);
        CHECK((std::isnan(wanted[i])
                   ? std::isnan(got[i])
                   : got[i] == wanted[i] || got[i] == Approx(wanted[i]).epsilon(1e-14)));
      }
    }
  });
}

TEST_CASE("quick comparisons keep their decimals") {
  Builder builder;
  const Space space{.axes = {{0, 4}}};
  const Scalar formula = of(Op::equal, Symbol(builder, builder.leaf(Op::axis, 0)) * 0.1, 0.3).value;
  CHECK(quickly(formula, space) == Buffer<double>{0, 0, 0, 1});
}

TEST_CASE("long sums of products are fused, and give the same numbers") {
  Random random(1);
  std::vector<double> data(1000);
  for (double& x : data) x = random.uniform();
  const Space space{901, {{IndexColumn::affine(0, 1), data.data()}}, {{0, 3}}, data};
  Builder builder;
  const Symbol x(builder, builder.leaf(Op::input, 0));
  Symbol table = 1;
  Symbol total = x;
  for (int k = 0; k < 50; ++k) {
    const Symbol weight = of(Op::parameter, x.with(builder.leaf(Op::axis, 0)) + k);
    table = table - weight * weight * 0.1;
    total = k % 3 == 0 ? total - (x + k) * weight : total + table * (k % 7 == 0 ? total * 0.01 : x);
  }
  const Buffer<double> wanted = values_of(Evaluator(total.value, space, Need::rough), space);
  test::for_each_simd_target([&](const char* target) {
    INFO(target);
    const Buffer<double> got = quickly(total.value, space);
    for (std::size_t at = 0; at < got.size(); ++at)
      REQUIRE(got[at] == Approx(wanted[at]).epsilon(1e-11));
  });
}

TEST_CASE("an accumulator gives the sums of a plain loop, whatever its indices depend on") {
  const auto [count, entries] = GENERATE(std::pair(1, 1), std::pair(1500, 1), std::pair(333, 7),
                                         std::pair(64, 8), std::pair(3, 1100));
  Random random(count);
  std::vector<double> data(count);
  for (double& x : data) x = random.below(5);
  Buffer<double> weights(count * entries + 8, kNaN);
  for (int at = 0; at < count * entries; ++at) weights[at] = random.uniform();
  std::vector<double> parameters(5 * entries + 2);
  for (double& x : parameters) x = random.uniform();
  const Space space{
      data.size(), {{IndexColumn::affine(0, 1), data.data()}}, {{0, entries}}, parameters};

  Builder builder;
  const Symbol x(builder, builder.leaf(Op::input, 0));
  const Symbol state = x.with(builder.leaf(Op::axis, 0));
  Symbol infinite_at_0 = (state + 1) / x;
  // A long formula runs an entry at a time.
  const int length = GENERATE(0, 60);
  for (int k = 0; k < length; ++k) infinite_at_0 = infinite_at_0 + x / (state + k + 1);
  CHECK(quickly(infinite_at_0.value, space) ==
        values_of(Evaluator(infinite_at_0.value, space, Need::rough), space));
  for (int at = 0; at < count * entries; ++at) weights[at] *= data[at / entries] == 0 ? 0 : 1;
  const Symbol in_row = of(Op::step, x, state, entries) + 2;
  const Symbol read = GENERATE(false, true) ? of(Op::parameter, in_row) : of(Op::parameter, x);
  CHECK(quickly(read.value, space) == values_of(Evaluator(read.value, space, Need::rough), space));
  std::vector<Addend> addends;
  for (const Symbol& index : {Symbol(3), state, x, x + state, in_row}) {
    for (const Symbol& value : {Symbol(2), state * x, read, infinite_at_0 * state}) {
      addends.push_back({value.value, index.value});
    }
  }
  std::vector<double> wanted(parameters.size() + 5);
  for (const Addend& addend : addends) {
    const Buffer<double> values = values_of(Evaluator(addend.value, space, Need::rough), space);
    const Buffer<double> indices = values_of(Evaluator(addend.index, space, Need::rough), space);
    for (std::size_t at = 0; at < values.size(); ++at) {
      if (weights[at] != 0)
        wanted[static_cast<std::size_t>(indices[at])] += weights[at] * values[at];
    }
  }
  test::for_each_simd_target([&](const char* target) {
    std::vector<double> sums(wanted.size());
    Accumulator(addends, space).run(space, weights.data(), sums);
    INFO(target);
    for (std::size_t k = 0; k < sums.size(); ++k)
      REQUIRE(sums[k] == Approx(wanted[k]).epsilon(1e-12));
  });
}

#include "runtime/density/tape_kernels.hpp"

#include <cmath>
#include <limits>

#include "runtime/formula/kernels.hpp"
#include "runtime/formula/special.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/density/tape_kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::continuous::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using formula::Lanes, formula::kWidestVector;
using Kind = TapeStep::Kind;
using Tag = hn::CappedTag<double, kWidestVector>;
using Vector = hn::Vec<Tag>;

constexpr double kSmallest = std::numeric_limits<double>::min();
constexpr double kLargestExponent = 700;
constexpr double kLargestGamma = 1e15;
constexpr int kGammaShift = 10;  // from where Stirling's series has all digits

HWY_INLINE Vector all(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(Lanes lanes, std::size_t i) {
  return hn::LoadU(Tag(), lanes.data + (i & lanes.mask));
}
HWY_INLINE auto first(std::size_t count) {
  return hn::FirstN(Tag(), std::min(count, hn::Lanes(Tag())));
}
HWY_INLINE auto within(Vector x, double low, double high) {
  return hn::And(hn::Le(all(low), x), hn::Le(x, all(high)));
}
HWY_INLINE Vector polynomial(Vector x, std::initializer_list<double> highest_first) {
  Vector sum = all(0);
  for (const double coefficient : highest_first) sum = hn::MulAdd(sum, x, all(coefficient));
  return sum;
}

// A small x is moved up by Γ(x + 1) = x Γ(x).
struct Shifted {
  Vector x;
  Vector product;  // of the factors
  Vector slope;    // of that product
};

HWY_INLINE Shifted shifted(Vector x) {
  const auto small = hn::Lt(x, all(kGammaShift));
  if (hn::AllFalse(Tag(), small)) return {x, all(1), all(0)};
  // (x + k) (x + 9 - k) = t + k (9 - k)
  const Vector t = hn::Mul(x, hn::Add(x, all(kGammaShift - 1)));
  Vector product = t;
  Vector slope = all(1);
  for (int k = 1; k < kGammaShift / 2; ++k) {
    const Vector pair = hn::Add(t, all(k * (kGammaShift - 1 - k)));
    slope = hn::MulAdd(slope, pair, product);
    product = hn::Mul(product, pair);
  }
  slope = hn::Mul(slope, hn::MulAdd(x, all(2), all(kGammaShift - 1)));
  return {hn::IfThenElse(small, hn::Add(x, all(kGammaShift)), x),
          hn::IfThenElse(small, product, all(1)), hn::IfThenElseZero(small, slope)};
}

HWY_INLINE Vector log_gamma(Vector a) {
  const auto [x, product, slope] = shifted(a);
  const Vector r = hn::Div(all(1), x);
  const Vector series = polynomial(
      hn::Mul(r, r), {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360, 1.0 / 12});
  const Vector stirling = hn::MulSub(hn::Sub(x, all(0.5)), hn::Log(Tag(), x), x);
  return hn::Add(hn::Sub(stirling, hn::Log(Tag(), product)),
                 hn::MulAdd(series, r, all(formula::special::kLogRootTwoPi)));
}

HWY_INLINE Vector digamma(Vector a) {
  const auto [x, product, slope] = shifted(a);
  const Vector r = hn::Div(all(1), x);
  const Vector series = polynomial(
      hn::Mul(r, r), {-691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12});
  return hn::Sub(hn::NegMulAdd(hn::MulAdd(series, r, all(0.5)), r, hn::Log(Tag(), x)),
                 hn::Div(slope, product));
}

void load_column(const IndexColumn& column, const double* point, std::size_t begin,
                 std::size_t count, double* out) {
  if (column.kind == IndexColumn::Kind::listed) {
    const VarId* const offsets = column.offsets->data() + begin;
    for (std::size_t i = 0; i < count; ++i) out[i] = point[column.first + offsets[i]];
  } else if (column.kind != IndexColumn::Kind::affine) {
    std::array<VarId, 64> at{};
    for (std::size_t done = 0; done < count; done += at.size()) {
      const std::size_t size = std::min(at.size(), count - done);
      column.read(begin + done, {at.data(), size});
      for (std::size_t i = 0; i < size; ++i) out[done + i] = point[at[i]];
    }
  } else {
    const double* const from = point + column[begin];
    std::size_t i = 0;
    for (; column.step == 1 && i + hn::Lanes(Tag()) <= count; i += hn::Lanes(Tag()))
      hn::StoreU(hn::LoadU(Tag(), from + i), Tag(), out + i);
#if HWY_TARGET <= HWY_AVX3
    // One store, which the next load can be served from. The other lanes are not read.
    if (column.step == 1 && i < count)
      return hn::StoreU(hn::MaskedLoad(first(count - i), Tag(), from + i), Tag(), out + i);
#endif
    for (; i < count; ++i) out[i] = from[static_cast<std::ptrdiff_t>(i) * column.step];
  }
}

void add_up_products(const TapeStep& step, const TapeState& state, std::size_t count, double* out) {
  const Tag d;
  const std::size_t lanes = hn::Lanes(d);
  const Lanes start = state.lanes[step.in[0]];
  const std::uint32_t* const list = state.lists + step.in[1];
  std::size_t i = 0;
  for (; i + 3 * lanes < count; i += 4 * lanes) {
    Vector sums[4];
    for (std::size_t j = 0; j < 4; ++j) sums[j] = load(start, i + j * lanes);
    for (std::size_t k = 0; k < step.in[2]; ++k) {
      const Lanes a = state.lanes[list[2 * k]];
      const Lanes b = state.lanes[list[2 * k + 1]];
      for (std::size_t j = 0; j < 4; ++j)
        sums[j] = hn::MulAdd(load(a, i + j * lanes), load(b, i + j * lanes), sums[j]);
    }
    for (std::size_t j = 0; j < 4; ++j) hn::StoreU(sums[j], d, out + i + j * lanes);
  }
  for (; i < count; i += lanes) {
    Vector sum = load(start, i);
    for (std::size_t k = 0; k < step.in[2]; ++k)
      sum =
          hn::MulAdd(load(state.lanes[list[2 * k]], i), load(state.lanes[list[2 * k + 1]], i), sum);
    hn::StoreU(sum, d, out + i);
  }
}

HWY_INLINE double lane_value(const TapeStep& step, const TapeState& state, std::size_t i) {
  const auto in = [&](std::size_t k) { return state.lanes[step.in[k]][i]; };
  const auto listed = [&](std::size_t k) { return state.lanes[state.lists[step.in[1] + k]][i]; };
  const double a = in(0);
  switch (step.kind) {
    case Kind::negate:
      return 0.0 - a;
    case Kind::add:
      return a + in(1);
    case Kind::subtract:
      return a - in(1);
    case Kind::multiply:
      return a * in(1);
    case Kind::divide:
      return a / in(1);
    case Kind::sqrt:
      return std::sqrt(a);
    case Kind::exp:
      return std::exp(a);
    case Kind::log:
      return std::log(a);
    case Kind::log1p:
      return std::log1p(a);
    case Kind::lgamma:
      return formula::special::log_gamma(a + in(1));
    case Kind::digamma:
      if (a >= kSmallest && a <= kLargestGamma) return hn::GetLane(digamma(all(a)));
      return formula::special::polygamma(a, 0);
    case Kind::products: {
      Vector sum = all(a);
      for (std::size_t k = 0; k < step.in[2]; ++k)
        sum = hn::MulAdd(all(listed(2 * k)), all(listed(2 * k + 1)), sum);
      return hn::GetLane(sum);
    }
    case Kind::choose:
      return std::isnan(a) ? a : listed(static_cast<std::size_t>(a));
    case Kind::decay:
      return std::exp(-std::abs(a));
    case Kind::softplus:
      return std::max(a, 0.0) + in(1);
    case Kind::sigmoid:
      return a < 0 ? in(1) * in(2) : in(2);
    default:
      const std::array<double, 3> operands{a, in(1), in(2)};
      double value = 0;
      formula::apply_roughly(*step.node, {operands.data()}, {&operands[1]}, {&operands[2]}, 1,
                             &value);
      return value;
  }
}

HWY_NOINLINE void run_by_lanes(const TapeStep& step, const TapeState& state, std::size_t begin,
                               std::size_t end) {
  for (std::size_t i = begin; i < end; ++i)
    state.memory[step.place + i] = lane_value(step, state, i);
}

// `function` holds where a + shift lies in [low, high]. A vector with anything else goes lane by
// lane.
template <class Function>
HWY_INLINE void run_within(double low, double high, const TapeStep& step, const TapeState& state,
                           std::size_t count, Function function) {
  const Tag d;
  const Lanes a = state.lanes[step.in[0]];
  const Vector shift = all(step.kind == Kind::lgamma ? state.lanes[step.in[1]][0] : 0);
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    Vector x = hn::Add(load(a, i), shift);
    if (i + hn::Lanes(d) > count) x = hn::IfThenElse(first(count - i), x, all(1));
    const auto inside = within(x, low, high);
    if (hn::AllTrue(d, inside)) {
      hn::StoreU(function(x), d, state.memory + step.place + i);
    } else if (step.kind == Kind::lgamma &&
               hn::AllTrue(d, hn::Or(inside, hn::Eq(x, hn::Floor(hn::Min(x, all(0))))))) {
      // Its poles are common: a count that is below what was seen of it has one.
      hn::StoreU(hn::IfThenElse(inside, function(hn::IfThenElse(inside, x, all(1))), all(HUGE_VAL)),
                 d, state.memory + step.place + i);
    } else {
      run_by_lanes(step, state, i, std::min(count, i + hn::Lanes(d)));
    }
  }
}

// A power of whole numbers has to be exact, and goes lane by lane.
void run_power(const TapeStep& step, const TapeState& state, std::size_t count) {
  const Tag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const Vector a = hn::IfThenElse(first(count - i), load(state.lanes[step.in[0]], i), all(0.5));
    const Vector b = hn::IfThenElseZero(first(count - i), load(state.lanes[step.in[1]], i));
    const auto whole = hn::And(hn::Eq(a, hn::Floor(a)), hn::Eq(b, hn::Floor(b)));
    const Vector exponent = hn::Mul(b, hn::Log(d, a));
    const auto sound = hn::And(within(a, kSmallest, 1 / kSmallest),
                               within(exponent, -kLargestExponent, kLargestExponent));
    if (hn::AllTrue(d, hn::AndNot(whole, sound))) {
      hn::StoreU(hn::Exp(d, exponent), d, state.memory + step.place + i);
    } else {
      run_by_lanes(step, state, i, std::min(count, i + hn::Lanes(d)));
    }
  }
}

void run_choice(const TapeStep& step, const TapeState& state, std::size_t count) {
  constexpr std::size_t kMostBlended = 8;
  if (step.in[2] > kMostBlended) return run_by_lanes(step, state, 0, count);
  for (std::size_t i = 0; i < count; i += hn::Lanes(Tag())) {
    const Vector which = load(state.lanes[step.in[0]], i);
    Vector value = all(formula::kNaN);
    for (std::uint32_t k = 0; k < step.in[2]; ++k)
      value = hn::IfThenElse(hn::Eq(which, all(k)),
                             load(state.lanes[state.lists[step.in[1] + k]], i), value);
    hn::StoreU(value, Tag(), state.memory + step.place + i);
  }
}

HWY_NOINLINE void run_function(const TapeStep& step, const TapeState& state, std::size_t count) {
  const Tag d;
  const auto run = [&](double low, double high, auto function)
                       HWY_ATTR { run_within(low, high, step, state, count, function); };
  switch (step.kind) {
    case Kind::exp:
      return run(-kLargestExponent, kLargestExponent,
                 [d](Vector x) HWY_ATTR { return hn::Exp(d, x); });
    case Kind::decay:
      return run(-kLargestExponent, kLargestExponent,
                 [d](Vector x) HWY_ATTR { return hn::Exp(d, hn::Neg(hn::Abs(x))); });
    case Kind::log:
      return run(kSmallest, 1 / kSmallest, [d](Vector x) HWY_ATTR { return hn::Log(d, x); });
    case Kind::log1p:
      return run(-0.999, 1 / kSmallest, [d](Vector x) HWY_ATTR { return hn::Log1p(d, x); });
    case Kind::lgamma:
      return run(kSmallest, kLargestGamma, [](Vector x) HWY_ATTR { return log_gamma(x); });
    case Kind::digamma:
      return run(kSmallest, kLargestGamma, [](Vector x) HWY_ATTR { return digamma(x); });
    case Kind::power:
      return run_power(step, state, count);
    case Kind::choose:
      return run_choice(step, state, count);
    case Kind::products:
      return add_up_products(step, state, count, state.memory + step.place);
    default:
      const Lanes a = state.lanes[step.in[0]];
      double* const out = state.memory + step.place;
      if (step.node->op == formula::Op::gather)
        return formula::gather_lanes(step.node->array().values, a, count, out);
      return formula::apply_lanes(*step.node, a, state.lanes[step.in[1]], state.lanes[step.in[2]],
                                  count, out);
  }
}

}  // namespace

void once_kernel(std::span<const TapeStep> steps, const TapeState& state, std::size_t instance) {
  for (const TapeStep& step : steps) {
    const Vector value =
        all(step.kind == Kind::load ? state.point[state.scope[step.in[0]][instance]]
                                    : lane_value(step, state, 0));
    for (std::size_t i = 0; i < kWidestVector; i += hn::Lanes(Tag()))
      hn::StoreU(value, Tag(), state.memory + step.place + i);
  }
}

void steps_kernel(std::span<const TapeStep> steps, const TapeState& state, std::size_t begin,
                  std::size_t count) {
  for (const TapeStep& step : steps) {
    double* const out = state.memory + step.place;
    const auto each = [&](auto function) HWY_ATTR {
      const Lanes a = state.lanes[step.in[0]];
      const Lanes b = state.lanes[step.in[1]];
      const Lanes c = state.lanes[step.in[2]];
      for (std::size_t i = 0; i < count; i += hn::Lanes(Tag()))
        hn::StoreU(function(load(a, i), load(b, i), load(c, i)), Tag(), out + i);
    };
    switch (step.kind) {
      case Kind::load:
        load_column(state.scope[step.in[0]], state.point, begin, count, out);
        break;
      case Kind::negate:
        each([](Vector a, Vector, Vector) HWY_ATTR { return hn::Sub(all(0), a); });
        break;
      case Kind::add:
        each([](Vector a, Vector b, Vector) HWY_ATTR { return hn::Add(a, b); });
        break;
      case Kind::subtract:
        each([](Vector a, Vector b, Vector) HWY_ATTR { return hn::Sub(a, b); });
        break;
      case Kind::multiply:
        each([](Vector a, Vector b, Vector) HWY_ATTR { return hn::Mul(a, b); });
        break;
      case Kind::divide:
        each([](Vector a, Vector b, Vector) HWY_ATTR { return hn::Div(a, b); });
        break;
      case Kind::sqrt:
        each([](Vector a, Vector, Vector) HWY_ATTR { return hn::Sqrt(a); });
        break;
      case Kind::softplus:
        each([](Vector a, Vector b, Vector) HWY_ATTR { return hn::Add(hn::Max(a, all(0)), b); });
        break;
      case Kind::sigmoid:
        each([](Vector a, Vector b, Vector c)
                 HWY_ATTR { return hn::IfThenElse(hn::Lt(a, all(0)), hn::Mul(b, c), c); });
        break;
      default:
        run_function(step, state, count);
    }
  }
}

double products_kernel(Lanes a, Lanes b, std::size_t count) {
  const Tag d;
  const std::size_t lanes = hn::Lanes(d);
  Vector sums[4] = {all(0), all(0), all(0), all(0)};
  std::size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    for (std::size_t j = 0; j < 4; ++j)
      sums[j] = hn::MulAdd(load(a, i + j * lanes), load(b, i + j * lanes), sums[j]);
  }
  Vector sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; i < count; i += lanes)
    sum = hn::Add(sum, hn::IfThenElseZero(first(count - i), hn::Mul(load(a, i), load(b, i))));
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

void add_kernel(Lanes values, std::size_t count, double* sums) {
  const Tag d;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), load(values, i)), d, sums + i);
  for (; i < count; ++i) sums[i] += values[i];
}

}  // namespace sepset::continuous::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::continuous {

HWY_EXPORT(once_kernel);
HWY_EXPORT(steps_kernel);
HWY_EXPORT(products_kernel);
HWY_EXPORT(add_kernel);

void run_steps_once(std::span<const TapeStep> steps, const TapeState& state, std::size_t instance) {
  HWY_DYNAMIC_DISPATCH(once_kernel)(steps, state, instance);
}

void run_steps(std::span<const TapeStep> steps, const TapeState& state, std::size_t begin,
               std::size_t count) {
  HWY_DYNAMIC_DISPATCH(steps_kernel)(steps, state, begin, count);
}

double sum_of_products(formula::Lanes a, formula::Lanes b, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(products_kernel)(a, b, count);
}

void add_lanes(formula::Lanes values, std::size_t count, double* sums) {
  HWY_DYNAMIC_DISPATCH(add_kernel)(values, count, sums);
}

}  // namespace sepset::continuous
#endif

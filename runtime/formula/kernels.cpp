#include "runtime/formula/kernels.hpp"

#include <array>
#include <utility>

#include "runtime/formula/decimal.hpp"
#include "runtime/formula/operations.hpp"
#include "runtime/graph/ids.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/formula/kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::formula::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, kWidestVector>;
using Vector = hn::Vec<Tag>;

using Mask = hn::Mask<Tag>;

Vector all(double value) { return hn::Set(Tag(), value); }

// An operation's SIMD form, or nothing (void) if it has none.
template <Op kOp>
HWY_INLINE auto operate(Vector a, [[maybe_unused]] Vector b, [[maybe_unused]] Vector c) {
  [[maybe_unused]] const Vector zero = all(0);
  [[maybe_unused]] const Vector one = all(1);
  // For those that would swallow a NaN.
  [[maybe_unused]] const auto where = [&](Mask mask, Vector yes, Vector no) {
    const Mask sound = is_lazy(kOp) ? hn::Eq(a, a) : hn::And(hn::Eq(a, a), hn::Eq(b, b));
    return hn::IfThenElse(sound, hn::IfThenElse(mask, yes, no), all(kNaN));
  };
  if constexpr (kOp == Op::negate) return hn::Sub(zero, a);
  if constexpr (kOp == Op::abs) return hn::Abs(a);
  if constexpr (kOp == Op::sqrt) return hn::Sqrt(a);
  if constexpr (kOp == Op::floor) return hn::Floor(a);
  if constexpr (kOp == Op::ceil) return hn::Ceil(a);
  if constexpr (kOp == Op::round) {
    // Halves go away from zero. Adding 0.5 itself would round the number just below it up.
    return hn::Trunc(hn::Add(a, hn::CopySignToAbs(all(0.49999999999999994), a)));
  }
  if constexpr (kOp == Op::add || kOp == Op::noisy_add) return hn::Add(a, b);
  if constexpr (kOp == Op::subtract) return hn::Sub(a, b);
  if constexpr (kOp == Op::multiply) return hn::Mul(a, b);
  if constexpr (kOp == Op::scale) return hn::IfThenZeroElse(hn::Eq(a, zero), hn::Mul(a, b));
  if constexpr (kOp == Op::held || kOp == Op::rough) return a;
  if constexpr (kOp == Op::divide) return hn::Div(a, b);
  if constexpr (kOp == Op::step) {
    const auto inside = hn::And(hn::And(hn::Le(zero, b), hn::Lt(b, c)), hn::Eq(b, hn::Floor(b)));
    return hn::IfThenElse(inside, hn::MulAdd(a, c, b), all(kNaN));
  }
  if constexpr (kOp == Op::all) return where(hn::Eq(a, zero), zero, b);
  if constexpr (kOp == Op::any) return where(hn::Eq(a, zero), b, one);
  if constexpr (kOp == Op::select) return where(hn::Eq(a, zero), c, b);
  if constexpr (kOp == Op::minimum) return where(hn::Lt(b, a), b, a);
  if constexpr (kOp == Op::maximum) return where(hn::Lt(a, b), b, a);
  if constexpr (kOp == Op::equal) return where(hn::Eq(a, b), one, zero);
  if constexpr (kOp == Op::not_equal) return where(hn::Eq(a, b), zero, one);
  if constexpr (kOp == Op::less) return where(hn::Lt(a, b), one, zero);
  if constexpr (kOp == Op::less_equal) return where(hn::Le(a, b), one, zero);
  if constexpr (kOp == Op::check) return where(hn::Eq(b, zero), all(kNaN), a);
}

template <Op kOp>
void run(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out) {
  const Tag d;
  if constexpr (std::is_void_v<decltype(operate<kOp>(all(0), all(0), all(0)))>) {
    apply_roughly(node, a, b, c, count, out);
  } else {
    for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
      hn::StoreU(
          operate<kOp>(hn::LoadU(d, a.data + (i & a.mask)), hn::LoadU(d, b.data + (i & b.mask)),
                       hn::LoadU(d, c.data + (i & c.mask))),
          d, out + i);
    }
  }
}

template <std::size_t... kOps>
constexpr auto runs_of(std::index_sequence<kOps...> /*ops*/) {
  return std::array{&run<static_cast<Op>(kOps)>...};
}

Mask whole(Vector x) { return hn::Eq(x, hn::Floor(x)); }
Mask near_one(Vector x) { return hn::Lt(hn::Abs(hn::Sub(hn::Abs(x), all(1))), all(kSlight)); }
Mask unit(Vector x) { return hn::Eq(hn::Abs(x), all(1)); }
Mask infinite(Vector x) { return hn::Eq(hn::Abs(x), all(kInfinity)); }
Mask out_of_range(Vector x) {
  return hn::Or(hn::Lt(hn::Abs(x), all(std::numeric_limits<double>::min())), infinite(x));
}

// Calls `attempt` for the fractions' denominator, and then for the decimals', which thus prevails.
template <class Attempt>
HWY_INLINE void for_denominators(Vector size, Attempt attempt) {
  const Tag d;
  const hn::RebindToSigned<Tag> index;
  attempt(hn::IfThenElseZero(hn::Lt(size, all(kLargestFraction)), all(kDenominator)));
  const auto exponent = hn::ShiftRight<52>(hn::BitCast(hn::RebindToUnsigned<Tag>(), hn::Abs(size)));
  attempt(hn::GatherIndex(d, kDecimalScales.data(), hn::BitCast(index, exponent)));
}

// These three follow precise.cpp. Each mends `result`, and returns the lanes that it cannot.
HWY_INLINE Mask refine_sum(Vector a, Vector b, Vector& result) {
  const Mask plain = hn::And(hn::And(whole(a), whole(b)), hn::Lt(hn::Abs(result), all(0x1p53)));
  if (hn::AllTrue(Tag(), plain)) return hn::Not(plain);
  const Mask overflows = infinite(result);
  const Vector size = hn::Max(hn::Abs(a), hn::Abs(b));
  const Vector least = hn::Min(hn::Abs(a), hn::Abs(b));
  const Vector smallest = hn::Min(least, hn::Abs(result));
  Mask exact = hn::Or(plain, hn::Eq(smallest, all(0)));
  for_denominators(size, [&](Vector scale) {
    const Vector m = hn::Round(hn::Mul(a, scale));
    const Mask first = hn::Eq(hn::Div(m, scale), a);
    if (hn::AllFalse(Tag(), first)) return;
    const Vector n = hn::Round(hn::Mul(b, scale));
    const Mask fits = hn::And(first, hn::Eq(hn::Div(n, scale), b));
    result = hn::IfThenElse(fits, hn::Div(hn::Add(m, n), scale), result);
    exact = hn::Or(exact, fits);
  });
  const Mask slight = hn::Lt(smallest, hn::Mul(size, all(kSlight)));
  return hn::Or(overflows, hn::AndNot(exact, hn::Or(slight, near_one(result))));
}

HWY_INLINE Mask refine_function(Vector a, Vector result) {
  const Mask delicate = hn::Or(hn::Or(near_one(a), near_one(result)), out_of_range(result));
  return hn::AndNot(hn::Eq(a, all(0)), delicate);
}

HWY_INLINE Mask refine_product(Vector a, Vector b, Vector& result, double error, bool binary) {
  const Mask trivial = hn::Or(hn::Eq(a, all(0)), binary ? hn::Eq(b, all(0)) : unit(a));
  const Mask operands = hn::Or(hn::AndNot(unit(a), near_one(a)), hn::AndNot(unit(b), near_one(b)));
  const Mask outcome = hn::AndNot(hn::And(unit(a), unit(b)), near_one(result));
  const Mask delicate =
      hn::AndNot(trivial, hn::Or(hn::Or(operands, outcome), out_of_range(result)));
  const Mask exact =
      hn::Or(hn::And(whole(a), whole(b)), hn::Or(hn::Eq(result, a), hn::Eq(result, b)));
  if (hn::AllTrue(Tag(), exact)) return delicate;
  const Vector rough = result;
  for_denominators(hn::Abs(rough), [&](Vector scale) {
    const Vector near = hn::Div(hn::Round(hn::Mul(rough, scale)), scale);
    const Mask fits = hn::Le(hn::Abs(hn::Sub(near, rough)), hn::Mul(all(error), hn::Abs(rough)));
    result = hn::IfThenElse(hn::AndNot(exact, fits), near, result);
  });
  return delicate;
}

template <class Refine>
void refine_each(Lanes a, Lanes b, std::size_t count, double* out, Refine refine) {
  const Tag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    Vector result = hn::LoadU(d, out + i);
    const Mask left =
        refine(hn::LoadU(d, a.data + (i & a.mask)), hn::LoadU(d, b.data + (i & b.mask)), result);
    hn::StoreU(hn::IfThenElse(left, all(kNaN), result), d, out + i);
  }
}

// Of a sum's larger operand, what must be left. In 1 - a - b - c the losses multiply.
double least_share(const Node& sum) {
  return sum.operands[0].is(Op::subtract) || sum.operands[1].is(Op::subtract) ? 0x1p-4 : kSlight;
}

template <class Test>
void doubt_elements(const Node& node, Lanes index, std::size_t count, double* out, Test matters) {
  if (node.op != Op::gather || node.array().rests.empty()) return;
  for (std::size_t i = 0; i < count; ++i) {
    if (!std::isnan(out[i]) && matters(node.array()[static_cast<std::size_t>(index[i])]))
      out[i] = kNaN;
  }
}

}  // namespace

void refine_kernel(const Node& node, Lanes a, Lanes b, std::size_t count, double* out) {
  const Op op = node.op;
  const Operation& row = operation_of(op);
  const auto refine = [&](auto lanes) { refine_each(a, b, count, out, lanes); };
  switch (row.rounding) {
    case Rounding::none:
      return doubt_elements(node, a, count, out, [](Precise x) { return x.is_delicate(); });
    case Rounding::jumps:
      // A NaN that only stands for a doubt must not pass for an error.
      if (op == Op::valid) refine([](Vector x, Vector, Vector&) { return hn::Not(hn::Eq(x, x)); });
      return;
    case Rounding::sum:
      return refine([op](Vector x, Vector y, Vector& result) {
        return refine_sum(x, op == Op::subtract ? hn::Neg(y) : y, result);
      });
    case Rounding::product:
    case Rounding::power:
      return refine([error = row.rounding == Rounding::power ? kPowerError : kProductError,
                     binary = row.operands == 2](Vector x, Vector y, Vector& result) {
        return refine_product(x, y, result, error, binary);
      });
    case Rounding::remainder:
      for (std::size_t i = 0; i < count; ++i) {
        if (!is_whole(a[i]) || !is_whole(b[i])) out[i] = apply(node, {a[i]}, {b[i]}, {}).value;
      }
      return;
    case Rounding::function:
    case Rounding::exponential:
    case Rounding::logarithm:
      return refine([](Vector x, Vector, Vector& result) { return refine_function(x, result); });
  }
}

void doubt_kernel(const Node& node, Lanes a, Lanes b, std::size_t count, double* out) {
  const Rounding rounding = operation_of(node.op).rounding;
  const auto ordinary = [](Vector x) { return hn::Not(hn::Or(hn::Eq(x, all(0)), infinite(x))); };
  const auto doubt = [&](auto lanes) { refine_each(a, b, count, out, lanes); };
  switch (rounding) {
    case Rounding::none:
      return doubt_elements(node, a, count, out, [](Precise x) { return x.out_of_range(); });
    case Rounding::jumps:
    case Rounding::remainder:  // of these, only `round` gets here
      return doubt([](Vector x, Vector, Vector& result) {
        const Vector gap = hn::Sub(all(0.5), hn::Abs(hn::Sub(x, result)));
        return hn::AndNot(hn::Eq(gap, all(0)),
                          hn::Lt(gap, hn::Min(hn::Mul(hn::Abs(x), all(0x1p-30)), all(0.01))));
      });
    case Rounding::sum:
      return doubt([share = least_share(node)](Vector x, Vector y, Vector& result) {
        const Vector size = hn::Max(hn::Abs(x), hn::Abs(y));
        return hn::Or(hn::Lt(hn::Abs(result), hn::Mul(size, all(share))),
                      hn::AndNot(infinite(size), infinite(result)));
      });
    case Rounding::product:
    case Rounding::power:
      return doubt([&](Vector x, Vector y, Vector& result) {
        const Vector largest_exponent = all(rounding == Rounding::power ? 1 / kSlight : kInfinity);
        return hn::Or(hn::And(hn::And(ordinary(x), ordinary(y)), out_of_range(result)),
                      hn::Lt(largest_exponent, hn::Abs(y)));
      });
    case Rounding::function:
    case Rounding::exponential:
      return doubt([&](Vector x, Vector, Vector& result) {
        return hn::And(ordinary(x), out_of_range(result));
      });
    case Rounding::logarithm:  // ln(1 + x) cancels
      return doubt(
          [](Vector x, Vector, Vector&) { return hn::And(near_one(x), hn::Lt(x, all(0))); });
  }
}

void apply_kernel(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out) {
  static constexpr auto kRuns = runs_of(std::make_index_sequence<static_cast<int>(Op::count)>());
  kRuns[static_cast<std::size_t>(node.op)](node, a, b, c, count, out);
}

void repeat_kernel(const double* in, std::size_t count, std::size_t times, double* out) {
  const hn::CappedTag<double, 2> pair;
  const Tag d;
  if (times <= hn::Lanes(pair)) {
    for (std::size_t i = 0; i < count; ++i) hn::StoreU(hn::Set(pair, in[i]), pair, out + i * times);
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const Vector value = hn::Set(d, in[i]);
    for (std::size_t k = 0; k < times; k += hn::Lanes(d)) hn::StoreU(value, d, out + i * times + k);
  }
}

bool within_kernel(const double* in, std::size_t count, double low, double high) {
  const Tag d;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const Vector value = hn::LoadU(d, in + i);
    const auto inside = hn::And(hn::Le(hn::Set(d, low), value), hn::Le(value, hn::Set(d, high)));
    if (!hn::AllTrue(d, inside)) return false;
  }
  while (i < count && in[i] >= low && in[i] <= high) ++i;
  return i == count;
}

}  // namespace sepset::formula::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::formula {

HWY_EXPORT(apply_kernel);
HWY_EXPORT(refine_kernel);
HWY_EXPORT(doubt_kernel);
HWY_EXPORT(repeat_kernel);
HWY_EXPORT(within_kernel);

void apply_lanes(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(apply_kernel)(node, a, b, c, count, out);
}

void refine_lanes(const Node& node, Lanes a, Lanes b, std::size_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(refine_kernel)(node, a, b, count, out);
}

void doubt_lanes(const Node& node, Lanes a, Lanes b, std::size_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(doubt_kernel)(node, a, b, count, out);
}

void repeat_lanes(const double* in, std::size_t count, std::size_t times, double* out) {
  HWY_DYNAMIC_DISPATCH(repeat_kernel)(in, count, times, out);
}

bool lanes_within(const double* in, std::size_t count, double low, double high) {
  return HWY_DYNAMIC_DISPATCH(within_kernel)(in, count, low, high);
}

}  // namespace sepset::formula
#endif

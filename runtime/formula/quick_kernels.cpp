#include <algorithm>
#include <limits>

#include "runtime/formula/kernels.hpp"
#include "runtime/graph/ids.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/formula/quick_kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::formula::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, kWidestVector>;
using Vector = hn::Vec<Tag>;

HWY_INLINE Vector all(double value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(Lanes lanes, std::size_t i) {
  return hn::LoadU(Tag(), lanes.data + (i & lanes.mask));
}
HWY_INLINE auto first(std::size_t count) {
  return hn::FirstN(Tag(), std::min(count, hn::Lanes(Tag())));
}

HWY_INLINE Vector weighed(const double* weights, Lanes value, std::size_t i, std::size_t count) {
  Vector weight = hn::LoadU(Tag(), weights + i);
  if (i + hn::Lanes(Tag()) > count) weight = hn::IfThenElseZero(first(count - i), weight);
  return hn::IfThenZeroElse(hn::Eq(weight, all(0)), hn::Mul(weight, load(value, i)));
}

// `function` holds for [low, high]. A vector with anything else is done lane by lane.
template <class Function>
void run_within(double low, double high, const Node& node, Lanes a, std::size_t count, double* out,
                Function function) {
  const Tag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const Vector x = hn::IfThenElse(first(count - i), load(a, i), all(1));
    if (hn::AllTrue(d, hn::And(hn::Le(all(low), x), hn::Le(x, all(high))))) {
      hn::StoreU(function(x), d, out + i);
    } else {
      const Lanes own{a.data + (i & a.mask), a.mask};
      apply_roughly(node, own, own, own, std::min(hn::Lanes(d), count - i), out + i);
    }
  }
}

// Indices that count up from the first, and then up to the last, as along two rows of an array.
// Returns whether they do, and both runs lie inside an array of `size`.
HWY_INLINE bool is_two_runs(Lanes index, std::size_t i, std::size_t size, std::int64_t& head,
                            std::int64_t& tail, hn::Mask<Tag>& in_head) {
  const Tag d;
  const auto span = static_cast<double>(hn::Lanes(d) - 1);
  const double from = index[i];
  const double until = index[i + hn::Lanes(d) - 1] - span;
  if (!(from >= 0 && until >= 0 && std::max(from, until) + span < static_cast<double>(size)))
    return false;
  const Vector starts = hn::Sub(load(index, i), hn::Iota(d, 0));
  in_head = hn::Eq(starts, all(from));
  head = static_cast<std::int64_t>(from);
  tail = static_cast<std::int64_t>(until);
  return hn::AllTrue(d, hn::Or(in_head, hn::Eq(starts, all(until))));
}

}  // namespace

bool approximate_kernel(const Node& node, Lanes a, std::size_t count, double* out) {
  constexpr double kExponent = 700;
  constexpr double kSmallest = std::numeric_limits<double>::min();
  const Tag d;
  const auto run = [&](double low, double high, auto function) {
    run_within(low, high, node, a, count, out, function);
    return true;
  };
  switch (node.op) {
    case Op::exp:
      return run(-kExponent, kExponent, [d](Vector x) HWY_ATTR { return hn::Exp(d, x); });
    case Op::log:
      return run(kSmallest, 1 / kSmallest, [d](Vector x) HWY_ATTR { return hn::Log(d, x); });
    case Op::log1p:
      return run(-0.999, 1 / kSmallest, [d](Vector x) HWY_ATTR { return hn::Log1p(d, x); });
    case Op::sigmoid:
      return run(-kExponent, kExponent, [d](Vector x) HWY_ATTR {
        return hn::Div(all(1), hn::Add(all(1), hn::Exp(d, hn::Neg(x))));
      });
    case Op::softplus:
      return run(-kExponent, kExponent, [d](Vector x) HWY_ATTR {
        return hn::Add(hn::Max(x, all(0)), hn::Log1p(d, hn::Exp(d, hn::Neg(hn::Abs(x)))));
      });
    default:
      return false;
  }
}

void gather_kernel(std::span<const double> array, Lanes index, std::size_t count, double* out) {
  const Tag d;
  const hn::RebindToSigned<Tag> whole;
  const Vector size = all(static_cast<double>(array.size()));
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    std::int64_t head = 0;
    std::int64_t tail = 0;
    auto in_head = first(0);
    if (is_two_runs(index, i, array.size(), head, tail, in_head)) {
      const Vector value =
          hn::IfThenElse(in_head, hn::LoadU(d, &array[head]), hn::LoadU(d, &array[tail]));
      hn::StoreU(value, d, out + i);
      continue;
    }
    const Vector at = load(index, i);
    const auto inside = hn::And(hn::Le(all(0), at), hn::Lt(at, size));
    Vector value = all(kNaN);
    if (!hn::AllFalse(d, inside)) {
      const auto safe = hn::ConvertTo(whole, hn::IfThenElseZero(inside, at));
      value = hn::IfThenElse(inside, hn::GatherIndex(d, array.data(), safe), value);
    }
    hn::StoreU(value, d, out + i);
  }
}

void scatter_kernel(const double* values, Lanes index, std::size_t count, std::span<double> sums) {
  const Tag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    std::int64_t head = 0;
    std::int64_t tail = 0;
    auto in_head = first(0);
    if (i + hn::Lanes(d) <= count && is_two_runs(index, i, sums.size(), head, tail, in_head)) {
      const Vector value = hn::LoadU(d, values + i);
      const auto add = [&](Vector part, double* to)
                           HWY_ATTR { hn::StoreU(hn::Add(hn::LoadU(d, to), part), d, to); };
      add(hn::IfThenElseZero(in_head, value), &sums[head]);
      if (head != tail) add(hn::IfThenZeroElse(in_head, value), &sums[tail]);
      continue;
    }
    for (std::size_t k = i; k < std::min(count, i + hn::Lanes(d)); ++k) {
      if (index[k] >= 0) sums[static_cast<std::int64_t>(index[k])] += values[k];
    }
  }
}

void weigh_kernel(const double* weights, Lanes value, std::size_t count, bool onto, double* out) {
  const Tag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const Vector part = weighed(weights, value, i, count);
    hn::StoreU(onto ? hn::Add(part, hn::LoadU(d, out + i)) : part, d, out + i);
  }
}

// The plain sum comes first: it is NaN only if some value is not finite.
double dot_kernel(const double* weights, Lanes value, std::size_t count) {
  const Tag d;
  const std::size_t lanes = hn::Lanes(d);
  Vector a = all(0);
  Vector b = a;
  Vector c = a;
  Vector e = a;
  const auto add = [&](std::size_t i, Vector sum) HWY_ATTR {
    return hn::MulAdd(hn::LoadU(d, weights + i), load(value, i), sum);
  };
  std::size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    a = add(i, a);
    b = add(i + lanes, b);
    c = add(i + 2 * lanes, c);
    e = add(i + 3 * lanes, e);
  }
  a = hn::Add(hn::Add(a, b), hn::Add(c, e));
  if (!hn::AllTrue(d, hn::Eq(a, a))) {
    a = all(0);
    i = 0;
  }
  for (; i < count; i += lanes) a = hn::Add(a, weighed(weights, value, i, count));
  return hn::GetLane(hn::SumOfLanes(d, a));
}

}  // namespace sepset::formula::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::formula {

HWY_EXPORT(approximate_kernel);
HWY_EXPORT(dot_kernel);
HWY_EXPORT(gather_kernel);
HWY_EXPORT(scatter_kernel);
HWY_EXPORT(weigh_kernel);

void approximate_lanes(const Node& node, Lanes a, Lanes b, Lanes c, std::size_t count,
                       double* out) {
  if (HWY_DYNAMIC_DISPATCH(approximate_kernel)(node, a, count, out)) return;
  apply_lanes(node, a, b, c, count, out);
}

void gather_lanes(std::span<const double> array, Lanes index, std::size_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(gather_kernel)(array, index, count, out);
}

void weigh_lanes(const double* weights, Lanes value, std::size_t count, bool onto, double* out) {
  HWY_DYNAMIC_DISPATCH(weigh_kernel)(weights, value, count, onto, out);
}

double dot_lanes(const double* weights, Lanes value, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_kernel)(weights, value, count);
}

void scatter_lanes(const double* values, Lanes index, std::size_t count, std::span<double> sums) {
  HWY_DYNAMIC_DISPATCH(scatter_kernel)(values, index, count, sums);
}

}  // namespace sepset::formula
#endif

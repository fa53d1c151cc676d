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

HWY_INLINE Vector weighed(const double* weights, Vector value, std::size_t i, std::size_t count) {
  Vector weight = hn::LoadU(Tag(), weights + i);
  if (i + hn::Lanes(Tag()) > count) weight = hn::IfThenElseZero(first(count - i), weight);
  return hn::IfThenZeroElse(hn::Eq(weight, all(0)), hn::Mul(weight, value));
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

void gather_rows_kernel(std::span<const double> array, RowRuns index, double* out) {
  const Tag d;
  const double room = static_cast<double>(array.size()) - static_cast<double>(index.length);
  for (const double row : index.rows) {
    const double at = row * index.stride + index.first;
    if (at >= 0 && at + kWidestVector <= room) {
      const double* const from = array.data() + static_cast<std::int64_t>(at);
      for (std::size_t k = 0; k < index.length; k += hn::Lanes(d)) {
        hn::StoreU(hn::LoadU(d, from + k), d, out + k);
      }
    } else if (at >= 0 && at <= room) {
      std::copy_n(array.data() + static_cast<std::int64_t>(at), index.length, out);
    } else {
      std::fill_n(out, index.length, kNaN);
    }
    out += index.length;
  }
}

void scatter_rows_kernel(const double* weights, Lanes value, RowRuns index,
                         std::span<double> sums) {
  const Tag d;
  const double room = static_cast<double>(sums.size()) - static_cast<double>(index.length);
  const std::size_t length = index.length;
  for (std::size_t r = 0, point = 0; r < index.rows.size(); ++r, point += length) {
    const double at = index.rows[r] * index.stride + index.first;
    if (const bool inside = at >= 0 && at <= room; !inside) continue;
    double* const to = sums.data() + static_cast<std::int64_t>(at);
    std::size_t k = 0;
    for (; k < length && at + kWidestVector <= room; k += hn::Lanes(d)) {
      const Vector part = weighed(weights, load(value, point + k), point + k, point + length);
      hn::StoreU(hn::Add(hn::LoadU(d, to + k), part), d, to + k);
    }
    for (; k < length; ++k)
      to[k] += weights[point + k] == 0 ? 0 : weights[point + k] * value[point + k];
  }
}

void weigh_kernel(const double* weights, Lanes value, std::size_t count, bool onto, double* out) {
  const Tag d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const Vector part = weighed(weights, load(value, i), i, count);
    hn::StoreU(onto ? hn::Add(part, hn::LoadU(d, out + i)) : part, d, out + i);
  }
}

void products_kernel(Lanes start, std::span<const Product> products, std::size_t count,
                     double* out) {
  const Tag d;
  const std::size_t lanes = hn::Lanes(d);
  const auto add = [](const Product& product, std::size_t i, Vector sum) HWY_ATTR {
    return product.negated ? hn::NegMulAdd(load(product.a, i), load(product.b, i), sum)
                           : hn::MulAdd(load(product.a, i), load(product.b, i), sum);
  };
  std::size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    Vector a = load(start, i);
    Vector b = load(start, i + lanes);
    Vector c = load(start, i + 2 * lanes);
    Vector e = load(start, i + 3 * lanes);
    for (const Product& product : products) {
      a = add(product, i, a);
      b = add(product, i + lanes, b);
      c = add(product, i + 2 * lanes, c);
      e = add(product, i + 3 * lanes, e);
    }
    hn::StoreU(a, d, out + i);
    hn::StoreU(b, d, out + i + lanes);
    hn::StoreU(c, d, out + i + 2 * lanes);
    hn::StoreU(e, d, out + i + 3 * lanes);
  }
  for (; i < count; i += lanes) {
    Vector sum = load(start, i);
    for (const Product& product : products) sum = add(product, i, sum);
    hn::StoreU(sum, d, out + i);
  }
}

// The plain sum comes first: it is NaN only if some value is not finite.
double dot_kernel(const double* weights, Lanes value, Lanes factor, std::size_t count) {
  const Tag d;
  const std::size_t lanes = hn::Lanes(d);
  Vector a = all(0);
  Vector b = a;
  Vector c = a;
  Vector e = a;
  const auto add = [&](std::size_t i, Vector sum) HWY_ATTR {
    return hn::MulAdd(hn::Mul(hn::LoadU(d, weights + i), load(value, i)), load(factor, i), sum);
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
  for (; i < count; i += lanes) {
    a = hn::Add(a, weighed(weights, hn::Mul(load(value, i), load(factor, i)), i, count));
  }
  return hn::GetLane(hn::SumOfLanes(d, a));
}

}  // namespace sepset::formula::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::formula {

HWY_EXPORT(approximate_kernel);
HWY_EXPORT(dot_kernel);
HWY_EXPORT(products_kernel);
HWY_EXPORT(gather_kernel);
HWY_EXPORT(gather_rows_kernel);
HWY_EXPORT(scatter_rows_kernel);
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

double dot_lanes(const double* weights, Lanes a, Lanes b, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_kernel)(weights, a, b, count);
}

void add_products(Lanes start, std::span<const Product> products, std::size_t count, double* out) {
  HWY_DYNAMIC_DISPATCH(products_kernel)(start, products, count, out);
}

void scatter_lanes(const double* values, Lanes index, std::size_t count, std::span<double> sums) {
  for (std::size_t i = 0; i < count; ++i) {
    if (index[i] >= 0) sums[static_cast<std::int64_t>(index[i])] += values[i];
  }
}

void gather_rows(std::span<const double> array, RowRuns index, double* out) {
  HWY_DYNAMIC_DISPATCH(gather_rows_kernel)(array, index, out);
}

void scatter_rows(const double* weights, Lanes value, RowRuns index, std::span<double> sums) {
  HWY_DYNAMIC_DISPATCH(scatter_rows_kernel)(weights, value, index, sums);
}

}  // namespace sepset::formula
#endif

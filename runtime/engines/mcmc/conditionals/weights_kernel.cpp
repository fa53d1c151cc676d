#include <algorithm>

#include "runtime/engines/mcmc/conditionals/weights.hpp"
#include "runtime/graph/ids.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/engines/mcmc/conditionals/weights_kernel.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::continuous::conditionals::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, 8>;
using Vector = hn::Vec<Tag>;

// It is 0 before it would be subnormal, which is slow.
HWY_INLINE Vector weight_of(Vector energy, Vector least) {
  const Tag d;
  const Vector lowest = hn::Set(d, -700);
  const Vector exponent = hn::Sub(least, energy);
  const auto counts = hn::Lt(lowest, exponent);
  return hn::IfThenElseZero(counts, hn::Exp(d, hn::IfThenElseZero(counts, exponent)));
}

}  // namespace

bool weights_kernel(const double* energies, TableSet tables, double* weights) {
  const Tag d;
  energies += tables.first;
  weights += tables.first;
  const std::size_t stride = tables.stride();
  const Vector floor = hn::Set(d, -kInfinity);
  auto sound = hn::Eq(floor, floor);
  if (tables.count == 1) {
    Vector least = hn::Set(d, kInfinity);
    for (std::size_t e = 0; e < tables.entries; e += hn::Lanes(d)) {
      const auto inside = hn::FirstN(d, std::min(tables.entries - e, hn::Lanes(d)));
      const Vector energy = hn::IfThenElse(inside, hn::LoadU(d, energies + e), least);
      least = hn::Min(least, energy);
      sound = hn::And(sound, hn::Lt(floor, energy));
    }
    least = hn::MinOfLanes(d, least);
    for (std::size_t e = 0; e < tables.entries; e += hn::Lanes(d))
      hn::StoreU(weight_of(hn::LoadU(d, energies + e), least), d, weights + e);
    return hn::AllTrue(d, sound);
  }
  for (std::size_t i = 0; i < tables.count; i += hn::Lanes(d)) {
    Vector least = hn::Set(d, kInfinity);
    for (std::size_t e = 0; e < tables.entries; ++e) {
      const Vector energy = hn::LoadU(d, energies + e * stride + i);
      least = hn::Min(least, energy);
      sound = hn::And(sound, hn::Lt(floor, energy));
    }
    for (std::size_t at = i; at < tables.entries * stride; at += stride)
      hn::StoreU(weight_of(hn::LoadU(d, energies + at), least), d, weights + at);
  }
  return hn::AllTrue(d, sound);
}

void entries_kernel(const double* weights, TableSet tables, double* draws) {
  const Tag d;
  const std::size_t stride = tables.stride();
  const Vector one = hn::Set(d, 1);
  weights += tables.first;
  for (std::size_t i = 0; i < tables.count; i += hn::Lanes(d)) {
    Vector total = hn::Zero(d);
    for (std::size_t e = 0; e < tables.entries; ++e)
      total = hn::Add(total, hn::LoadU(d, weights + e * stride + i));
    const Vector mark = hn::Mul(total, hn::LoadU(d, draws + i));
    Vector sum = hn::Zero(d);
    Vector entry = hn::Zero(d);
    for (std::size_t e = 0; e + 1 < tables.entries; ++e) {
      sum = hn::Add(sum, hn::LoadU(d, weights + e * stride + i));
      entry = hn::Add(entry, hn::IfThenElseZero(hn::Le(sum, mark), one));
    }
    hn::StoreU(hn::IfThenElse(hn::Lt(hn::Zero(d), total), entry, hn::Neg(one)), d, draws + i);
  }
}

void units_kernel(formula::Lanes weights, formula::Lanes units, std::size_t count,
                  std::span<double> sums) {
  const Tag d;
  const auto load = [d](formula::Lanes lanes, std::size_t i)
                        HWY_ATTR { return hn::LoadU(d, lanes.data + (i & lanes.mask)); };
  for (std::size_t u = 0; u < sums.size(); ++u) {
    const Vector own = hn::Set(d, static_cast<double>(u));
    Vector sum = hn::Zero(d);
    std::size_t i = 0;
    for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
      sum = hn::Add(sum, hn::IfThenElseZero(hn::Eq(load(units, i), own), load(weights, i)));
    if (i < count) {
      const auto counts = hn::And(hn::FirstN(d, count - i), hn::Eq(load(units, i), own));
      sum = hn::Add(sum, hn::IfThenElseZero(counts, load(weights, i)));
    }
    sums[u] += hn::GetLane(hn::SumOfLanes(d, sum));
  }
}

}  // namespace sepset::continuous::conditionals::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::continuous::conditionals {

HWY_EXPORT(weights_kernel);
HWY_EXPORT(entries_kernel);
HWY_EXPORT(units_kernel);

void add_by_unit(formula::Lanes weights, formula::Lanes units, std::size_t count,
                 std::span<double> sums) {
  HWY_DYNAMIC_DISPATCH(units_kernel)(weights, units, count, sums);
}

bool find_weights(const double* energies, TableSet tables, double* weights) {
  return HWY_DYNAMIC_DISPATCH(weights_kernel)(energies, tables, weights);
}

void draw_entries(const double* weights, TableSet tables, double* draws) {
  HWY_DYNAMIC_DISPATCH(entries_kernel)(weights, tables, draws);
}

}  // namespace sepset::continuous::conditionals
#endif

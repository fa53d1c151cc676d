#include "runtime/engines/mcmc/leapfrog_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/engines/mcmc/leapfrog_kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::continuous::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Wide = hn::ScalableTag<double>;
using Single = hn::CappedTag<double, 1>;

// Calls loop(tag, begin, end) for the whole vectors, and then for the rest.
template <class Loop>
HWY_INLINE void in_two_parts(std::size_t size, Loop loop) {
  const std::size_t whole = size - size % hn::Lanes(Wide());
  if (whole > 0) loop(Wide(), 0, whole);
  loop(Single(), whole, size);
}

}  // namespace

double inner_kernel(const double* a, const double* b, std::size_t size) {
  double total = 0;
  in_two_parts(size, [&](auto d, std::size_t i, std::size_t end) HWY_ATTR {
    auto sum = hn::Zero(d);
    for (; i < end; i += hn::Lanes(d))
      sum = hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), sum);
    total += hn::GetLane(hn::SumOfLanes(d, sum));
  });
  return total;
}

void scaled_kernel(double factor, const double* a, std::size_t size, double* sum) {
  in_two_parts(size, [&](auto d, std::size_t i, std::size_t end) HWY_ATTR {
    const auto f = hn::Set(d, factor);
    for (; i < end; i += hn::Lanes(d))
      hn::StoreU(hn::MulAdd(f, hn::LoadU(d, a + i), hn::LoadU(d, sum + i)), d, sum + i);
  });
}

void scaled_product_kernel(double factor, const double* a, const double* b, std::size_t size,
                           double* sum) {
  in_two_parts(size, [&](auto d, std::size_t i, std::size_t end) HWY_ATTR {
    const auto f = hn::Set(d, factor);
    for (; i < end; i += hn::Lanes(d)) {
      const auto product = hn::Mul(hn::LoadU(d, a + i), hn::LoadU(d, b + i));
      hn::StoreU(hn::MulAdd(f, product, hn::LoadU(d, sum + i)), d, sum + i);
    }
  });
}

bool turn_kernel(Momenta a, Momenta b, std::size_t size, double* sum) {
  double dots[6] = {};
  in_two_parts(size, [&](auto d, std::size_t i, std::size_t end) HWY_ATTR {
    const auto zero = hn::Zero(d);
    decltype(hn::Zero(d)) parts[6] = {zero, zero, zero, zero, zero, zero};
    for (; i < end; i += hn::Lanes(d)) {
      const auto at = [&](const double* vector) HWY_ATTR { return hn::LoadU(d, vector + i); };
      const auto whole = hn::Add(at(a.sum), at(b.sum));
      const auto early = hn::Add(at(a.sum), at(b.first));
      const auto late = hn::Add(at(a.last), at(b.sum));
      parts[0] = hn::MulAdd(whole, at(a.first), parts[0]);
      parts[1] = hn::MulAdd(whole, at(b.last), parts[1]);
      parts[2] = hn::MulAdd(early, at(a.first), parts[2]);
      parts[3] = hn::MulAdd(early, at(b.first), parts[3]);
      parts[4] = hn::MulAdd(late, at(a.last), parts[4]);
      parts[5] = hn::MulAdd(late, at(b.last), parts[5]);
      hn::StoreU(whole, d, sum + i);
    }
    for (int k = 0; k < 6; ++k) dots[k] += hn::GetLane(hn::SumOfLanes(d, parts[k]));
  });
  bool onward = true;
  for (const double dot : dots) onward = onward && dot > 0;
  return !onward;
}

}  // namespace sepset::continuous::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::continuous {

HWY_EXPORT(inner_kernel);
HWY_EXPORT(scaled_kernel);
HWY_EXPORT(scaled_product_kernel);
HWY_EXPORT(turn_kernel);

double inner_product(const double* a, const double* b, std::size_t size) {
  return HWY_DYNAMIC_DISPATCH(inner_kernel)(a, b, size);
}

void add_scaled(double factor, const double* a, std::size_t size, double* sum) {
  HWY_DYNAMIC_DISPATCH(scaled_kernel)(factor, a, size, sum);
}

void add_scaled_product(double factor, const double* a, const double* b, std::size_t size,
                        double* sum) {
  HWY_DYNAMIC_DISPATCH(scaled_product_kernel)(factor, a, b, size, sum);
}

bool turns_back(Momenta a, Momenta b, std::size_t size, double* sum) {
  return HWY_DYNAMIC_DISPATCH(turn_kernel)(a, b, size, sum);
}

}  // namespace sepset::continuous
#endif

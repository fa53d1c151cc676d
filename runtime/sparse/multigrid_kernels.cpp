#include "runtime/sparse/multigrid_kernels.hpp"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/sparse/multigrid_kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h has to come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::sparse::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::CappedTag<double, kWidestRun / 2>;
using HalfFloats = hn::Rebind<float, Doubles>;

// The far field of a point source would be subnormal.
template <class Tag>
HWY_INLINE hn::Vec<Tag> flushed(Tag d, hn::Vec<Tag> value) {
  constexpr float kLeast = 1e-32F;
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(value), hn::Set(d, kLeast)), value);
}

HWY_INLINE hn::Vec<Doubles> widened(const float* at) {
  return hn::PromoteTo(Doubles(), hn::LoadU(HalfFloats(), at));
}

// Calls visit(i, how many sites are left in the row, the sum of the products) for each vector.
// kCount is the number of products, or -1 for any.
template <int kCount, bool kGalerkin = false, class Tag, class T, class Visit>
HWY_INLINE void for_each_sum(Tag d, const std::vector<Product<T>>& all, std::size_t cols,
                             std::size_t pitch, int begin, int end, Visit visit) {
  const std::size_t count = kCount < 0 ? all.size() : kCount;
  // A local copy stays in registers, since no store can change it.
  Product<T> few[kCount > 0 ? kCount : 1];
  if constexpr (kCount > 0) std::copy_n(all.data(), kCount, few);
  const Product<T>* const products = kCount > 0 ? few : all.data();
  for (std::size_t row = begin * pitch; row < end * pitch; row += pitch) {
    for (std::size_t col = 0; col < cols; col += hn::Lanes(d)) {
      const std::size_t i = row + col;
      auto sum = hn::Zero(d);
      for (std::size_t k = 0; k < count; ++k) {
        const auto a = hn::LoadU(d, products[k].a + row + col);
        if constexpr (std::is_same_v<T, float>) {
          sum = hn::MulAdd(a, hn::LoadU(d, products[k].b + i), sum);
        } else if constexpr (kGalerkin) {
          sum = hn::MulAdd(a, hn::Mul(widened(products[k].b + i), widened(products[k].c + i)), sum);
        } else {
          sum = hn::MulAdd(a, widened(products[k].b + i), sum);
        }
      }
      visit(i, cols - col, sum);
    }
  }
}

template <int kCount, class T>
void run_pass(const Pass<T>& pass, std::size_t pitch, int begin, int end) {
  const hn::CappedTag<T, kWidestRun * sizeof(float) / sizeof(T)> d;
  T* const out = pass.out;
  const T* const start = pass.start;
  const T* const scale = pass.scale;
  const T sign = pass.sign;
  const auto store = [&](std::size_t i, std::size_t left, auto sum) HWY_ATTR {
    sum =
        hn::MulAdd(sum, hn::Set(d, sign), start == nullptr ? hn::Zero(d) : hn::LoadU(d, start + i));
    if (scale != nullptr) sum = hn::Mul(sum, hn::LoadU(d, scale + i));
    if constexpr (std::is_same_v<T, float>) sum = flushed(d, sum);
    if (left < hn::Lanes(d)) sum = hn::IfThenElse(hn::FirstN(d, left), sum, hn::LoadU(d, out + i));
    hn::StoreU(sum, d, out + i);
  };
  for_each_sum<kCount, true>(d, pass.products, pass.cols, pitch, begin, end, store);
}

// Calls visit(i, A p), which is 0 past the end of a row.
template <class Visit>
HWY_INLINE void for_each_image(const Krylov& part, std::size_t pitch, int begin, int end,
                               Visit visit) {
  const Doubles d;
  const auto masked = [&](std::size_t i, std::size_t left, hn::Vec<Doubles> sum) HWY_ATTR {
    visit(i, left < hn::Lanes(d) ? hn::IfThenElseZero(hn::FirstN(d, left), sum) : sum);
  };
  if (part.image.size() == 5) {
    for_each_sum<5>(d, part.image, part.cols, pitch, begin, end, masked);
  } else {
    for_each_sum<-1>(d, part.image, part.cols, pitch, begin, end, masked);
  }
}

}  // namespace

void float_pass(const Pass<float>& pass, std::size_t pitch, int begin, int end) {
  if (pass.products.size() == 2) return run_pass<2>(pass, pitch, begin, end);
  if (pass.products.size() == 4) return run_pass<4>(pass, pitch, begin, end);
  if (pass.products.size() == 8) return run_pass<8>(pass, pitch, begin, end);
  run_pass<-1>(pass, pitch, begin, end);
}

void galerkin_pass(const GalerkinPass& pass, std::size_t pitch, int begin, int end) {
  run_pass<-1>(pass, pitch, begin, end);
}

double float_dot(const float* a, const float* b, std::size_t count) {
  const Doubles d;
  const std::size_t lanes = hn::Lanes(d);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  for (std::size_t i = 0; i < count; i += 2 * lanes) {
    even = hn::MulAdd(widened(a + i), widened(b + i), even);
    odd = hn::MulAdd(widened(a + i + lanes), widened(b + i + lanes), odd);
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
}

double curvature_kernel(const Krylov& part, std::size_t pitch, int begin, int end) {
  const Doubles d;
  auto sum = hn::Zero(d);
  for_each_image(part, pitch, begin, end, [&](std::size_t i, hn::Vec<Doubles> image) HWY_ATTR {
    sum = hn::MulAdd(image, widened(part.direction + i), sum);
  });
  return hn::GetLane(hn::SumOfLanes(d, sum));
}

double advance_kernel(const Krylov& part, double alpha, std::size_t pitch, int begin, int end) {
  const Doubles d;
  const HalfFloats half;
  float* const high = part.residual;
  float* const low = part.remainder;
  const float* const inverse = part.inverse_diagonal;
  auto most = hn::Zero(d);
  for_each_image(part, pitch, begin, end, [&](std::size_t i, hn::Vec<Doubles> image) HWY_ATTR {
    const auto residual =
        hn::NegMulAdd(hn::Set(d, alpha), image, hn::Add(widened(high + i), widened(low + i)));
    const auto rounded = hn::DemoteTo(half, flushed(d, residual));
    const auto rest = hn::Sub(residual, hn::PromoteTo(d, rounded));
    hn::StoreU(rounded, half, high + i);
    hn::StoreU(hn::DemoteTo(half, flushed(d, rest)), half, low + i);
    most = hn::Max(most, hn::Mul(hn::Abs(residual), widened(inverse + i)));
  });
  return hn::GetLane(hn::MaxOfLanes(d, most));
}

double turn_kernel(float* direction, const float* correction, double beta, std::size_t count) {
  const hn::CappedTag<float, kWidestRun> d;
  const auto kept = hn::Set(d, static_cast<float>(beta));
  auto most = hn::Zero(d);
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto turned =
        flushed(d, hn::MulAdd(kept, hn::LoadU(d, direction + i), hn::LoadU(d, correction + i)));
    hn::StoreU(turned, d, direction + i);
    most = hn::Max(most, hn::Abs(turned));
  }
  return hn::GetLane(hn::MaxOfLanes(d, most));
}

double interleaving_kernel(double* x, double alpha, const float* even, const float* odd,
                           std::size_t count) {
  const Doubles d;
  auto most = hn::Zero(d);
  std::size_t i = 0;
  for (; i + 2 * hn::Lanes(d) <= count; i += 2 * hn::Lanes(d)) {
    auto first = hn::Zero(d);
    auto second = hn::Zero(d);
    hn::LoadInterleaved2(d, x + i, first, second);
    first = hn::MulAdd(hn::Set(d, alpha), widened(even + i / 2), first);
    second = hn::MulAdd(hn::Set(d, alpha), widened(odd + i / 2), second);
    hn::StoreInterleaved2(first, second, d, x + i);
    most = hn::Max(most, hn::Max(hn::Abs(first), hn::Abs(second)));
  }
  double greatest = hn::GetLane(hn::MaxOfLanes(d, most));
  for (; i < count; ++i) {
    x[i] += alpha * (i % 2 == 0 ? even : odd)[i / 2];
    greatest = std::max(greatest, std::abs(x[i]));
  }
  return greatest;
}

}  // namespace sepset::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::sparse {

HWY_EXPORT(float_pass);
HWY_EXPORT(galerkin_pass);
HWY_EXPORT(float_dot);
HWY_EXPORT(curvature_kernel);
HWY_EXPORT(interleaving_kernel);
HWY_EXPORT(turn_kernel);
HWY_EXPORT(advance_kernel);

void run_rows(const Pass<float>& pass, std::size_t pitch, int begin, int end) {
  HWY_DYNAMIC_DISPATCH(float_pass)(pass, pitch, begin, end);
}

void run_rows(const GalerkinPass& pass, std::size_t pitch, int begin, int end) {
  HWY_DYNAMIC_DISPATCH(galerkin_pass)(pass, pitch, begin, end);
}

double inner_product(const float* a, const float* b, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(float_dot)(a, b, count);
}

double curvature(const Krylov& part, std::size_t pitch, int begin, int end) {
  return HWY_DYNAMIC_DISPATCH(curvature_kernel)(part, pitch, begin, end);
}

double advance(const Krylov& part, double alpha, std::size_t pitch, int begin, int end) {
  return HWY_DYNAMIC_DISPATCH(advance_kernel)(part, alpha, pitch, begin, end);
}

double turn(float* direction, const float* correction, double beta, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(turn_kernel)(direction, correction, beta, count);
}

double add_interleaved(double* x, double alpha, const float* even, const float* odd,
                       std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(interleaving_kernel)(x, alpha, even, odd, count);
}

}  // namespace sepset::sparse
#endif

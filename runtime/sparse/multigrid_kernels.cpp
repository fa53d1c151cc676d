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
HWY_INLINE hn::Vec<Doubles> widened(const double* at) { return hn::LoadU(Doubles(), at); }

// kCount is the number of products, or -1 for any.
template <int kCount, class T, class Weight>
void run_pass(const Pass<T, Weight>& pass, std::size_t pitch, int begin, int end) {
  const hn::CappedTag<T, kWidestRun * sizeof(float) / sizeof(T)> d;
  const std::size_t lanes = hn::Lanes(d);
  const auto cols = static_cast<std::size_t>(pass.cols);
  const std::size_t count = kCount < 0 ? pass.products.size() : kCount;
  // A local copy stays in registers, since no store can change it.
  typename Pass<T, Weight>::Product few[kCount > 0 ? kCount : 1];
  if constexpr (kCount > 0) std::copy_n(pass.products.data(), kCount, few);
  const auto* const products = kCount > 0 ? few : pass.products.data();
  T* const out = pass.out;
  const T* const start = pass.start;
  const T* const scale = pass.scale;
  const auto sign = hn::Set(d, pass.sign);
  for (std::size_t row = begin * pitch; row < end * pitch; row += pitch) {
    for (std::size_t col = 0; col < cols; col += lanes) {
      const std::size_t i = row + col;
      auto sum = hn::Zero(d);
      for (std::size_t k = 0; k < count; ++k) {
        const auto b = hn::LoadU(d, products[k].b + i);
        if constexpr (std::is_same_v<T, Weight>) {
          sum = hn::MulAdd(hn::LoadU(d, products[k].a + i), b, sum);
        } else {
          sum = hn::MulAdd(hn::Mul(widened(products[k].a + i), widened(products[k].c + i)), b, sum);
        }
      }
      sum = hn::MulAdd(sum, sign, start == nullptr ? hn::Zero(d) : hn::LoadU(d, start + i));
      if (scale != nullptr) sum = hn::Mul(sum, hn::LoadU(d, scale + i));
      if constexpr (std::is_same_v<T, float>) sum = flushed(d, sum);
      if (col + lanes > cols)
        sum = hn::IfThenElse(hn::FirstN(d, cols - col), sum, hn::LoadU(d, out + i));
      hn::StoreU(sum, d, out + i);
    }
  }
}

template <class T>
double dot(const T* a, const T* b, std::size_t count) {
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

}  // namespace

void float_pass(const Pass<float>& pass, std::size_t pitch, int begin, int end) {
  if (pass.products.size() == 4) return run_pass<4>(pass, pitch, begin, end);
  run_pass<-1>(pass, pitch, begin, end);
}

void double_pass(const Pass<double>& pass, std::size_t pitch, int begin, int end) {
  if (pass.products.size() == 5) return run_pass<5>(pass, pitch, begin, end);
  run_pass<-1>(pass, pitch, begin, end);
}

void galerkin_pass(const GalerkinPass& pass, std::size_t pitch, int begin, int end) {
  run_pass<-1>(pass, pitch, begin, end);
}

double double_dot(const double* a, const double* b, std::size_t count) { return dot(a, b, count); }
double float_dot(const float* a, const float* b, std::size_t count) { return dot(a, b, count); }

void turn_kernel(Krylov v, double beta, std::size_t begin, std::size_t end) {
  const Doubles d;
  for (std::size_t i = begin; i < end; i += hn::Lanes(d)) {
    hn::StoreU(hn::MulAdd(hn::Set(d, beta), widened(v.direction + i), widened(v.correction + i)), d,
               v.direction + i);
  }
}

void advance_kernel(Krylov v, double alpha, std::size_t begin, std::size_t end, Extremes& found) {
  const Doubles d;
  const auto step = hn::Set(d, alpha);
  auto most_x = hn::Zero(d);
  auto most_direction = hn::Zero(d);
  auto most_residual = hn::Zero(d);
  for (std::size_t i = begin; i < end; i += hn::Lanes(d)) {
    const auto direction = widened(v.direction + i);
    const auto x = hn::MulAdd(step, direction, widened(v.x + i));
    const auto residual = hn::NegMulAdd(step, widened(v.image + i), widened(v.residual + i));
    hn::StoreU(x, d, v.x + i);
    hn::StoreU(residual, d, v.residual + i);
    hn::StoreU(hn::DemoteTo(HalfFloats(), flushed(d, residual)), HalfFloats(),
               v.rough_residual + i);
    most_x = hn::Max(most_x, hn::Abs(x));
    most_direction = hn::Max(most_direction, hn::Abs(direction));
    most_residual =
        hn::Max(most_residual, hn::Mul(hn::Abs(residual), widened(v.inverse_diagonal + i)));
  }
  found = {hn::GetLane(hn::MaxOfLanes(d, most_x)), hn::GetLane(hn::MaxOfLanes(d, most_direction)),
           hn::GetLane(hn::MaxOfLanes(d, most_residual))};
}

}  // namespace sepset::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::sparse {

HWY_EXPORT(float_pass);
HWY_EXPORT(double_pass);
HWY_EXPORT(galerkin_pass);
HWY_EXPORT(float_dot);
HWY_EXPORT(double_dot);
HWY_EXPORT(turn_kernel);
HWY_EXPORT(advance_kernel);

void run_rows(const Pass<float>& pass, std::size_t pitch, int begin, int end) {
  HWY_DYNAMIC_DISPATCH(float_pass)(pass, pitch, begin, end);
}

void run_rows(const Pass<double>& pass, std::size_t pitch, int begin, int end) {
  HWY_DYNAMIC_DISPATCH(double_pass)(pass, pitch, begin, end);
}

void run_rows(const GalerkinPass& pass, std::size_t pitch, int begin, int end) {
  HWY_DYNAMIC_DISPATCH(galerkin_pass)(pass, pitch, begin, end);
}

double inner_product(const double* a, const double* b, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(double_dot)(a, b, count);
}

double inner_product(const float* a, const float* b, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(float_dot)(a, b, count);
}

void turn(const Krylov& vectors, double beta, std::size_t begin, std::size_t end) {
  HWY_DYNAMIC_DISPATCH(turn_kernel)(vectors, beta, begin, end);
}

Extremes advance(const Krylov& vectors, double alpha, std::size_t begin, std::size_t end) {
  Extremes found;
  HWY_DYNAMIC_DISPATCH(advance_kernel)(vectors, alpha, begin, end, found);
  return found;
}

}  // namespace sepset::sparse
#endif

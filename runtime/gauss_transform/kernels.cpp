#include "runtime/gauss_transform/matrix.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/gauss_transform/kernels.cpp"
#include <hwy/foreach_target.h>
// These have to follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::gauss::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// One row, on `kVectors` vectors of its width.
template <int kVectors, class Tag>
HWY_INLINE void multiply_part(Tag tag, const Rows& rows, std::size_t begin, std::size_t end,
                              const float* in, std::size_t width, float* out) {
  const std::size_t lanes = hn::Lanes(tag);
  auto a = hn::Zero(tag);
  auto b = a;
  auto c = a;
  auto d = a;
  for (std::size_t e = begin; e < end; ++e) {
    const auto weight = hn::Set(tag, rows.weights[e]);
    const float* const from = in + rows.columns[e] * width;
    a = hn::MulAdd(weight, hn::LoadU(tag, from), a);
    if (kVectors > 1) b = hn::MulAdd(weight, hn::LoadU(tag, from + lanes), b);
    if (kVectors > 2) c = hn::MulAdd(weight, hn::LoadU(tag, from + 2 * lanes), c);
    if (kVectors > 3) d = hn::MulAdd(weight, hn::LoadU(tag, from + 3 * lanes), d);
  }
  hn::StoreU(a, tag, out);
  if (kVectors > 1) hn::StoreU(b, tag, out + lanes);
  if (kVectors > 2) hn::StoreU(c, tag, out + 2 * lanes);
  if (kVectors > 3) hn::StoreU(d, tag, out + 3 * lanes);
}

void multiply(const Rows& rows, const float* in, std::size_t width, float* out) {
  const hn::CappedTag<float, kWidthStep> tag;
  const hn::ScalableTag<float> full;
  const std::size_t lanes = hn::Lanes(tag);
  for (std::size_t r = 0, begin = 0; r < rows.rows.size(); begin = rows.ends[r++]) {
    const std::size_t end = rows.ends[r];
    float* const to = out + rows.rows[r] * width;
    std::size_t k = 0;
    for (; k + 4 * hn::Lanes(full) <= width; k += 4 * hn::Lanes(full))
      multiply_part<4>(full, rows, begin, end, in + k, width, to + k);
    for (; k + 3 * lanes <= width; k += 3 * lanes)
      multiply_part<3>(tag, rows, begin, end, in + k, width, to + k);
    if (k + 2 * lanes == width) multiply_part<2>(tag, rows, begin, end, in + k, width, to + k);
    if (k + lanes == width) multiply_part<1>(tag, rows, begin, end, in + k, width, to + k);
  }
}

std::size_t find_near(const Points& points, std::size_t p, std::size_t begin, std::size_t end,
                      float reach, Index* found, float* kernels) {
  const hn::CappedTag<float, Points::kPadding> tag;
  const hn::RebindToSigned<decltype(tag)> whole;
  const hn::RebindToUnsigned<decltype(tag)> indices;
  const auto past = hn::Set(whole, static_cast<std::int32_t>(end));
  std::size_t count = 0;
  for (std::size_t q = begin; q < end; q += hn::Lanes(tag)) {
    auto distance = hn::Zero(tag);
    for (std::size_t d = 0; d < points.dimensions; ++d) {
      const float* const along = points.along(d);
      const auto gap = hn::Sub(hn::LoadU(tag, along + q), hn::Set(tag, along[p]));
      distance = hn::MulAdd(gap, gap, distance);
    }
    const auto places = hn::Iota(whole, static_cast<std::int32_t>(q));
    const auto near =
        hn::And(hn::Lt(distance, hn::Set(tag, reach)), hn::RebindMask(tag, hn::Lt(places, past)));
    if (hn::AllFalse(tag, near)) continue;
    const auto kernel = hn::Exp(tag, hn::Mul(distance, hn::Set(tag, -0.5F)));
    hn::StoreU(hn::Compress(kernel, near), tag, kernels + count);
    hn::StoreU(hn::Compress(hn::BitCast(indices, places), hn::RebindMask(indices, near)), indices,
               found + count);
    count += hn::CountTrue(tag, near);
  }
  return count;
}

const Kernels* target_kernels() {
  static constexpr Kernels kKernels{multiply, find_near};
  return &kKernels;
}

}  // namespace
}  // namespace sepset::gauss::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::gauss {

HWY_EXPORT(target_kernels);
const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace sepset::gauss
#endif

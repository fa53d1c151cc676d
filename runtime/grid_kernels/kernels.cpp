// Compiles the kernels once for each SIMD target. A vector holds one label of several sites.
#include "runtime/grid_kernels/kernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/grid_kernels/kernels.cpp"
#include <hwy/foreach_target.h>
// These have to follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::grids::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#include "runtime/grid_kernels/vectors-inl.hpp"
// The kernels use the above.
#include "runtime/grid_kernels/bands-inl.hpp"
#include "runtime/grid_kernels/bp-inl.hpp"
#include "runtime/grid_kernels/gibbs-inl.hpp"
#include "runtime/grid_kernels/mean_field-inl.hpp"

template <class T>
constexpr Kernels<T> kKernels{binary_sum_product<T>, sum_product<T>, max_product<T>,
                              binary_mean_field<T>,  mean_field<T>,  exponentiate<T>};

const KernelSet* target_kernels() {
  static constexpr KernelSet kSet{kKernels<float>, kKernels<double>, {binary_gibbs, gibbs}};
  return &kSet;
}

}  // namespace
}  // namespace sepset::grids::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::grids {

HWY_EXPORT(target_kernels);

const KernelSet& kernel_set() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace sepset::grids
#endif

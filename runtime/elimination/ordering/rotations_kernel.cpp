// Compiled once for each SIMD target, which brings an instruction that counts bits.
#include <bit>
#include <cmath>

#include "runtime/elimination/ordering/rotations.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/elimination/ordering/rotations_kernel.cpp"
#include <hwy/foreach_target.h>
// This has to follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sepset::exact::HWY_NAMESPACE {
namespace {

// log2(2^a + 2^b), to within 0.09. All arithmetic here is exact, so every processor agrees.
HWY_INLINE std::int32_t add_bits(std::int32_t a, std::int32_t b) {
  constexpr std::int32_t kOne = ProductTree::kBit;
  const std::int32_t gap = std::min(std::abs(a - b), 20 * kOne);
  return std::max(a, b) + ((kOne - gap % kOne / 2) >> (gap / kOne));
}

void rotate_all(ProductTree& tree, std::int32_t warmth, Random& random) {
  const std::size_t words = tree.word_bits.size();
  for (Index n = 0; n < tree.nodes.size(); ++n) {
    ProductTree::Node& top = tree.nodes[n];
    if (top.left == kNone) continue;
    const std::uint64_t dice = random.bits();
    if ((dice & 1) != 0 || tree.nodes[top.left].left == kNone) std::swap(top.left, top.right);
    if (tree.nodes[top.left].left == kNone) std::swap(top.left, top.right);
    ProductTree::Node& inner = tree.nodes[top.left];
    if (inner.left == kNone) continue;
    if ((dice & 2) != 0) std::swap(inner.left, inner.right);
    const std::uint64_t* const a = tree.set_of(inner.left);
    const std::uint64_t* const b = tree.set_of(inner.right);
    const std::uint64_t* const c = tree.set_of(top.right);
    const std::uint64_t* const out = tree.set_of(n);
    std::int32_t inner_bits = 0;
    std::int32_t top_bits = 0;
    for (std::size_t w = 0; w < words; ++w) {
      inner_bits += tree.word_bits[w] * std::popcount(a[w] | c[w]);
      top_bits += tree.word_bits[w] * std::popcount(b[w] | out[w]);
    }
    // About -log2 of a uniform number, in 256ths: the leading zeros, and the bits that follow.
    const int zeros = std::countl_zero(dice | 1U << 20);
    const auto luck = static_cast<std::int32_t>(256 * zeros + (~dice << zeros << 1 >> 56));
    const std::int32_t rise = add_bits(inner_bits, top_bits) - add_bits(inner.bits, top.bits);
    if (rise > warmth * luck / 256) continue;
    std::uint64_t* const passed = tree.set_of(top.left);
    for (std::size_t w = 0; w < words; ++w) passed[w] = (a[w] | c[w]) & (b[w] | out[w]);
    std::swap(inner.right, top.right);
    inner.bits = inner_bits;
    top.bits = top_bits;
  }
}

}  // namespace
}  // namespace sepset::exact::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sepset::exact {

HWY_EXPORT(rotate_all);

void rotate_nodes(ProductTree& tree, std::int32_t warmth, Random& random) {
  HWY_DYNAMIC_DISPATCH(rotate_all)(tree, warmth, random);
}

}  // namespace sepset::exact
#endif

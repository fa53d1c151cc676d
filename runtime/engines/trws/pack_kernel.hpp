#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/graph/ids.hpp"

namespace sepset::pairwise {

// TRW-S on a pack: kLanes sites that do not depend on each other, one in each SIMD lane. A number
// per lane is a Lanes, so the kernel never moves anything across lanes, whatever the label count.
// Energies are whole numbers of a small quantum, so the arithmetic is exact on every processor.
// Int is std::int32_t, or std::int16_t, which halves the memory and has no table shape.
inline constexpr std::size_t kLanes = 16;
template <class Int>
struct alignas(kLanes * sizeof(Int)) Lanes {
  std::array<Int, kLanes> lane;
};

// A pack's sites, and each of its edges, are a run of Lanes with these fields.
enum SiteField : std::uint8_t { kSiteLabel, kUnary };                    // a unary per label
enum EdgeField : std::uint8_t { kSlope, kCap, kSenderLabel, kMessage };  // a message per label

// How an edge's energy follows from its fields. An edge that is not there has slope and cap 0.
struct EdgeShape {
  enum class Kind : std::uint8_t {
    linear,     // min(slope * |a - b|, cap)
    quadratic,  // min(slope * (a - b)^2, cap)
    table,      // slope * table[own * labels + other]
  };

  Kind kind = Kind::linear;
  State reach = 0;  // the largest |a - b| below the cap
  const std::int32_t* table = nullptr;
};

// From this reach on, a lower envelope for each site costs less than a band across `lanes` of them.
constexpr State envelope_reach(std::size_t lanes) { return 16 + 9 * static_cast<State>(lanes); }

// Fractions are whole numbers of 1 / kWhole, so that their products fit in 16 bits.
inline constexpr int kFractionBits = 7;
inline constexpr int kWhole = 1 << kFractionBits;

template <class Int>
struct PackVisit {
  struct Edge {
    Lanes<Int>* fields;
    const EdgeShape* shape;
  };

  Lanes<Int>* sites;
  std::span<const Edge> edges;  // those to send on, then the others
  int sends;
  // The sum of the shares, as a fraction. Above kWhole the bound is void. No share exceeds kWhole.
  int boost;
  // If set, a run of labels for each send. Its message m first becomes m + momentum (m - anchor),
  // within [0, ceiling], and the anchor becomes m.
  Lanes<Int>* anchors;
  int momentum;  // a fraction
  Int ceiling;
  State labels;
  bool decode;
  std::ptrdiff_t ahead;  // how far from this pack the one to prefetch lies
  Lanes<Int>* scratch;   // pack_scratch(labels) of them
};

inline std::size_t pack_scratch(State labels) { return 5 * static_cast<std::size_t>(labels); }

// Updates the messages, and the labels if asked. Returns what the pack adds to the bound, and
// leaves its beliefs at the start of the scratch.
template <class Int>
using PackKernel = std::int64_t (*)(const PackVisit<Int>&);
// For this processor.
template <class Int>
PackKernel<Int> pack_kernel();
template <>
PackKernel<std::int16_t> pack_kernel();
template <>
PackKernel<std::int32_t> pack_kernel();

}  // namespace sepset::pairwise

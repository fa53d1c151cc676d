#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/engines/trws/pack_kernel.hpp"

namespace sepset::pairwise {

// The lower envelope of the parabolas in(a) + slope (a - b)^2 that dip below `cap`, for one lane,
// in time linear in the labels (Felzenszwalb and Huttenlocher). At the first b where a parabola is
// the lowest, it sets apex(b) = a and height(b) = in(a). The entries of all three lie kLanes apart.
// `hull` has room for a number per label.
template <class Int>
void mark_envelope(const Int* in, State labels, std::int64_t slope, Int cap, Int* hull, Int* apex,
                   Int* height) {
  // With the square multiplied out, the parabolas that matter are a lower convex hull of these.
  struct Point {
    std::int64_t x;
    std::int64_t y;
  };
  const auto lift = [&](std::int64_t a) { return Point{a, in[a * kLanes] + slope * a * a}; };
  State count = 0;
  Point second{};  // from the top
  Point top{};
  for (State a = 0; a < labels; ++a) {
    if (in[a * kLanes] >= cap) continue;
    const Point next = lift(a);
    while (count >= 2 && __int128_t{top.y - second.y} * (next.x - top.x) >=
                             __int128_t{next.y - top.y} * (top.x - second.x)) {
      top = second;
      second = lift(hull[std::max(--count - 2, 0)]);
    }
    hull[count++] = static_cast<Int>(a);
    second = top;
    top = next;
  }
  for (State i = 0; i < count; ++i) {
    const Point next = lift(hull[i]);
    std::int64_t first = 0;
    if (i > 0) {
      // The quotient, rounded up. Doubles hold these whole numbers exactly, and divide faster.
      const std::int64_t run = 2 * slope * (next.x - top.x);
      const double crossing =
          static_cast<double>(next.y - top.y + run - 1) / static_cast<double>(run);
      first = std::max<std::int64_t>(static_cast<std::int64_t>(crossing), 0);
      if (first >= labels) break;
    }
    apex[first * kLanes] = hull[i];
    height[first * kLanes] = in[next.x * kLanes];
    top = next;
  }
}

}  // namespace sepset::pairwise

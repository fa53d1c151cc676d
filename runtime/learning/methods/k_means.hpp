#pragma once

#include <span>
#include <vector>

#include "runtime/graph/ids.hpp"
#include "runtime/support/random.hpp"

namespace sepset::learning {

struct Points {
  std::size_t count = 0;
  std::size_t width = 0;
  std::vector<float> numbers;

  std::span<const float> operator[](std::size_t i) const {
    return {numbers.data() + i * width, width};
  }
};

// Centres for a few thousand of the points. With `careful`, by greedy k-means++ (Arthur and
// Vassilvitskii 2007) and Lloyd's iterations; else they are points taken at random.
Points find_centres(const Points& points, State count, bool careful, Random random);
// The first of the nearest.
State nearest_centre(const Points& centres, std::span<const float> point);

}  // namespace sepset::learning

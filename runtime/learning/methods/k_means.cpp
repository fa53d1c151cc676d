#include "runtime/learning/methods/k_means.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sepset::learning {
namespace {

double squared_distance(std::span<const float> a, std::span<const float> b) {
  float sum = 0;
  for (std::size_t d = 0; d < a.size(); ++d) sum += (a[d] - b[d]) * (a[d] - b[d]);
  return sum;
}

void append(Points& points, std::span<const float> point) {
  points.numbers.insert(points.numbers.end(), point.begin(), point.end());
  ++points.count;
}

// Returns whether any centre moved.
bool move_to_means(Points& centres, const Points& points) {
  std::vector<float> means(centres.numbers.size());
  std::vector<float> counts(centres.count);
  for (std::size_t i = 0; i < points.count; ++i) {
    const auto k = static_cast<std::size_t>(nearest_centre(centres, points[i]));
    ++counts[k];
    for (std::size_t d = 0; d < points.width; ++d) means[k * points.width + d] += points[i][d];
  }
  for (std::size_t at = 0; at < means.size(); ++at) {
    const float count = counts[at / points.width];
    means[at] = count > 0 ? means[at] / count : centres.numbers[at];
  }
  return std::exchange(centres.numbers, means) != means;
}

}  // namespace

State nearest_centre(const Points& centres, std::span<const float> point) {
  State nearest = 0;
  double least = kInfinity;
  for (std::size_t k = 0; k < centres.count; ++k) {
    const double distance = squared_distance(centres[k], point);
    if (distance < least) nearest = static_cast<State>(k);
    least = std::min(least, distance);
  }
  return nearest;
}

Points find_centres(const Points& points, State count, bool careful, Random random) {
  constexpr std::size_t kSample = 2048;
  constexpr int kIterations = 10;
  Points sample{.width = points.width};
  for (std::size_t i = 0; i < std::min(points.count, kSample); ++i) {
    append(sample, points[points.count > kSample ? random.below(points.count) : i]);
  }

  // The next centre is the best of a few points, drawn by their distance from the centres so far.
  Points centres{.width = points.width};
  std::vector<double> gaps(sample.count, kInfinity);
  std::vector<double> chances(sample.count);
  const auto gaps_with = [&](std::size_t centre) {
    std::vector<double> closer = gaps;
    for (std::size_t i = 0; i < closer.size(); ++i) {
      closer[i] = std::min(closer[i], squared_distance(sample[i], sample[centre]));
    }
    return closer;
  };
  for (State k = 0; k < count; ++k) {
    double total = 0;
    for (std::size_t i = 0; i < gaps.size(); ++i) {
      chances[i] = total += careful && k > 0 ? gaps[i] : gaps[i] > 0 ? 1 : 0;
    }
    std::size_t best = 0;
    double least = kInfinity;
    for (int trial = 0; trial < (careful && k > 0 ? 4 : 1); ++trial) {
      const std::size_t drawn =
          std::upper_bound(chances.begin(), chances.end() - 1, total * random.uniform()) -
          chances.begin();
      const std::vector<double> closer = gaps_with(drawn);
      const double spread = std::accumulate(closer.begin(), closer.end(), 0.0);
      if (spread < least) best = drawn;
      least = std::min(least, spread);
    }
    gaps = gaps_with(best);
    append(centres, sample[best]);
  }
  for (int i = 0; careful && i < kIterations && move_to_means(centres, sample);) ++i;
  return centres;
}

}  // namespace sepset::learning

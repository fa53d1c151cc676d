#include "runtime/gauss_transform/permutohedral.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/distinct.hpp"

namespace sepset::gauss {
namespace {

// With n = dimensions + 1, the lattice is the whole vectors of n coordinates that sum to 0 and are
// all alike modulo n. A simplex has a corner for each remainder: from corner r to r + 1 all
// coordinates gain 1, and that of rank n - 1 - r then loses n.
class Simplex {
 public:
  Simplex(std::size_t dimensions, double blur)
      : n_(static_cast<int>(dimensions) + 1),
        scale_(n_ / std::sqrt(12 * blur)),
        point_(n_),
        first_(n_),
        ranks_(n_),
        by_rank_(n_),
        shares_(n_ + 1) {
    for (int j = 1; j < n_; ++j) norms_.push_back(1 / std::sqrt(j * (j + 1.0)));
    for (int i = 0; i < n_; ++i) salt_ += salts_.emplace_back(mix_bits(i + 1));
  }

  void enclose(const Points& points, std::size_t p) {
    // Coordinate j - 1 lies along (1, ..., 1, -j, 0, ...), with j ones.
    double later = 0;
    for (int j = n_ - 1; j > 0; --j) {
      const double along = points.along(j - 1)[p] * norms_[j - 1] * scale_;
      point_[j] = later - j * along;
      later += along;
    }
    point_[0] = later;
    std::int64_t excess = 0;
    for (int i = 0; i < n_; ++i) {
      const std::int64_t steps = std::llrint(point_[i] / n_);
      first_[i] = steps * n_;
      point_[i] -= static_cast<double>(first_[i]);
      excess += steps;
    }
    std::ranges::fill(shares_, 0.0);
    for (int i = 0; i < n_; ++i) {
      int rank = static_cast<int>(excess);
      for (int j = 0; j < i; ++j) rank += point_[j] >= point_[i] ? 1 : 0;
      for (int j = i + 1; j < n_; ++j) rank += point_[j] > point_[i] ? 1 : 0;
      const int shift = rank < 0 ? n_ : rank >= n_ ? -n_ : 0;
      first_[i] += shift;
      by_rank_[ranks_[i] = rank + shift] = i;
      const double share = (point_[i] - shift) / n_;
      shares_[n_ - 1 - ranks_[i]] += share;
      shares_[n_ - ranks_[i]] -= share;
    }
    shares_[0] += 1 + shares_[n_];
  }

  // Calls visit(r, key, share) for each corner. A key is a sum of the coordinates with random
  // weights, which no two corners share but by a chance of 2^-64.
  template <class Visit>
  void for_each_corner(Visit visit) const {
    std::uint64_t key = 0;
    for (int i = 0; i < n_; ++i) key += salts_[i] * static_cast<std::uint64_t>(first_[i]);
    for (int r = 0; r < n_; ++r) {
      visit(r, key, shares_[r]);
      key += salt_ - salts_[by_rank_[n_ - 1 - r]] * static_cast<std::uint64_t>(n_);
    }
  }

  void append_corner(int r, Buffer<float>& coordinates) const {
    const auto at = [&](int i) {
      return static_cast<double>(first_[i] + r - (ranks_[i] >= n_ - r ? n_ : 0));
    };
    double earlier = at(0);
    for (int j = 1; j < n_; earlier += at(j++))
      coordinates.push_back(static_cast<float>((earlier - j * at(j)) * norms_[j - 1] / scale_));
  }

  // Squared, between the corners r and r + k.
  [[nodiscard]] double distance(int k) const { return k * (n_ - k) * n_ / (scale_ * scale_); }

 private:
  int n_;
  double scale_;
  std::vector<double> norms_;
  std::vector<std::uint64_t> salts_;
  std::uint64_t salt_ = 0;
  std::vector<double> point_;
  std::vector<std::int64_t> first_;  // the corner of remainder 0
  std::vector<int> ranks_;           // of the point's excess over that, the largest first
  std::vector<int> by_rank_;
  std::vector<double> shares_;
};

}  // namespace

Embedding::Embedding(const Points& points, double blur, const Context& context) : corners(0, 0) {
  const std::size_t dimensions = points.dimensions;
  const std::size_t n = dimensions + 1;
  context.require_memory(24.0 * static_cast<double>(points.count * n), "a dense field's lattice");
  corner_of.resize(points.count * n);
  shares.resize(points.count * n);
  Simplex simplex(dimensions, blur);
  DistinctLists<std::uint64_t> distinct;
  Buffer<float> coordinates;
  for (std::size_t p = 0; p < points.count; ++p) {
    if (p % (1U << 16) == 0) context.throw_if_stopped();
    simplex.enclose(points, p);
    simplex.for_each_corner([&](int r, std::uint64_t key, double share) {
      const std::size_t known = distinct.size();
      corner_of[p * n + r] = distinct.add({&key, 1});
      shares[p * n + r] = static_cast<float>(share);
      if (distinct.size() > known) simplex.append_corner(r, coordinates);
    });
  }

  const double variance = 1 - 2 * blur;
  corners = Points(distinct.size(), dimensions);
  for (std::size_t i = 0; i < coordinates.size(); ++i)
    corners.along(i % dimensions)[i / dimensions] =
        coordinates[i] / std::sqrt(static_cast<float>(variance));
  std::vector<float> within(n);
  for (std::size_t k = 0; k < n; ++k)
    within[k] =
        static_cast<float>(std::exp(-simplex.distance(static_cast<int>(k)) / (2 * variance)));
  own.assign(points.count, 0.0F);
  for (std::size_t p = 0; p < points.count; ++p) {
    const float* const share = &shares[p * n];
    float sum = 0;
    for (std::size_t r = 0; r < n; ++r) {
      sum += share[r] * share[r];
      for (std::size_t s = 0; s < r; ++s) sum += 2 * share[r] * share[s] * within[r - s];
    }
    own[p] = sum;
  }
}

}  // namespace sepset::gauss

#include "runtime/gauss_transform/transform.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "runtime/gauss_transform/permutohedral.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/random.hpp"

namespace sepset::gauss {
namespace {

// Squared distances, beyond which a kernel counts as 0.
constexpr float kExactReach = 25;
constexpr float kLatticeReach = 14;
// Entries of the matrices that any transform may have, and more for each site.
constexpr double kFewEntries = 1 << 23;
constexpr double kEntriesPerSite = 60;
constexpr std::size_t kSamples = 64;
constexpr std::size_t kRowsPerBlock = 1024;

Points points_of(std::span<const Buffer<double>> features, std::size_t sites) {
  constexpr double kWidest = 2e5;  // single precision would blur the kernel
  Points points(sites, std::max<std::size_t>(features.size(), 1));
  std::fill_n(points.along(0), sites, 0.0F);
  for (std::size_t d = 0; d < features.size(); ++d) {
    const auto [low, high] = std::ranges::minmax(features[d]);
    if (high - low > kWidest) {
      throw NoAnswer(NoAnswer::Reason::unsupported,
                     "a Gaussian kernel on pairs(...) is too narrow to filter: one of its features "
                     "spans over 200,000 standard deviations");
    }
    for (std::size_t p = 0; p < sites; ++p)
      points.along(d)[p] = static_cast<float>(features[d][p] - (low + high) / 2);
  }
  return points;
}

// Calls visit(p, kernels) for points from all over, with the kernels of those in reach.
template <class Visit>
void for_each_sample(const Points& points, float reach, Visit visit) {
  Buffer<Index> found(points.count + Points::kPadding);
  Buffer<float> weights(found.size());
  for (std::size_t k = 0; k < kSamples; ++k) {
    const double place = (static_cast<double>(k) + Random(0).uniform_at(k)) / kSamples;
    const auto p = static_cast<std::size_t>(place * static_cast<double>(points.count));
    const std::size_t count =
        kernels().find_near(points, p, 0, points.count, reach, found.data(), weights.data());
    visit(p, std::span(weights).first(count));
  }
}

double estimate_pairs(const Points& points, float reach) {
  std::size_t count = 0;
  for_each_sample(points, reach, [&](std::size_t, std::span<float> near) { count += near.size(); });
  return static_cast<double>(count) / kSamples * static_cast<double>(points.count);
}

Matrix priced_pairs(const Points& points, float reach, double pairs, const Context& context) {
  context.require_memory(pairs * (sizeof(Index) + sizeof(float)), "a dense field's near pairs");
  return near_pairs(points, reach, context);
}

// for_each_entry(row, add) calls add(column, weight).
template <class Entries>
Matrix matrix_of(std::size_t rows, const Context& context, Entries for_each_entry) {
  Matrix matrix((rows + kRowsPerBlock - 1) / kRowsPerBlock);
  parallel_for(context, rows, kRowsPerBlock, [&](std::size_t begin, std::size_t end) {
    Rows& block = matrix[begin / kRowsPerBlock];
    for (std::size_t row = begin; row < end; ++row) {
      for_each_entry(row, [&](Index column, float weight) {
        block.columns.push_back(column);
        block.weights.push_back(weight);
      });
      block.end_row(static_cast<Index>(row));
    }
  });
  return matrix;
}

// Whether the numbers are the same for all sites that agree on one axis.
bool follows_axis(const float* values, std::size_t sites, std::size_t length, std::size_t run) {
  for (std::size_t p = 0; p < sites; ++p) {
    if (values[p] != values[p / run % length * run]) return false;
  }
  return true;
}

}  // namespace

Transform::Transform(std::span<const Buffer<double>> features, std::span<const std::size_t> shape,
                     const Context& context)
    : context_(&context),
      sites_(std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies())) {
  const Points points = points_of(features, sites_);
  if (plan_by_axes(points, shape)) return;
  const double pairs = estimate_pairs(points, kExactReach);
  const bool few = pairs <= std::max(kFewEntries, kEntriesPerSite * static_cast<double>(sites_));
  if (few || !plan_by_lattice(points, pairs))
    stages_.push_back({priced_pairs(points, kExactReach, pairs, context), sites_});
}

bool Transform::plan_by_axes(const Points& points, std::span<const std::size_t> shape) {
  constexpr double kMostTaps = 160;
  std::vector<bool> placed(points.dimensions);
  std::vector<Points> lines;
  double taps = 0;
  for (std::size_t axis = 0, run = sites_; axis < shape.size(); ++axis) {
    const std::size_t length = shape[axis];
    run /= length;
    Points& line = lines.emplace_back(length, points.dimensions);
    for (std::size_t d = 0; d < points.dimensions; ++d) {
      const bool own = !placed[d] && follows_axis(points.along(d), sites_, length, run);
      for (std::size_t i = 0; i < length; ++i)
        line.along(d)[i] = own ? points.along(d)[i * run] : 0;
      placed[d] = placed[d] || own;
    }
    taps += estimate_pairs(line, kExactReach) / static_cast<double>(length);
  }
  if (std::ranges::count(placed, false) > 0 ||
      taps > std::max(kMostTaps, kFewEntries / static_cast<double>(sites_)))
    return false;
  std::size_t repeats = 1;
  for (const Points& line : lines) {
    stages_.push_back({near_pairs(line, kExactReach, *context_), line.count, repeats,
                       sites_ / repeats / line.count});
    repeats *= line.count;
  }
  return true;
}

// The lattice's own blur would lose what passes through corners that no site has. So the kernel
// between the corners is a list of their near pairs.
bool Transform::plan_by_lattice(const Points& points, double near_pairs_of_sites) {
  constexpr double kCoarsest = 1.0 / 8;
  constexpr double kFinest = 1.0 / 128;
  const Context& context = *context_;
  const std::size_t n = points.dimensions + 1;
  Embedding lattice(points, kCoarsest, context);
  double pairs = estimate_pairs(lattice.corners, kLatticeReach);
  if (pairs + 2.0 * static_cast<double>(n * sites_) > near_pairs_of_sites) return false;
  // The error is in proportion to the blur. The pairs grow at most as its -dimensions power.
  const double room = kEntriesPerSite * static_cast<double>(sites_) / pairs;
  const double finer = std::pow(room, 1.0 / static_cast<double>(points.dimensions));
  if (constexpr double kWorthwhile = 1.5; finer > kWorthwhile) {
    lattice = Embedding(points, std::max(kCoarsest / finer, kFinest), context);
    pairs = estimate_pairs(lattice.corners, kLatticeReach);
  }

  const std::size_t corners = lattice.corners.count;
  const Lists entries = Lists::by_key(lattice.corner_of, static_cast<Index>(corners));
  const auto splat = [&](std::size_t corner, auto add) {
    for (const Index e : entries[corner]) add(e / static_cast<Index>(n), lattice.shares[e]);
  };
  const auto slice = [&](std::size_t p, auto add) {
    for (std::size_t e = p * n; e < (p + 1) * n; ++e) add(lattice.corner_of[e], lattice.shares[e]);
  };
  stages_.push_back({matrix_of(corners, context, splat), corners});
  stages_.push_back({priced_pairs(lattice.corners, kLatticeReach, pairs, context), corners});
  stages_.push_back({matrix_of(sites_, context, slice), sites_});
  own_ = std::move(lattice.own);
  calibrate(points);
  return true;
}

// Sets the gain so that some sites' sums of kernels are right in total.
void Transform::calibrate(const Points& points) {
  const Buffer<float> ones(sites_ * kWidthStep, 1.0F);
  Buffer<float> sums(ones.size());
  apply(ones.data(), kWidthStep, sums.data());
  double found = 0;
  for_each_sample(points, kExactReach, [&](std::size_t p, std::span<float> near) {
    const double exact = std::accumulate(near.begin(), near.end(), 0.0);
    found += (sums[p * kWidthStep] + own_[p]) / exact;
  });
  gain_ = static_cast<float>(kSamples / found);
}

void Transform::apply(const float* in, std::size_t width, float* out) {
  const auto multiply = kernels().multiply;
  const float* from = in;
  for (std::size_t s = 0; s < stages_.size(); ++s) {
    const Stage& stage = stages_[s];
    const std::size_t block = stage.rows * stage.run * width;
    Buffer<float>& spare = between_[s % 2];
    if (s + 1 < stages_.size()) spare.resize(std::max(spare.size(), stage.repeats * block));
    float* const to = s + 1 < stages_.size() ? spare.data() : out;
    const std::size_t parts = stage.matrix.size();
    parallel_for(*context_, stage.repeats * parts, 1, [&](std::size_t job, std::size_t) {
      const std::size_t offset = job / parts * block;
      multiply(stage.matrix[job % parts], from + offset, stage.run * width, to + offset);
    });
    from = to;
  }
  parallel_for(*context_, sites_, 8 * kRowsPerBlock, [&](std::size_t begin, std::size_t end) {
    for (std::size_t p = begin; p < end; ++p) {
      const float own = own_.empty() ? 1 : own_[p];
      for (std::size_t i = p * width; i < (p + 1) * width; ++i)
        out[i] = gain_ * (out[i] - own * in[i]);
    }
  });
}

}  // namespace sepset::gauss

#include "runtime/posterior/convergence.hpp"

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>
#include <numeric>

namespace sepset::continuous {
namespace {

// The halves of the chains, each less its mean.
struct Halves {
  Halves(std::span<const double> draws, std::size_t chains)
      : count(2 * chains), length(draws.size() / chains / 2), centred(count * length) {
    const std::size_t whole = draws.size() / chains;
    std::vector<double> means;
    for (std::size_t h = 0; h < count; ++h) {
      const std::span half = draws.subspan(h / 2 * whole + h % 2 * (whole - length), length);
      const double mean = means.emplace_back(std::reduce(half.begin(), half.end()) / size());
      std::ranges::transform(half, &centred[h * length], [mean](double x) { return x - mean; });
    }
    const double mean = std::reduce(means.begin(), means.end()) / static_cast<double>(count);
    double between = 0;
    for (const double own : means) between += (own - mean) * (own - mean);
    const double spread = covariance(0);
    within = spread * size() / (size() - 1);
    total = spread + between / static_cast<double>(count - 1);
  }

  [[nodiscard]] double size() const { return static_cast<double>(length); }
  [[nodiscard]] double covariance(std::size_t lag) const {
    double sum = 0;
    for (std::size_t h = 0; h < count; ++h) {
      const double* const x = &centred[h * length];
      sum += std::transform_reduce(x, x + length - lag, x + lag, 0.0);
    }
    return sum / static_cast<double>(centred.size());
  }
  [[nodiscard]] double r_hat() const {
    return total == 0 ? 1 : std::min(std::sqrt(total / within), kWorstRHat);
  }

  std::size_t count;
  std::size_t length;
  std::vector<double> centred;
  double within = 0;
  double total = 0;  // an estimate of the variance that errs upward
};

double effective_size_of(const Halves& halves, std::span<const double> draws, std::size_t chains) {
  constexpr std::size_t kLongestLag = 64;
  constexpr std::size_t kBatch = 8;
  const auto count = static_cast<double>(halves.centred.size());
  if (halves.total == 0) return count;
  const auto correlation = [&](std::size_t lag) {
    return lag == 0 ? 1 : 1 - (halves.within - halves.covariance(lag)) / halves.total;
  };
  double time = -1;
  double pair = 2;
  for (std::size_t lag = 0; lag + 2 < halves.length; lag += 2) {
    pair = std::min(pair, correlation(lag) + correlation(lag + 1));
    if (pair <= 0) break;
    time += 2 * pair;
    if (lag < kLongestLag || halves.length < kBatch * kLongestLag) continue;
    // Means of batches have the same mean, and fewer lags to go.
    const std::size_t whole = draws.size() / chains;
    std::vector<double> means;
    for (std::size_t c = 0; c < chains; ++c) {
      for (std::size_t at = 0; at + kBatch <= whole; at += kBatch) {
        const std::span batch = draws.subspan(c * whole + at, kBatch);
        means.push_back(std::reduce(batch.begin(), batch.end()) / kBatch);
      }
    }
    const Halves coarse(means, chains);
    return effective_size_of(coarse, means, chains) * halves.total / coarse.total;
  }
  return count / std::max(time, 1 / std::log10(std::max(count, 10.0)));
}

}  // namespace

double effective_size(std::span<const double> draws, std::size_t chains) {
  return effective_size_of(Halves(draws, chains), draws, chains);
}

RankJudge::RankJudge(std::size_t draws, std::size_t chains)
    : chains_(chains), normal_scores_(draws), scores_(draws), folded_(draws) {
  using Plain = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  for (std::size_t r = 0; 2 * r < draws; ++r) {
    const double p = (static_cast<double>(r) + 0.625) / (static_cast<double>(draws) + 0.25);
    normal_scores_[draws - 1 - r] = std::numbers::sqrt2 * boost::math::erfc_inv(2 * p, Plain());
    normal_scores_[r] = -normal_scores_[draws - 1 - r];
  }
}

// Ties share the score of their middle rank.
template <class Key>
void RankJudge::score(std::span<const std::uint32_t> order, Key key) {
  for (std::size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    while (end < order.size() && key(order[end]) == key(order[begin])) ++end;
    for (std::size_t r = begin; r < end; ++r) scores_[order[r]] = normal_scores_[(begin + end) / 2];
  }
}

Convergence RankJudge::judge(std::span<const double> draws, std::span<const std::uint32_t> order) {
  score(order, [&](std::uint32_t i) { return draws[i]; });
  const Halves bulk(scores_, chains_);
  Convergence found{bulk.r_hat(), effective_size_of(bulk, scores_, chains_)};

  const auto middle = order.begin() + std::ssize(order) / 2;
  const auto distance = [&](std::uint32_t i) { return std::abs(draws[i] - draws[*middle]); };
  std::merge(std::reverse_iterator(middle), order.rend(), middle, order.end(), folded_.begin(),
             [&](std::uint32_t a, std::uint32_t b) { return distance(a) < distance(b); });
  score(folded_, distance);
  found.r_hat = std::max(found.r_hat, Halves(scores_, chains_).r_hat());
  return found;
}

}  // namespace sepset::continuous

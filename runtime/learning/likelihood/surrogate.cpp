#include "runtime/learning/likelihood/surrogate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace sepset::learning {

Surrogate::Surrogate(const Problem& problem, const PlanSettings& settings, Plan& plan,
                     const Context& context)
    : cases_(plan.cases) {
  if (settings.samples_hidden) hidden_.emplace(problem, false, plan, context);
  if (settings.normalizer == PlanSettings::Normalizer::sampled) {
    normalizer_.emplace(problem, true, plan, context);
  }
}

double Surrogate::work() const {
  constexpr double kPerFactor = 10;
  constexpr double kPerDraw = 200;
  return kPerDraw + kPerFactor * static_cast<double>((hidden_ ? hidden_->factors() : 0) +
                                                     (normalizer_ ? normalizer_->factors() : 0));
}

bool Surrogate::centre_on(std::span<const double> values, std::size_t draws,
                          const Summation& gradient, const Summation& reach,
                          const Context& context) {
  if (hidden_ && !hidden_->run(values, draws, 0, [] {}, context.keyed(0))) return false;
  if (!normalizer_) return true;
  constexpr std::size_t kMostSamples = 2048;
  constexpr std::size_t kMostNumbers = 1U << 22;
  const std::size_t size = values.size();
  centre_.assign(values.begin(), values.end());
  samples_ =
      std::min({draws, kMostSamples, std::max<std::size_t>(16, kMostNumbers / size / 2 * 2)});
  gradients_.clear();
  const auto gradient_now = [&] {
    Buffer<double> sums(gradient.size(), 0.0);
    normalizer_->add(values, 1, gradient, sums, context);
    gradient.finish(values, sums);
    return sums;
  };
  const auto keep = [&] { std::ranges::copy(gradient_now(), std::back_inserter(gradients_)); };
  if (!normalizer_->run(values, draws, samples_, keep, context.keyed(1))) return false;

  reach_.assign(size, 0.0);
  normalizer_->add(values, 1, reach, reach_, context);
  const auto samples = static_cast<double>(samples_);
  variances_.assign(size, 0.0);
  offsets_ = gradient_now();
  double between = 0;  // the share of each variance that lies between the chains
  double varying = 0;
  for (std::size_t i = 0; i < size; ++i) {
    std::array<double, 2> means{};
    for (std::size_t t = 0; t < samples_; ++t) {
      means[2 * t / samples_] += 2 * gradients_[t * size + i] / samples;
    }
    for (std::size_t t = 0; t < samples_; ++t) {
      variances_[i] += std::pow(gradients_[t * size + i] -= (means[0] + means[1]) / 2, 2) / samples;
    }
    offsets_[i] -= (means[0] + means[1]) / 2;
    if (variances_[i] <= 1e-20 * reach_[i]) continue;
    between += std::pow((means[0] - means[1]) / 2, 2) / variances_[i];
    ++varying;
  }
  constexpr double kApart = 0.05;
  agree_ = between <= kApart * varying;
  return true;
}

bool Surrogate::is_extreme(std::size_t index, double slope) const {
  double least = kInfinity;
  double most = -kInfinity;
  for (std::size_t at = index; at < gradients_.size(); at += centre_.size()) {
    least = std::min(least, gradients_[at]);
    most = std::max(most, gradients_[at]);
  }
  const double data = slope / cases_ + offsets_[index];
  return std::min(std::abs(data - least), std::abs(data - most)) < 1e-9 * std::sqrt(reach_[index]);
}

std::vector<double> Surrogate::times_covariance(std::span<const double> step) const {
  const std::size_t size = step.size();
  std::vector<double> product(size);
  for (std::size_t t = 0; t < samples_; ++t) {
    const double* const row = &gradients_[t * size];
    const double along =
        std::transform_reduce(step.begin(), step.end(), row, 0.0) / static_cast<double>(samples_);
    for (std::size_t i = 0; i < size; ++i) product[i] += along * row[i];
  }
  return product;
}

double Surrogate::distance(std::span<const double> values, const Context& context) {
  if (!normalizer_) return 0;
  std::vector<double> step(values.size());
  std::ranges::transform(values, centre_, step.begin(), std::minus());
  const double sampled =
      std::transform_reduce(step.begin(), step.end(), times_covariance(step).begin(), 0.0);
  return std::sqrt(std::max(sampled, normalizer_->change(centre_, values, context)) /
                   static_cast<double>(normalizer_->variables()));
}

double Surrogate::add(std::span<const double> values, Want want, const Summation& summation,
                      Buffer<double>& sums, const Context& context) {
  double total = hidden_ ? hidden_->add(values, 1, summation, sums, context) : 0;
  if (!normalizer_) return total;
  const bool signs = want == Want::gradient || want == Want::statistics;
  total += normalizer_->add(values, signs ? -cases_ : cases_, summation, sums, context);

  const std::size_t size = values.size();
  std::vector<double> step(size);
  std::ranges::transform(values, centre_, step.begin(), std::minus());
  std::vector<double> push = times_covariance(step);
  // Few samples leave C singular.
  const double share = damping > 0 ? static_cast<double>(size) / static_cast<double>(samples_) : 0;
  for (std::size_t i = 0; i < size; ++i) {
    const double ridge = damping * reach_[i] + std::min(share, 1.0) * variances_[i];
    push[i] += ridge * step[i];
    if (want == Want::curvature) sums[i] += cases_ * ridge;
    total -= cases_ * step[i] * push[i] / 2;
    if (want == Want::gradient) sums[i] += cases_ * push[i];
  }
  return total;
}

}  // namespace sepset::learning

#include "runtime/learning/likelihood/surrogate.hpp"

#include <algorithm>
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
                          const Summation& gradient, const Summation& curvature,
                          const Context& context) {
  if (hidden_ && !hidden_->run(values, draws, 0, [] {}, context.keyed(0))) return false;
  if (!normalizer_) return true;
  constexpr std::size_t kMostSamples = 2048;
  constexpr std::size_t kMostNumbers = 1U << 22;
  const std::size_t size = values.size();
  centre_.assign(values.begin(), values.end());
  samples_ = std::min({draws, kMostSamples, std::max<std::size_t>(16, kMostNumbers / size)});
  gradients_.clear();
  Buffer<double> sums;
  const auto keep = [&] {
    sums.assign(gradient.size(), 0.0);
    normalizer_->add(values, 1, gradient, sums, context);
    gradient.finish(values, sums);
    gradients_.insert(gradients_.end(), sums.begin(), sums.end());
  };
  if (!normalizer_->run(values, draws, samples_, keep, context.keyed(1))) return false;

  slopes_.assign(size, 0.0);
  normalizer_->add(values, 1, curvature, slopes_, context);
  const auto samples = static_cast<double>(samples_);
  const double share = std::min(1.0, static_cast<double>(size) / samples);
  ridge_.resize(size);
  for (std::size_t i = 0; i < size; ++i) {
    double mean = 0;
    for (std::size_t t = 0; t < samples_; ++t) mean += gradients_[t * size + i] / samples;
    for (std::size_t t = 0; t < samples_; ++t) gradients_[t * size + i] -= mean;
    ridge_[i] = share * slopes_[i];
    slopes_[i] /= static_cast<double>(normalizer_->factors());
  }
  return true;
}

double Surrogate::add(std::span<const double> values, Want want, const Summation& summation,
                      Buffer<double>& sums, const Context& context) {
  double total = hidden_ ? hidden_->add(values, 1, summation, sums, context) : 0;
  if (!normalizer_) return total;
  const bool signs = want == Want::gradient || want == Want::statistics;
  total += normalizer_->add(values, signs ? -cases_ : cases_, summation, sums, context);

  const std::size_t size = values.size();
  std::vector<double> step(size);
  std::vector<double> push(size);  // C step
  for (std::size_t i = 0; i < size; ++i) {
    step[i] = values[i] - centre_[i];
    push[i] = ridge_[i] * step[i];
  }
  for (std::size_t t = 0; t < samples_; ++t) {
    const double* const row = &gradients_[t * size];
    const double along =
        std::inner_product(step.begin(), step.end(), row, 0.0) / static_cast<double>(samples_);
    for (std::size_t i = 0; i < size; ++i) push[i] += along * row[i];
  }
  for (std::size_t i = 0; i < size; ++i) {
    total -= cases_ * step[i] * push[i] / 2;
    if (want == Want::gradient) sums[i] += cases_ * push[i];
  }
  return total;
}

}  // namespace sepset::learning

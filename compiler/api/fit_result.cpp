#include <algorithm>
#include <cmath>

#include "compiler/api/fitting.hpp"

namespace sepset {

std::optional<double> Fit::aic() const {
  if (!estimate.log_likelihood) return std::nullopt;
  return 2 * (static_cast<double>(estimate.free_parameters) - *estimate.log_likelihood);
}

std::optional<double> Fit::bic() const {
  if (!estimate.log_likelihood) return std::nullopt;
  return static_cast<double>(estimate.free_parameters) * std::log(sample_size) -
         2 * *estimate.log_likelihood;
}

std::span<const double> Fit::values(const Parameter& parameter) const {
  return std::span(estimate.values).subspan(parameter.block.first, parameter.block.size());
}

std::span<const double> Fit::standard_errors(const Parameter& parameter) const {
  if (estimate.standard_errors.empty()) return {};
  return std::span(estimate.standard_errors).subspan(parameter.block.first, parameter.block.size());
}

const Parameter& Fit::parameter_at(std::size_t index) const {
  return *std::ranges::partition_point(
      parameters, [&](const Parameter& parameter) { return parameter.block.end() <= index; });
}

std::string Fit::name_at(std::size_t index) const {
  using enum learning::ParameterBlock::Space;
  const Parameter& parameter = parameter_at(index);
  const learning::ParameterBlock& block = parameter.block;
  const std::size_t inner = block.space == covariance ? 2 : block.space == simplex ? 1 : 0;
  std::string indices;
  std::size_t rest = (index - block.first) / block.width();
  for (std::size_t a = parameter.axes.size() - inner; a-- > 0; rest /= parameter.axes[a].size) {
    const Axis& axis = parameter.axes[a];
    indices.insert(
        0, (a == 0 ? "[" : ",") + axis.indices().text(static_cast<State>(rest % axis.size)));
  }
  return parameter.name + indices + (indices.empty() ? "" : "]");
}

}  // namespace sepset

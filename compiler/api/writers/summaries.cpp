// Summaries and covariances, for people.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset {
namespace {

constexpr double kGoodRHat = 1.01;

int leading_place(double x) { return static_cast<int>(std::floor(std::log10(std::abs(x)))); }

// Down to the decimal place of the first digit of `step`.
std::string rounded_text(double x, double step) {
  if (step <= 0 || !std::isfinite(step)) return mean_text(x);
  const int last = leading_place(step);
  const int first = x == 0 ? last : std::max(leading_place(x), last);
  if (first >= 15 || first < -5) return fmt::format("{:.{}e}", x, std::min(first - last, 15));
  const std::string text = fmt::format("{:.{}f}", x, std::clamp(-last, 0, 15));
  return text.starts_with('-') && text.find_first_of("123456789") == std::string::npos
             ? text.substr(1)
             : text;
}

// From draws, as many digits as the error leaves; else five, or more if the spread needs them.
std::string statistic_text(const Answer& answer, const TargetResult& result, std::size_t element,
                           std::size_t k) {
  const std::span<const double> numbers = result.summary(element);
  const double x = numbers[k];
  const double sd = numbers[1];
  if (!answer.continuous || sd == 0) return mean_text(x);
  if (result.errors.empty())
    return std::abs(x) > 100 * sd ? rounded_text(x, sd / 100) : mean_text(x);
  if (k >= 2 && result.domain->kind() != Domain::Kind::real) return mean_text(x);
  // A long tail makes the error larger than the bulk of the draws.
  const double width = numbers.back() - numbers[2];
  const double step = std::min({result.errors[element], sd / 10, width > 0 ? width / 40 : sd});
  // Close to the end of a domain, a small number still says something.
  const bool near_end = result.domain->low() >= 0 && x > 0;
  return rounded_text(x, near_end ? std::min(step, x / 10) : step);
}

// The element whose chains agree least.
std::string worst_element(const Model& model, const Answer& answer) {
  double worst = kGoodRHat;
  std::string name;
  for (const TargetResult& result : results_by_target(model, answer)) {
    for (std::size_t i = 0; i < result.r_hat.size(); ++i) {
      if (result.r_hat[i] <= worst) continue;
      worst = result.r_hat[i];
      name = result.name_of(model, i);
    }
  }
  return name;
}

}  // namespace

std::string summaries_text(const Model& model, const Answer& answer) {
  TextTable table("lrrrrrrrr");
  std::vector<std::string> heading{"", "mean", "sd"};
  for (const double level : kQuantiles) heading.push_back(fmt::format("{:g}%", 100 * level));
  if (!answer.errors.empty()) heading.emplace_back("error of mean");
  if (!answer.ess.empty()) heading.emplace_back("ESS");
  if (!answer.r_hat.empty()) heading.emplace_back("R-hat");
  const auto figure = [](double x, int decimals) {
    return std::isfinite(x) ? fmt::format("{:.{}f}", x, decimals) : "-";
  };
  std::string images;
  for (const TargetResult& result : results_by_target(model, answer)) {
    if (is_image(result)) {
      images += image_text(result);
      continue;
    }
    if (!heading.empty()) table.add(std::exchange(heading, {}));
    const std::size_t shown = std::min<std::size_t>(result.range.count, kElementsShown);
    for (std::size_t i = 0; i < shown; ++i) {
      std::vector<std::string> cells{result.name_of(model, i)};
      for (std::size_t k = 0; k < kSummarySize; ++k)
        cells.push_back(statistic_text(answer, result, i, k));
      if (!result.errors.empty()) {
        const double error = result.errors[i];
        cells.push_back(answer.continuous && error >= 10 ? rounded_text(error, error)
                                                         : fmt::format("{:.2g}", error));
      }
      const bool varies = result.summary(i)[1] > 0;
      if (!result.ess.empty()) cells.push_back(varies ? figure(result.ess[i], 0) : "-");
      if (!result.r_hat.empty()) cells.push_back(varies ? figure(result.r_hat[i], 3) : "-");
      table.add(std::move(cells));
    }
    if (shown < result.range.count) table.add({rest_text(result.range.count - shown, "element")});
  }
  return table.str() + images;
}

std::string mean_and_sd_text(std::span<const double> summary) {
  const double step = summary[1] / 10;
  return rounded_text(summary[0], step) + " ± " + rounded_text(summary[1], step);
}

std::string covariance_text(const Model& model, const Answer& answer) {
  constexpr std::size_t kSideShown = 10;
  const std::vector<std::string> names = element_names(model, answer);
  const std::size_t shown = std::min(names.size(), kSideShown);
  TextTable table("l" + std::string(shown, 'r'));
  std::vector<std::string> cells{""};
  for (std::size_t c = 0; c < shown; ++c) cells.push_back(names[c]);
  table.add(cells);
  for (std::size_t row = 0; row < shown; ++row) {
    cells[0] = names[row];
    for (std::size_t c = 0; c < shown; ++c)
      cells[c + 1] = mean_text(answer.numbers[row * names.size() + c]);
    table.add(cells);
  }
  if (shown < names.size()) table.add({rest_text(names.size() - shown, "row")});
  return table.str();
}

std::vector<std::string> convergence_advice(const Model& model, const Answer& answer) {
  const Summary& summary = answer.summary;
  std::vector<std::string> lines;
  if (!answer.continuous || summary.stopped) return lines;
  const bool unsettled = summary.converged == false;
  if (const std::size_t count = summary.divergences.value_or(0); count > 0) {
    lines.push_back(
        fmt::format("{} diverged, so the chains may have missed a narrow part of the "
                    "posterior",
                    counted(count, "step")));
    lines.emplace_back(
        "keep scales away from 0 by their priors, or write x ~ Normal(m, s) as x := m + s * z with "
        "z ~ Normal(0, 1)");
  }
  if (!unsettled) return lines;
  if (!summary.sampled) {
    lines.emplace_back("this is not yet an optimum: allow more 'iterations', or give a 'start'");
  } else if (summary.r_hat > kGoodRHat) {
    const std::string worst = worst_element(model, answer);
    lines.push_back(fmt::format("the chains disagree{}, so do not rely on these numbers",
                                worst.empty() ? "" : ", most of all on " + printable(worst)));
    lines.emplace_back(
        "run longer, with 'using auto(effort = 10)'; if that does not help, look for numbers that "
        "the data and priors do not pin down, or labels that can be swapped");
  } else if (answer.long_tail) {
    lines.emplace_back(
        "a tail is so long that a few draws decide the mean and the sd, which may not exist; read "
        "the quantiles of a summary, or ask for a probability");
  } else if (lines.empty()) {
    lines.emplace_back(
        "the chains are too short to be trusted: run longer, with 'using auto(effort = 10)'");
  }
  return lines;
}

}  // namespace sepset

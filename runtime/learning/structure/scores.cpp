#include "runtime/learning/structure/scores.hpp"

#include <cmath>
#include <numbers>

namespace sepset::structure {

Scores::Scores(const Sample& sample, StructureScore score, const Context& context)
    : sample_(sample),
      cost_(score == StructureScore::bic ? std::log(sample.cases()) / 2 : 0),
      sums_(sample, score, context) {
  for (Index v = 0; v < sample.width(); ++v) {
    place_.push_back(measured_.size());
    if (!sample.columns[v].discrete()) measured_.push_back(v);
  }
}

double Scores::free_parameters(Index child, const Set& parents) const {
  const Column& column = sample_.columns[child];
  const std::size_t each =
      column.discrete() ? column.states - 1 : sample_.measured_in(parents).size() + 2;
  return sample_.configurations(parents) * static_cast<double>(each);
}

double Scores::of(Index child, const Set& parents) {
  const double fit = sample_.columns[child].discrete()
                         ? sums_.of(with(parents, child)) - sums_.of(parents)
                         : log_likelihood(child, parents);
  return fit - penalty(child, parents);
}

std::vector<double> Scores::with_each(Index child, const Set& parents, const Set& candidates) {
  std::vector<double> scores;
  if (!sample_.columns[child].discrete()) {
    for (const Index v : candidates) scores.push_back(of(child, with(parents, v)));
  } else if (!candidates.empty()) {
    const double before = penalty(child, parents);
    const std::vector<double>& joint = sums_.extended(with(parents, child));
    for (const Index v : candidates)
      scores.push_back(joint[v] - before * sample_.columns[v].states);
    const std::vector<double>& margin = sums_.extended(parents);
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] -= margin[candidates[i]];
  }
  return scores;
}

std::vector<Moments> Scores::moments_by_cell(const Set& discrete, const Set& measured) {
  const Cells cells(sample_, discrete);
  std::vector<Moments> moments;
  moments.reserve(cells.size());
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    moments.emplace_back(sample_, cells[cell], measured);
  }
  work_ +=
      static_cast<double>(sample_.rows() * (100 + measured.size() * (40 + 2 * measured.size())));
  return moments;
}

double Scores::log_likelihood(Index child, const Set& parents) {
  constexpr std::size_t kFewColumns = 40;
  constexpr std::size_t kMostKept = std::size_t{1} << 24;
  constexpr double kCostOfRegression = 5000;
  const Set discrete = sample_.discrete_in(parents);
  std::vector<Index> columns = sample_.measured_in(parents);
  columns.push_back(child);

  double sum = 0;
  const auto add = [&](const Moments& cell) {
    const double squares = Regression(cell).squares;
    // With a single spare case, a tiny variance is too likely to be chance.
    const bool bounded = squares > 0 && cell.cases >= static_cast<double>(columns.size() + 2);
    const double variance = squares / cell.cases;
    sum += bounded ? -cell.cases / 2 * (std::log(2 * std::numbers::pi * variance) + 1) : kNoScore;
    work_ += kCostOfRegression;
  };
  if (!discrete.empty() && measured_.size() > kFewColumns) {
    std::ranges::for_each(moments_by_cell(discrete, columns), add);
    return sum;
  }
  if (!moments_.contains(discrete)) {
    if (numbers_kept_ > kMostKept) {
      moments_.clear();
      numbers_kept_ = 0;
    }
    const auto& cells = moments_[discrete] = moments_by_cell(discrete, measured_);
    numbers_kept_ += cells.size() * (measured_.size() + 2) * (measured_.size() + 2);
  }
  for (Index& v : columns) v = place_[v];
  for (const Moments& cell : moments_[discrete]) add(cell.select(columns));
  return sum;
}

}  // namespace sepset::structure

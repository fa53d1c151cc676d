#include "runtime/learning/structure/tests.hpp"

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <iterator>
#include <numeric>

namespace sepset::structure {
namespace {

using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;

constexpr double kAmple = 5;  // an expected count at which G^2 is near its limit

double log_choose(double n, double k) {
  int sign = 0;
  return lgamma_r(n + 1, &sign) - lgamma_r(k + 1, &sign) - lgamma_r(n - k + 1, &sign);
}

// The mean of a cell's 2 n ln(n / e) under independence, given its margins a and b out of `total`:
// n is hypergeometric. In the limit it is var(n) / e, whose sum is the textbook's freedom.
double mean_term(double a, double b, double total) {
  const double expected = a * b / total;
  if (expected >= kAmple || a != std::floor(a) || b != std::floor(b) ||
      total != std::floor(total)) {
    return (1 - a / total) * (1 - b / total);
  }
  constexpr int kTerms = 30;
  double n = std::max(1.0, a + b - total);
  double p = std::exp(log_choose(a, n) + log_choose(total - a, b - n) - log_choose(total, b));
  double mean = 0;
  for (int i = 0; i < kTerms && p > 1e-12; ++i) {
    mean += 2 * p * n * std::log(n / expected);
    p *= (a - n) * (b - n) / ((n + 1) * (total - a - b + n + 1));
    n += 1;
  }
  return mean;
}

// The two-way table of one stratum at a time.
class TwoWayTable {
 public:
  TwoWayTable(std::size_t height, std::size_t width)
      : counts_(height * width), of_row_(height), of_column_(width) {}

  // The row of a cell runs fastest.
  void add(std::size_t cell, double weight) { counts_[cell] += weight; }

  // Adds the table to the sums, and empties it.
  void finish_stratum() {
    const std::size_t height = of_row_.size();
    double total = 0;
    for (std::size_t j = 0; j < of_column_.size(); ++j) {
      for (std::size_t i = 0; i < height; ++i) {
        of_row_[i] += counts_[j * height + i];
        of_column_[j] += counts_[j * height + i];
      }
      total += of_column_[j];
    }
    if (total == 0) return;
    const auto occupied = [](const std::vector<double>& margin) {
      return static_cast<double>(std::ranges::count_if(margin, [](double n) { return n > 0; }));
    };
    const double freedom = (occupied(of_row_) - 1) * (occupied(of_column_) - 1);
    for (std::size_t at = 0; freedom > 0 && at < counts_.size(); ++at) {
      const double a = of_row_[at % height];
      const double b = of_column_[at / height];
      if (a == 0 || b == 0) continue;
      if (counts_[at] > 0) statistic_ += 2 * counts_[at] * std::log(counts_[at] * total / (a * b));
      mean_ += mean_term(a, b, total);
    }
    freedom_ += freedom;
    cases_ += total;
    for (auto* numbers : {&counts_, &of_row_, &of_column_}) std::ranges::fill(*numbers, 0);
  }

  // An empty row or column of a stratum gives no freedom. With a few cases in each cell G^2 runs
  // above even that count, so that any large table would fail: then its exact mean is the freedom.
  [[nodiscard]] TestResult result() const {
    TestResult test{.statistic = std::max(statistic_, 0.0), .cases = cases_};
    test.freedom = mean_ > freedom_ * (1 + 1e-9) ? mean_ : freedom_;
    if (test.freedom > 0) {
      test.p_value = boost::math::gamma_q(test.freedom / 2, test.statistic / 2, InDoubles());
    }
    return test;
  }

 private:
  std::vector<double> counts_;
  std::vector<double> of_row_;
  std::vector<double> of_column_;
  double statistic_ = 0;
  double freedom_ = 0;
  double mean_ = 0;
  double cases_ = 0;
};

Set united(const Set& a, const Set& b) {
  Set both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

}  // namespace

Tests::Tests(const Sample& sample) : sample_(sample) {
  Set whole;
  for (Index v = 0; v < sample.width(); ++v) {
    has_blank_.push_back(sample.blanks_in(v) > 0);
    place_.push_back(whole.size());
    if (!has_blank_[v] && !sample.columns[v].discrete()) whole.push_back(v);
  }
  if (!whole.empty() && sample.rows() > 0) moments_ = Moments(sample, Cells(sample, {})[0], whole);
}

Set Tests::with_blanks(Index x, const Set& y, const Set& given) const {
  Set all = with(united(y, given), x);
  std::erase_if(all, [&](Index v) { return !has_blank_[v]; });
  return all;
}

TestResult Tests::test(Index x, const Set& y, const Set& given) const {
  if (!sample_.columns[x].discrete()) return f_test(x, y, given);
  if (y.size() == 1 && !sample_.columns[y[0]].discrete()) return f_test(y[0], {x}, given);
  return sample_.measured_in(united(y, given)).empty() ? g_squared(x, y, given) : TestResult{};
}

TestResult Tests::g_squared(Index x, const Set& y, const Set& given) const {
  const Labels strata = label_rows(sample_, given, with_blanks(x, y, given));
  const Column& column = sample_.columns[x];
  const Labels labels = label_rows(sample_, y);
  const std::size_t height = column.states + 1;
  const std::size_t area = height * labels.count;
  TwoWayTable table(height, labels.count);
  if (area * strata.count > sample_.rows()) {
    const Cells cells(strata);
    for (std::size_t stratum = 0; stratum < cells.size(); ++stratum) {
      for (const Index row : cells[stratum]) {
        table.add(labels.of_row[row] * height + column.codes[row],
                  sample_.weights[row] * sample_.unit);
      }
      table.finish_stratum();
    }
    return table.result();
  }
  // All strata at once. Rows in turn add to different copies, so as not to wait for each other.
  constexpr std::size_t kCopies = 4;
  std::vector<double> counts((strata.count + 1) * area * kCopies);
  for (std::size_t row = 0, rows = sample_.rows(); row < rows; ++row) {
    const std::size_t cell =
        strata.of_row[row] * area + labels.of_row[row] * height + column.codes[row];
    counts[cell * kCopies + row % kCopies] += sample_.weights[row];
  }
  for (std::size_t stratum = 0; stratum < strata.count; ++stratum) {
    for (std::size_t cell = 0; cell < area; ++cell) {
      const double* copies = &counts[(stratum * area + cell) * kCopies];
      table.add(cell, std::accumulate(copies, copies + kCopies, 0.0) * sample_.unit);
    }
    table.finish_stratum();
  }
  return table.result();
}

// A line of its own in each cell of the discrete columns.
Tests::Residual Tests::regress(Index response, const Set& on, const Set& filled) const {
  Residual sum;
  const auto add = [&](const Moments& cell) {
    const Regression line(cell);
    sum = {sum.squares + line.squares, sum.rank + static_cast<double>(line.rank),
           sum.cases + cell.cases, line.slopes};
  };
  std::vector<Index> columns = sample_.measured_in(on);
  columns.push_back(response);
  if (columns.size() > on.size() && filled.empty()) {
    for (Index& v : columns) v = place_[v];
    add(moments_.select(columns));
    return sum;
  }
  const Cells cells(label_rows(sample_, sample_.discrete_in(on), filled));
  for (std::size_t cell = 0; cell < cells.size(); ++cell) add({sample_, cells[cell], columns});
  return sum;
}

TestResult Tests::f_test(Index response, const Set& tested, const Set& given) const {
  const Set filled = with_blanks(response, tested, given);
  const Set all = united(tested, given);
  const Residual before = regress(response, given, filled);
  const Residual after = regress(response, all, filled);
  const double spent = after.rank - before.rank;
  const double spare = after.cases - after.rank;
  TestResult test{.kind = TestResult::Kind::f, .cases = after.cases};
  if (spent < 1 || spare < 1 || before.squares == 0) return test;

  const double left = std::clamp(after.squares / before.squares, 1e-300, 1.0);
  test.p_value = boost::math::ibeta(spare / 2, spent / 2, left, InDoubles());
  if (tested.size() > 1 || !sample_.discrete_in(all).empty()) {
    test.statistic = (1 / left - 1) * spare / spent;
    test.freedom = spent;
    return test;
  }
  test.kind = TestResult::Kind::partial_correlation;
  test.statistic = std::copysign(std::sqrt(1 - left),
                                 after.slopes[std::ranges::find(all, tested[0]) - all.begin()]);
  test.freedom = spare;
  return test;
}

}  // namespace sepset::structure

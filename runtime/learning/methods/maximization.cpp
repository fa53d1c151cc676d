#include "runtime/learning/methods/maximization.hpp"

#include <Eigen/SparseCholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/learning/methods/matrices.hpp"

namespace sepset::learning {
namespace {

using Kind = Atom::Kind;

class Maximization {
 public:
  Maximization(const Likelihood& likelihood, std::span<const double> values, Buffer<double> sums)
      : likelihood_(likelihood),
        old_(values),
        new_(values.begin(), values.end()),
        sums_(std::move(sums)) {}

  std::vector<double> run() {
    if (!likelihood_.moments().empty()) {
      move_means();
      noise_.assign(old_.size(), 0.0);
      for_each_cell([&](const Moments& moments, std::size_t cell) { add_scatter(moments, cell); });
    }
    for (std::size_t b = 0; b < likelihood_.blocks().size(); ++b) {
      const ParameterBlock& block = likelihood_.blocks()[b];
      if (!likelihood_.closed()[b] || block.space == ParameterBlock::Space::real) continue;
      for (std::size_t i = block.first; i < block.end(); i += block.width()) update(block, i);
    }
    return std::move(new_);
  }

 private:
  double& sum(Kind kind, std::size_t i) {
    return sums_[static_cast<std::size_t>(kind) * old_.size() + i];
  }

  [[noreturn]] static void collapse(std::size_t i) {
    FitFailure failure(FitFailure::Cause::collapsed);
    failure.index = i;
    throw FitFailure(failure);
  }

  void for_each_cell(FunctionRef<void(const Moments&, std::size_t)> visit) const {
    for (const Moments& moments : likelihood_.moments()) {
      for (std::size_t cell = 0; cell < moments.cells; ++cell) {
        if (moments.at(sums_, cell, 0, 0) != 0) visit(moments, cell);
      }
    }
  }
  // Those of a branch that the cell never takes have no index.
  template <class Visit>
  void for_each_slope(const Moments& moments, std::size_t cell, Visit visit) const {
    for (const Moments::Slope& slope : moments.slopes) {
      if (moments.at(sums_, cell, slope.basis, slope.basis) == 0) continue;
      visit(slope, static_cast<std::size_t>(slope.index[cell]));
    }
  }

  void set_precision(const Moments& moments, std::size_t cell, Matrix& precision) const {
    const auto size = static_cast<Eigen::Index>(moments.residuals.size());
    precision.setIdentity(size, size);
    if (moments.spread.empty()) return;
    const double* const spread = &old_[static_cast<std::size_t>(moments.spread[cell])];
    if (moments.matrix) {
      precision = Eigen::LLT<Matrix>(matrix_at(spread, size)).solve(precision);
    } else {
      precision(0, 0) = std::pow(*spread, Atom::power_of(moments.kind));
    }
  }

  // The normal equations, scaled to a unit diagonal. A slight ridge holds what the data leave
  // loose.
  void move_means() {
    const auto size = static_cast<Eigen::Index>(old_.size());
    Eigen::VectorXd gradient = Eigen::VectorXd::Zero(size);
    Eigen::VectorXd diagonal = gradient;
    std::vector<Eigen::Triplet<double>> entries;
    Matrix precision;
    for_each_cell([&](const Moments& moments, std::size_t cell) {
      set_precision(moments, cell, precision);
      for_each_slope(moments, cell, [&](const Moments::Slope& a, std::size_t i) {
        const double* const row = precision.col(static_cast<Eigen::Index>(a.residual)).data();
        for (std::size_t e = 0; e < moments.residuals.size(); ++e) {
          gradient.data()[i] +=
              row[e] * a.multiplier * moments.at(sums_, cell, a.basis, moments.residuals[e]);
        }
        for_each_slope(moments, cell, [&](const Moments::Slope& b, std::size_t j) {
          const double entry = row[b.residual] * a.multiplier * b.multiplier *
                               moments.at(sums_, cell, a.basis, b.basis);
          if (i == j) diagonal.data()[i] += entry;
          if (i > j) entries.emplace_back(i, j, entry);
        });
      });
    });
    const Eigen::VectorXd unit = (diagonal.array() > 0).select(diagonal.array().rsqrt(), 0);
    Eigen::VectorXd step = -unit.cwiseProduct(gradient);
    if (!entries.empty()) {
      constexpr double kRidge = 1e-12;
      for (auto& e : entries) e = {e.row(), e.col(), e.value() * unit[e.row()] * unit[e.col()]};
      for (int i = 0; i < size; ++i) entries.emplace_back(i, i, 1 + kRidge);
      Eigen::SparseMatrix<double> matrix(size, size);
      matrix.setFromTriplets(entries.begin(), entries.end());
      const Eigen::SimplicialLDLT<Eigen::SparseMatrix<double>> factors(matrix);
      if (factors.info() != Eigen::Success) return;
      step = factors.solve(step).eval();
    }
    for (Eigen::Index i = 0; i < size; ++i) new_[i] += unit[i] * step[i];
  }

  // The sum of weight * r[d] * r[e], once each mean i has moved by change(i).
  template <class Change>
  double scatter(const Moments& moments, std::size_t cell, std::size_t d, std::size_t e,
                 Change change) const {
    const auto for_each_part = [&](std::size_t residual, auto visit) {
      visit(moments.residuals[residual], 1.0);
      for_each_slope(moments, cell, [&](const Moments::Slope& slope, std::size_t i) {
        if (slope.residual == residual) visit(slope.basis, slope.multiplier * change(i));
      });
    };
    double total = 0;
    for_each_part(d, [&](std::size_t a, double x) {
      for_each_part(
          e, [&](std::size_t b, double y) { total += x * y * moments.at(sums_, cell, a, b); });
    });
    return total;
  }

  // A matrix's scatter goes where a number's 1 / x would, and its count where ln x would.
  void add_scatter(const Moments& moments, std::size_t cell) {
    constexpr double kCancelled = 1e-13;  // of the old residuals: the next step makes it good
    constexpr double kRounding = 1e-26;   // of the data's own squares
    if (moments.spread.empty()) return;
    const auto first = static_cast<std::size_t>(moments.spread[cell]);
    const Kind kind = moments.matrix ? Kind::inverse : moments.kind;
    const std::size_t size = moments.residuals.size();
    const auto moved = [&](std::size_t i) { return new_[i] - old_[i]; };
    for (std::size_t d = 0; d < size; ++d) {
      for (std::size_t e = 0; e <= d; ++e) {
        sum(kind, first + d * size + e) += scatter(moments, cell, d, e, moved);
      }
      const std::size_t own = first + d * size + d;
      const std::size_t r = moments.residuals[d];
      sum(kind, own) += kCancelled * moments.at(sums_, cell, r, r);
      noise_[own] += kRounding * std::abs(scatter(moments, cell, d, d,
                                                  [&](std::size_t i) { return -old_[i]; }));
    }
    if (moments.matrix) sum(Kind::log, first) += moments.at(sums_, cell, 0, 0);
  }

  void update(const ParameterBlock& block, std::size_t i) {
    if (block.space == ParameterBlock::Space::positive) return update_positive(i);
    if (block.space == ParameterBlock::Space::covariance) return update_covariance(i, block.order);
    const std::span<const double> counts(&sum(Kind::log, i), block.order);
    const double rest = sum(Kind::complement, i);
    if (rest < 0 || std::ranges::min(counts) < 0) collapse(i);
    const double total = std::accumulate(counts.begin(), counts.end(), rest);
    for (std::size_t s = 0; s < block.order && total > 0; ++s) new_[i + s] = counts[s] / total;
  }

  // Minimizes -a ln x + the sum of c x^p, which is convex in ln x.
  void update_positive(std::size_t i) {
    constexpr double kLeast = 1e-300;
    const double a = sum(Kind::log, i);
    std::vector<std::pair<double, double>> powers;  // p and p c
    bool rises = a > 0;
    bool falls = a < 0;
    for (const Kind kind : {Kind::linear, Kind::square, Kind::inverse, Kind::inverse_square}) {
      if (sum(kind, i) <= (noise_.empty() ? 0 : noise_[i])) continue;
      powers.emplace_back(Atom::power_of(kind), Atom::power_of(kind) * sum(kind, i));
      (Atom::power_of(kind) < 0 ? rises : falls) = true;
    }
    if (!rises && !falls) return;
    if (!falls || (!rises && a < 0)) collapse(i);
    if (powers.size() == 1) {
      new_[i] = std::max(kLeast, std::pow(a / powers[0].second, 1 / powers[0].first));
      return;
    }
    double low = std::log(kLeast) / 2;
    double high = -low;
    for (int halvings = 0; halvings < 64; ++halvings) {
      const double middle = (low + high) / 2;
      double slope = -a;
      for (const auto& [p, pc] : powers) slope += pc * std::exp(p * middle);
      (slope > 0 ? high : low) = middle;
    }
    new_[i] = std::exp(low);
  }

  void update_covariance(std::size_t i, std::size_t order) {
    constexpr double kFlat = 1e-11;  // the share of a variance that the other axes leave over
    const double count = sum(Kind::log, i);
    if (count <= 0) return;
    const Matrix scatter = matrix_at(&sum(Kind::inverse, i), order).selfadjointView<Eigen::Lower>();
    const Matrix factor = cholesky(scatter);
    for (Eigen::Index d = 0; d < scatter.rows(); ++d) {
      const double left = factor(d, d) * factor(d, d);
      if (left <= kFlat * scatter(d, d) || left <= noise_[i + d * (order + 1)]) collapse(i);
    }
    matrix_at(&new_[i], order) = scatter / count;
  }

  const Likelihood& likelihood_;
  std::span<const double> old_;
  std::vector<double> new_;
  Buffer<double> sums_;
  std::vector<double> noise_;  // per spread: a scatter this small is rounding
};

}  // namespace

std::vector<double> maximize(const Likelihood& likelihood, std::span<const double> values,
                             Buffer<double> statistics) {
  return Maximization(likelihood, values, std::move(statistics)).run();
}

}  // namespace sepset::learning

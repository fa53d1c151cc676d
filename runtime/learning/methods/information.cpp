#include "runtime/learning/methods/information.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/formula/derivatives.hpp"
#include "runtime/learning/methods/coordinates.hpp"
#include "runtime/learning/methods/matrices.hpp"

namespace sepset::learning {
namespace {

using Column = Eigen::VectorXd;

// At a kink, as of a Laplace's centre, second derivatives say nothing.
bool has_kinks(const Plan& plan) {
  const auto is_kink = [](const formula::Node& node) { return node.op == formula::Op::abs; };
  return std::ranges::any_of(plan.forms, [&](const Form& form) {
    formula::Builder builder;
    const formula::Adjoint whole{form.energy(), 1.0};
    return std::ranges::any_of(
        adjoints(builder, {&whole, 1}, is_kink),
        [&](const formula::Adjoint& end) { return is_kink(*end.node.node); });
  });
}

// sqrt(p (1 - p) / n)
void add_binomial_errors(const ParameterBlock& block, std::span<const double> values,
                         std::span<const double> statistics, std::vector<double>& errors) {
  for (std::size_t i = block.first; i < block.end(); i += block.order) {
    const double count = std::accumulate(&statistics[i], &statistics[i] + block.order,
                                         statistics[values.size() + i]);
    for (std::size_t k = i; k < i + block.order && count > 0; ++k) {
      if (values[k] > 0 && values[k] < 1)
        errors[k] = std::sqrt(values[k] * (1 - values[k]) / count);
    }
  }
}

// The second derivatives at one point, over the coordinates that are free to move there, in units
// that make the diagonal 1.
class Hessian {
 public:
  Hessian(const Likelihood& likelihood, const Coordinates& coordinates,
          std::span<const double> values, const std::vector<bool>& held)
      : likelihood_(likelihood),
        coordinates_(coordinates),
        values_(values.begin(), values.end()),
        x_(coordinates.of(values)) {
    for (std::size_t k = 0; k < x_.size(); ++k) {
      if (!held[coordinates.place(k)] && is_free(k)) free_.push_back(k);
    }
  }

  // False if it is not affordable, or not there.
  bool compute(const Context& context) {
    constexpr std::size_t kMostFree = 600;
    constexpr double kMostWork = 4e9;
    constexpr double kStep = 1e-5;
    const auto n = static_cast<Eigen::Index>(free_.size());
    if (n == 0 || free_.size() > kMostFree || likelihood_.plan().work * n > kMostWork) return false;
    const std::vector<double> units =
        coordinates_.units(values_, likelihood_.evaluate(values_, Want::curvature, context).sums);
    units_.resize(n);
    for (Eigen::Index j = 0; j < n; ++j) units_[j] = units[free_[j]];
    if (!slopes_at(x_, gradient_, context)) return false;
    Matrix second(n, n);
    Column moved;
    for (Eigen::Index j = 0; j < n; ++j) {
      context.report("standard errors", static_cast<double>(j) / static_cast<double>(n));
      std::vector<double> x = x_;
      x[free_[j]] += std::max(kStep * units_[j], 1e-10 * std::abs(x[free_[j]]));
      if (!slopes_at(x, moved, context)) return false;
      second.col(j) = (moved - gradient_) * (units_[j] / (x[free_[j]] - x_[free_[j]]));
    }
    constexpr double kFlat = 1e-7;
    const Column size = second.diagonal().cwiseAbs();
    const Column scale = (size.array() > kFlat).select(size.array().rsqrt(), 0);
    second = scale.asDiagonal() * (second + second.transpose()).eval() * scale.asDiagonal() / 2;
    units_.array() *= scale.array();
    slopes_on_the_flat_ = (scale.array() == 0 && gradient_.array().abs() > kClearly).any();
    gradient_.array() *= scale.array();
    if (!second.allFinite()) return false;
    eigen_.compute(second);
    // An ascent with hidden variables ends near its ridge, and not on it.
    const double least = likelihood_.plan().hidden ? 1e-5 : 1e-9;
    inverse_ =
        (eigen_.eigenvalues().array() > least).select(eigen_.eigenvalues().cwiseInverse(), 0);
    return true;
  }

  // Whether a direction curves the wrong way, or slopes without curving.
  [[nodiscard]] bool is_saddle() const {
    const double slope = std::abs(eigen_.eigenvectors().col(0).dot(gradient_));
    return eigen_.eigenvalues()[0] < -kClearly || (inverse_[0] == 0 && slope > kClearly);
  }
  // What Newton's step should gain.
  [[nodiscard]] double decrement() const {
    return slopes_on_the_flat_ ? kInfinity : -gradient_.dot(newton()) / 2;
  }
  // The values at a share of Newton's step, or of one down the saddle.
  [[nodiscard]] std::vector<double> stepped(double share) const {
    const Column step = is_saddle() ? Column(eigen_.eigenvectors().col(0)) : newton();
    std::vector<double> x = x_;
    for (Eigen::Index j = 0; j < step.size(); ++j) x[free_[j]] += share * step[j] * units_[j];
    return values_at(x);
  }

  // By the delta method. What moves along a direction without curvature is not identified.
  void add_errors(Information& information) const {
    constexpr double kStep = 1e-4;
    const auto n = static_cast<Eigen::Index>(free_.size());
    std::vector<std::vector<std::pair<Eigen::Index, double>>> slopes(x_.size());
    for (Eigen::Index j = 0; j < n; ++j) {
      const std::size_t k = free_[j];
      if (units_[j] == 0 && !(coordinates_.is_logarithm(k) && x_[k] < 0)) doubt(k, information);
      std::vector<double> x = x_;
      x[k] += kStep * units_[j];
      const std::vector<double> up = values_at(x);
      x[k] -= 2 * kStep * units_[j];
      const std::vector<double> down = values_at(x);
      for (std::size_t m = 0; m < x_.size(); ++m) {
        const double change = up[coordinates_.place(m)] - down[coordinates_.place(m)];
        if (change != 0) slopes[m].emplace_back(j, change / (2 * kStep));
      }
    }
    for (std::size_t m = 0; m < x_.size(); ++m) {
      Column along = Column::Zero(slopes[m].empty() ? 0 : n);
      for (const auto& [j, slope] : slopes[m]) along += slope * eigen_.eigenvectors().row(j);
      if (slopes[m].empty()) continue;
      const double variance = along.cwiseAbs2().dot(inverse_);
      const double loose = (inverse_.array() == 0).select(along.cwiseAbs2(), 0).sum();
      if (loose > 1e-4 * along.squaredNorm()) {
        doubt(m, information);
      } else if (is_interior(m, std::sqrt(variance))) {
        information.standard_errors[coordinates_.place(m)] = std::sqrt(variance);
      }
    }
  }

 private:
  static constexpr double kClearly = 1e-2;
  static constexpr double kEdge = 1e-10;

  // A simplex's largest number follows from the others, and a matrix is its lower triangle.
  [[nodiscard]] bool is_free(std::size_t k) const {
    const ParameterBlock& block = coordinates_.block_of(k);
    const std::size_t i = coordinates_.place(k);
    const double* const own = &values_[parameter_at(block, i)];
    const std::size_t within = &values_[i] - own;
    if (block.space == ParameterBlock::Space::covariance)
      return within % block.order <= within / block.order;
    if (block.space == ParameterBlock::Space::simplex &&
        std::max_element(own, own + block.order) == &values_[i]) {
      return false;
    }
    return !block.holds_chances() || std::min(values_[i], 1 - values_[i]) > kEdge;
  }

  [[nodiscard]] bool is_interior(std::size_t k, double error) const {
    const ParameterBlock& block = coordinates_.block_of(k);
    const double value = values_[coordinates_.place(k)];
    const double room = block.holds_chances()          ? std::min(value, 1 - value)
                        : coordinates_.is_logarithm(k) ? value
                                                       : kInfinity;
    return room > error / 100 && (room > kEdge || !block.holds_chances());
  }

  void doubt(std::size_t k, Information& information) const {
    information.unidentified.push_back(
        {Doubt::Kind::unidentified, parameter_at(coordinates_.block_of(k), coordinates_.place(k))});
  }

  [[nodiscard]] Column newton() const {
    const Matrix& vectors = eigen_.eigenvectors();
    return -vectors.lazyProduct(
        inverse_.cwiseProduct(vectors.transpose().lazyProduct(gradient_)).eval());
  }

  [[nodiscard]] std::vector<double> values_at(std::span<const double> x) const {
    std::vector<double> values = values_;
    coordinates_.set(x, values);
    return values;
  }

  bool slopes_at(std::span<const double> x, Column& slopes, const Context& context) const {
    const Pass pass = likelihood_.evaluate(values_at(x), Want::gradient, context);
    if (pass.failure) return false;
    const std::vector<double> gradient = coordinates_.pull_back(x, pass.sums);
    slopes.resize(units_.size());
    for (Eigen::Index j = 0; j < slopes.size(); ++j) slopes[j] = gradient[free_[j]] * units_[j];
    return true;
  }

  const Likelihood& likelihood_;
  const Coordinates& coordinates_;
  std::vector<double> values_;
  std::vector<double> x_;
  std::vector<std::size_t> free_;
  Column units_;  // 0 where there is no curvature
  Column gradient_;
  bool slopes_on_the_flat_ = false;
  Eigen::SelfAdjointEigenSolver<Matrix> eigen_;
  Column inverse_;  // of each eigenvalue that is above 0
};

// Returns whether the ascent has moved so far that the Hessian is out of date.
bool take_newton_step(const Likelihood& likelihood, const Hessian& hessian, Ascent& ascent,
                      Goal goal, const Context& context) {
  constexpr double kNear = 1e-4;
  const double before = ascent.score.objective();
  const bool saddle = hessian.is_saddle();
  const double floor = 1e-14 * std::abs(before);
  for (double share = 1; (saddle || hessian.decrement() > floor) && std::abs(share) > 0.01;
       share *= saddle ? -0.5 : 0.25) {
    const std::vector<double> point = hessian.stepped(share);
    if (ascent.offer(point, likelihood.evaluate(point, Want::gradient, context).score)) break;
  }
  if (saddle && ascent.score.objective() > before)
    ascend(likelihood, FitMethod::automatic, ascent, goal, context);
  ascent.converged = !saddle && hessian.decrement() < 10 * kNear;
  return ascent.score.objective() > before + kNear && !ascent.failure;
}

}  // namespace

Information observe_information(const Likelihood& likelihood, Ascent& ascent,
                                std::span<const Doubt> doubts, std::optional<Goal> polish,
                                const Context& context) {
  const std::span<const ParameterBlock> blocks = likelihood.blocks();
  Information information{std::vector(ascent.values.size(), formula::kNaN)};
  std::vector<bool> curved(blocks.size(), true);
  Buffer<double> statistics;
  for (std::size_t b = 0; b < blocks.size() && !likelihood.plan().hidden; ++b) {
    if (!likelihood.closed()[b] || !blocks[b].holds_chances()) continue;
    if (statistics.empty())
      statistics = likelihood.evaluate(ascent.values, Want::statistics, context).sums;
    add_binomial_errors(blocks[b], ascent.values, statistics, information.standard_errors);
    curved[b] = false;
  }

  std::vector<bool> held(ascent.values.size());
  for (const Doubt& doubt : doubts) {
    const ParameterBlock& block =
        *std::ranges::upper_bound(blocks, doubt.index, {}, &ParameterBlock::end);
    for (std::size_t i = 0; i < block.width(); ++i) held[doubt.index + i] = true;
  }
  const Coordinates coordinates(blocks, curved);
  constexpr int kMostSteps = 8;
  const bool smooth = coordinates.size() > 0 && !has_kinks(likelihood.plan());
  for (int step = 1; smooth; ++step) {
    Hessian hessian(likelihood, coordinates, ascent.values, held);
    if (!hessian.compute(context)) break;
    if (polish && take_newton_step(likelihood, hessian, ascent, *polish, context) &&
        step < kMostSteps)
      continue;
    if (ascent.converged) hessian.add_errors(information);
    break;
  }

  const auto index = &Doubt::index;
  std::ranges::sort(information.unidentified, {}, index);
  information.unidentified.erase(std::ranges::unique(information.unidentified, {}, index).begin(),
                                 information.unidentified.end());
  if (std::ranges::all_of(information.standard_errors, [](double e) { return std::isnan(e); })) {
    information.standard_errors.clear();
  }
  return information;
}

}  // namespace sepset::learning

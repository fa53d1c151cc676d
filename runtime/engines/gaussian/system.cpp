#include "runtime/engines/gaussian/system.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/definitions.hpp"
#include "runtime/density/energy.hpp"
#include "runtime/density/request.hpp"
#include "runtime/distributions/draws.hpp"
#include "runtime/engines/gaussian/instances.hpp"
#include "runtime/formula/special.hpp"

namespace sepset::continuous::gaussian {
namespace {

using sparse::Doubled, sparse::SymmetricMatrix;

// Curvatures, as in Weakness. A factor's relative error is about its rounding over the least one.
constexpr double kSafeCurvature = 1e-8;
constexpr double kLeastCurvature = 1e-15;
constexpr double kLeastDoubledCurvature = 1e-28;
constexpr double kMostDoubledWork = 5e9;

// K, where each_entry(add) calls add(i, j, value) for the entries of A.
template <class Real, class EachEntry>
SymmetricMatrix saddle_matrix(const Constraints& constraints, std::size_t entries_of_a,
                              EachEntry each_entry, Buffer<Real>& values, const Context& context) {
  const Index variables = constraints.variables();
  auto entries = static_cast<double>(entries_of_a + variables);
  for (Index r = 0; r < constraints.rows.size(); ++r)
    entries += std::pow(static_cast<double>(constraints.rows[r].size()) + 2, 2) / 2;
  sparse::require_entries(entries, 16 + sizeof(Real), context);
  const auto each = [&](auto add) {
    each_entry(add);
    for (Index j = constraints.unknown_count; const double precision : constraints.helpers) {
      add(j, j, Real(precision));
      ++j;
    }
    for (Index r = 0; r < constraints.rows.size(); ++r) {
      const std::span<const Multiple> row = constraints.rows[r];
      for (std::size_t k = 0; k < row.size(); ++k) {
        const Real own = row[k].coefficient;
        add(variables + r, row[k].variable, own);
        for (const Multiple other : row.first(k + 1))
          add(row[k].variable, other.variable, own * other.coefficient);
      }
    }
  };
  SymmetricMatrix matrix = sparse::pattern_of(variables + constraints.rows.size(), [&](auto add) {
    each([&](Index i, Index j, Real) {
      if (i != j) add(std::max(i, j), std::min(i, j));
    });
  });
  values.assign(matrix.rows.size(), 0.0);
  each([&](Index i, Index j, Real value) {
    values[matrix.place(std::max(i, j), std::min(i, j))] += value;
  });
  return matrix;
}

template <class Real>
Buffer<Real> without_rows_from(Index first, const SymmetricMatrix& matrix, Buffer<Real> values) {
  for (std::size_t e = 0; e < values.size(); ++e) {
    if (matrix.rows[e] >= first) values[e] = 0;
  }
  return values;
}

}  // namespace

System::System(const Density& density, Buffer<VarId> unknowns, const LinearRows& rows,
               std::span<const Index> chosen, std::span<const double> point, const Context& context)
    : density_(density),
      context_(context),
      unknowns_(std::move(unknowns)),
      expansion_(std::in_place, pointers_to(density.terms), unknowns_,
                 static_cast<VarId>(point.size()), context, false),
      energy_(expand(point, !chosen.empty())),
      diagonal_(expansion_->take_diagonal()),
      constraints_(rows, chosen, unknowns_, point, diagonal_) {
  require_finite(point);
  if (!chosen.empty()) {
    const SymmetricMatrix& a = expansion_->hessian();
    const auto each_entry = [&](auto add) {
      for (Index j = 0; j < a.size(); ++j) {
        for (Index e = a.starts[j]; e < a.starts[j + 1]; ++e) add(a.rows[e], j, a.values[e]);
      }
    };
    Buffer<double> values;
    matrix_ = saddle_matrix(constraints_, a.rows.size(), each_entry, values, context);
    matrix_->values = std::move(values);
    diagonal_.resize(constraints_.variables());
    for (Index j = 0; j < diagonal_.size(); ++j) diagonal_[j] = matrix_->values[matrix_->starts[j]];
  }
  for (Index j = 0; j < diagonal_.size(); ++j) {
    if (!std::isfinite(diagonal_[j])) {
      throw Failure(NoAnswer::Reason::unsupported,
                    "the precision of {variables} is too large for a number",
                    {unknowns_[std::min<std::size_t>(j, unknowns_.size() - 1)]});
    }
  }
  const bool factored = factor();
  for (double& entry : diagonal_) entry = entry == 0 ? 1 : std::abs(entry);
  check_factor(factored, point);
}

// A chain's Hessian goes straight to its factor.
double System::expand(std::span<const double> point, bool constrained) {
  if (!constrained) {
    cholesky_ = sparse::Cholesky::for_chain(
        static_cast<Index>(unknowns_.size()),
        [&](sparse::TakeBatch take) { expansion_->list_entries(take); }, context_);
  }
  if (!cholesky_) {
    expansion_->store_hessian(context_);
    return expansion_->expand(point.data());
  }
  double energy = 0;
  cholesky_->assemble(
      [&](sparse::TakeBatch take) { energy = expansion_->expand(point.data(), take); });
  return energy;
}

bool System::factor() {
  if (cholesky_) return cholesky_->factor_assembled(diagonal_);
  const SymmetricMatrix& k = matrix_ ? *matrix_ : expansion_->hessian();
  return cholesky_.emplace(k, context_, constraints_.anchors).factor(k.values);
}

void System::require_finite(std::span<const double> point) const {
  if (std::isfinite(energy_)) return;
  sum_at(density_.terms, point, context_);
  if (std::ranges::all_of(expansion_->gradient(), [](double g) { return std::abs(g) < 1e150; }))
    throw NoAnswer::impossible();
  throw NoAnswer(NoAnswer::Reason::unsupported,
                 "the energy is too large for a number; rescale the data");
}

// Rounding may let a singular matrix pass, or fail a sound one. So a doubtful factor is made again
// with more digits, and is then held against the formulas, which do not cancel.
void System::check_factor(bool factored, std::span<const double> point) {
  Weakness weakest = weakness(factored);
  least_curvature_ = weakest.curvature;
  if (weakest.curvature >= kSafeCurvature) return;
  double actual = true_curvature(weakest.direction, point);
  const bool falls = actual < -kSafeCurvature;
  double least = kLeastCurvature;
  if (const std::optional<bool> again = falls ? std::nullopt : factor_doubled(point)) {
    weakest = weakness(*again);
    actual = true_curvature(weakest.direction, point);
    least = kLeastDoubledCurvature;
  }
  const double error = std::abs(actual / weakest.curvature - 1);
  if (const bool sound = weakest.curvature > least && error < 0.1; !sound)
    refuse_improper(weakest.direction, actual);
  accurate_ = error < 1e-6 || weakest.curvature > 1e5 * least;
}

// No value if it cannot be tried.
std::optional<bool> System::factor_doubled(std::span<const double> point) {
  double cells = 0;
  for (const Terms& terms : density_.terms)
    cells += static_cast<double>(terms.count * terms.scope.size() * (terms.scope.size() + 1)) / 2;
  if (100 * cells + 20 * cholesky_->work() > kMostDoubledWork ||
      100 * cells > static_cast<double>(context_.memory_bytes)) {
    return std::nullopt;
  }
  Buffer<Index> numbers(point.size(), kNone);
  for (Index i = 0; i < unknowns_.size(); ++i) numbers[unknowns_[i]] = i;
  const Instances instances(density_.terms, numbers, point, context_);
  const Buffer<Doubled> hessians = instances.doubled_hessians();
  if (hessians.size() != instances.hessians.size()) return std::nullopt;
  const auto each_entry = [&](auto add) {
    for (std::size_t f = 0, at = 0; f < instances.unknowns.size(); ++f) {
      const std::span<const Index> own = instances.unknowns[f];
      for (std::size_t i = 0; i < own.size(); ++i) {
        for (const Index j : own.first(i + 1)) add(own[i], j, hessians[at++]);
      }
    }
  };
  Buffer<Doubled> values;
  SymmetricMatrix pattern =
      saddle_matrix(constraints_, hessians.size(), each_entry, values, context_);
  std::optional<sparse::Cholesky> banded =
      sparse::Cholesky::for_doubled(pattern, context_, constraints_.anchors, kMostDoubledWork);
  if (!banded) return std::nullopt;
  matrix_ = std::move(pattern);
  doubled_ = std::move(values);
  cholesky_ = std::move(banded);
  return cholesky_->factor_doubled(doubled_);
}

// One step of inverse iteration, from a start that no direction is likely to be orthogonal to.
System::Weakness System::weakness(bool factored) {
  const Index variables = constraints_.variables();
  Weakness found;
  if (factored) {
    const auto for_each_start = [&](auto visit) {
      Random random(0);
      for (Index j = 0; j < variables; ++j)
        visit(j, std::sqrt(diagonal_[j]) * (random.uniform() - 0.25));
    };
    scratch_.resize(size());
    std::fill(scratch_.begin() + variables, scratch_.end(), 0.0);
    for_each_start([&](Index j, double start) { scratch_[j] = start; });
    cholesky_->solve(scratch_);
    double curvature = 0;
    for_each_start([&](Index j, double start) { curvature += scratch_[j] * start; });
    found.curvature = curvature;
  } else {
    scratch_ = cholesky_->failed_direction();
  }
  double length = 0;
  for (Index j = 0; j < variables; ++j) length += diagonal_[j] * scratch_[j] * scratch_[j];
  // Constraints may leave no direction at all.
  if (factored && length < 1e-6) return {.curvature = 1};
  found.curvature /= length;
  if (found.curvature >= kSafeCurvature) return found;
  found.direction = std::exchange(scratch_, {});
  for (double& d : found.direction) d /= std::sqrt(length);
  return found;
}

// So far out that only the quadratic part counts.
double System::true_curvature(std::span<const double> direction,
                              std::span<const double> point) const {
  constexpr double kFar = 0x1p200;
  Buffer<double> far(point.begin(), point.end());
  for (Index j = 0; j < unknowns_.size(); ++j) far[unknowns_[j]] = kFar * direction[j];
  double curvature = 2 * Expansion(*expansion_).expand_gradient(far.data()) / (kFar * kFar);
  for (Index j = constraints_.unknown_count; const double precision : constraints_.helpers)
    curvature += precision * std::pow(direction[j++], 2);
  return curvature;
}

void System::refuse_improper(std::span<const double> direction, double curvature) const {
  const auto share = [&](Index j) { return std::abs(direction[j]) * std::sqrt(diagonal_[j]); };
  double largest = 0;
  for (Index j = 0; j < unknowns_.size(); ++j) largest = std::max(largest, share(j));
  std::vector<VarId> loose;
  for (Index j = 0; j < unknowns_.size(); ++j) {
    if (share(j) >= 1e-7 * largest) loose.push_back(unknowns_[j]);
  }
  if (curvature < kLeastDoubledCurvature / 100)
    throw improper(std::move(loose), curvature < -kSafeCurvature);
  throw Failure(NoAnswer::Reason::unsupported,
                "the posterior is improper, or too nearly so to be solved: next to nothing holds "
                "{variables} when they move together; give one of them a tighter prior, or data",
                std::move(loose));
}

// Returns the step's squared length, in units of the diagonal, and sets the energy's change.
double System::newton_step(std::span<double> point, double& change) {
  const Index variables = constraints_.variables();
  const std::size_t count = unknowns_.size();
  const std::span<const double> gradient = expansion_->gradient();
  Buffer<double>& step = scratch_;
  step.resize(size());
  for (Index j = 0; j < count; ++j) step[j] = -gradient[j];
  for (std::size_t j = count; j < variables; ++j)
    step[j] = -constraints_.helpers[j - count] * solution_[j];
  for (Index r = 0; r < constraints_.rows.size(); ++r) {
    step[variables + r] = constraints_.values[r];
    for (const auto [j, coefficient] : constraints_.rows[r]) {
      step[j] -= coefficient * solution_[variables + r];
      step[variables + r] -= coefficient * solution_[j];
    }
  }
  cholesky_->solve(step);
  double length = 0;
  double slope = 0;
  for (Index j = 0; j < count; ++j) {
    point[unknowns_[j]] += step[j];
    length += diagonal_[j] * step[j] * step[j];
    slope += step[j] * gradient[j];
  }
  for (Index r = 0; r < constraints_.rows.size(); ++r) {
    for (const auto [j, coefficient] : constraints_.rows[r]) {
      if (j < count) slope -= step[j] * coefficient * solution_[variables + r];
    }
  }
  for (std::size_t j = 0; j < solution_.size(); ++j) solution_[j] += step[j];
  change = slope / 2;
  return length;
}

// Newton's step is exact, but for rounding. Further steps take that out, since each starts from the
// formulas' own gradient.
double System::minimize(std::span<double> point, bool needs_energy) {
  constexpr int kMostSteps = 12;
  const bool constrained = constraints_.rows.size() > 0;
  if (constrained) {
    solution_.assign(size(), 0.0);
    for (Index j = 0; j < unknowns_.size(); ++j) solution_[j] = point[unknowns_[j]];
  }
  double change = 0;
  double last_length = kInfinity;
  for (int steps = 1;; ++steps) {
    context_.throw_if_stopped();
    const double length = newton_step(point, change);
    if (steps > 1 && (length < 1e-12 || length > last_length / 4 || steps == kMostSteps)) break;
    // A large system is spared the second step if the first is off by under 1e-8 of a spread.
    const auto n = static_cast<double>(unknowns_.size());
    if (!needs_energy && n > 1e4 && !constrained &&
        1e-16 * std::sqrt(length / n) < 1e-8 * least_curvature_ && least_curvature_ > 1e-4) {
      change = formula::kNaN;
      break;
    }
    last_length = length;
    energy_ = expansion_->expand_gradient(point.data());
    require_finite(point);
  }
  expansion_.reset();
  scratch_ = Buffer<double>();
  return energy_ + change;
}

void System::require_consistent() const {
  constexpr double kTolerance = 1e-11;
  double largest = 0;
  double worst = 0;
  Index worst_row = 0;
  for (Index r = 0; r < constraints_.rows.size(); ++r) {
    double size = constraints_.sizes[r];
    double residual = constraints_.values[r];
    for (const auto [j, coefficient] : constraints_.rows[r]) {
      size += std::abs(coefficient * solution_[j]);
      residual -= coefficient * solution_[j];
    }
    // A row with unknowns has been scaled to their spread.
    largest = std::max(largest, size + (constraints_.rows[r].empty() ? 0 : 1));
    if (std::abs(residual) <= worst) continue;
    worst = std::abs(residual);
    worst_row = r;
  }
  if (worst <= kTolerance * largest) return;
  throw Failure(
      NoAnswer::Reason::impossible,
      "the evidence has probability 0: the definition of {variables} cannot hold together "
      "with the other definitions and the observed values",
      {constraints_.children[worst_row]});
}

// The integral of exp(-x' A x / 2) delta(C x) is (2 pi)^((n - m) / 2) |K|^(-1/2).
double System::log_volume() const {
  const Index variables = constraints_.variables();
  double sum = variables * formula::special::kLogRootTwoPi - cholesky_->log_determinant() / 2;
  if (constraints_.rows.size() == 0) return sum;
  const Buffer<double> pivots = cholesky_->pivots();
  for (Index r = 0; r < constraints_.rows.size(); ++r) {
    if (std::isfinite(pivots[variables + r]))
      sum += std::log(constraints_.scales[r]) - formula::special::kLogRootTwoPi;
  }
  return sum;
}

// What constraints fix has a variance of 0, but by cancellation.
double System::without_rounding(double variance, double least) const {
  return constraints_.rows.size() > 0 && variance < 1e-14 * least ? 0 : variance;
}

double System::covariances_with(Buffer<double>& weights) {
  scratch_.assign(weights.begin(), weights.end());
  scratch_.resize(size(), 0.0);
  cholesky_->solve(scratch_);
  double variance = 0;
  double least = 0;
  for (Index j = 0; j < weights.size(); ++j) {
    variance += weights[j] * scratch_[j];
    least += weights[j] * weights[j] / diagonal_[j];
    weights[j] = scratch_[j];
  }
  return std::max(without_rounding(variance, least), 0.0);
}

Buffer<double> System::variances(bool last) {
  Buffer<double> inverse =
      last ? std::move(*cholesky_).inverse_diagonal() : cholesky_->inverse_diagonal();
  if (last) cholesky_.reset();
  for (Index j = 0; j < unknowns_.size() && constraints_.rows.size() > 0; ++j)
    inverse[j] = without_rounding(inverse[j], 1 / diagonal_[j]);
  inverse.resize(unknowns_.size());
  return inverse;
}

// A draw without the constraints, and then the nearest point that meets them (conditioning by
// kriging).
void System::draw_deviations(Buffer<double>& deviations, Random& random) {
  const Index variables = constraints_.variables();
  const Index rows = constraints_.rows.size();
  if (matrix_ && rows > 0 && !unconstrained_) {
    unconstrained_ = cholesky_;
    const SymmetricMatrix& k = *matrix_;
    const bool factored =
        doubled_.empty()
            ? unconstrained_->factor(without_rows_from(variables, k, k.values))
            : unconstrained_->factor_doubled(without_rows_from(variables, k, doubled_));
    if (!factored) refuse_improper(unconstrained_->failed_direction(), 0);
  }
  deviations.resize(variables + rows);
  for (double& noise : deviations) noise = distributions::draw_normal(random);
  (unconstrained_ ? *unconstrained_ : *cholesky_).colour(deviations);
  if (rows > 0) {
    scratch_.assign(variables + rows, 0.0);
    for (Index r = 0; r < rows; ++r) {
      for (const auto [j, coefficient] : constraints_.rows[r])
        scratch_[variables + r] += coefficient * deviations[j];
    }
    cholesky_->solve(scratch_);
    for (Index j = 0; j < variables; ++j) deviations[j] -= scratch_[j];
  }
  deviations.resize(unknowns_.size());
}

Failure improper(std::vector<VarId> loose, bool falls) {
  const char* const message =
      falls ? "the posterior is improper: the energy falls without bound along {variables}"
      : loose.size() == 1
          ? "the posterior is improper: nothing holds {variables}; give it a prior, or data"
          : "the posterior is improper: nothing holds {variables} when they move together; give "
            "one of them a prior, or data";
  return {NoAnswer::Reason::unsupported, message, std::move(loose)};
}

}  // namespace sepset::continuous::gaussian

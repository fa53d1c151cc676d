#include "runtime/engines/gaussian/field.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/definitions.hpp"
#include "runtime/density/energy.hpp"
#include "runtime/density/expansion.hpp"
#include "runtime/density/field_expansion.hpp"
#include "runtime/engines/gaussian/normal_summary.hpp"
#include "runtime/engines/gaussian/rows.hpp"
#include "runtime/engines/gaussian/system.hpp"
#include "runtime/sparse/conjugate_gradients.hpp"
#include "runtime/sparse/dominant.hpp"

namespace sepset::continuous::gaussian {
namespace {

VarRanges hidden_ranges(const Density& density) {
  VarRanges ranges;
  const Buffer<Role>& roles = density.roles;
  for (auto at = std::ranges::find(roles, Role::hidden); at != roles.end();) {
    const auto end = std::find_if(at, roles.end(), [](Role role) { return role != Role::hidden; });
    ranges.push_back({static_cast<VarId>(at - roles.begin()), static_cast<VarId>(end - at)});
    at = std::find(end, roles.end(), Role::hidden);
  }
  return ranges;
}

bool suits_a_grid(const Density& density, const Request& request, const VarRanges& hidden) {
  if (!density.definitions.empty() || !density.predictions.empty() || request.timeline)
    return false;
  if (request.kind != Request::Kind::map) {
    return request.kind <= Request::Kind::covariance &&
           std::ranges::all_of(density.outputs, [](const Terms& terms) {
             return degree_in_all(terms.formula, terms) <= 1;
           });
  }
  // The energy of a map that integrates some out needs a determinant.
  std::vector<bool> asked(density.variable_count());
  for (const VarRange range : request.targets)
    std::fill_n(asked.begin() + range.first, range.count, true);
  return std::ranges::all_of(hidden, [&](VarRange range) {
    const auto end = asked.begin() + range.end();
    return std::find(asked.begin() + range.first, end, false) == end;
  });
}

// Whether a solve for each target costs less than a factorization and its selected inverse.
bool are_few(std::size_t targets, std::size_t iterations_each, std::size_t sites) {
  return static_cast<double>(targets * iterations_each) <= 100 + std::sqrt(sites);
}

Buffer<double> origin_of(const Density& density) {
  Buffer<double> point(density.values.size());
  std::ranges::transform(density.values, density.roles, point.begin(),
                         [](double x, Role role) { return role == Role::observed ? x : 0; });
  return point;
}

Buffer<double> take_targets(Buffer<double> point, const VarRanges& targets) {
  if (targets.size() == 1 && targets[0].count == point.size()) return point;
  Buffer<double> taken(count_variables(targets));
  double* out = taken.data();
  for (const VarRange range : targets)
    out = std::copy_n(point.data() + range.first, range.count, out);
  return taken;
}

class FieldPosterior {
 public:
  FieldPosterior(const Density& density, VarRanges hidden, FieldExpansion field,
                 const Context& context)
      : density_(density),
        context_(context),
        hidden_(std::move(hidden)),
        field_(std::move(field)) {}

  std::optional<Outcome> answer(const Request& request) {
    const bool only_means =
        request.kind == Request::Kind::map || request.kind == Request::Kind::mean;
    if (!prepare() || !find_means(only_means)) return std::nullopt;
    Outcome outcome;
    outcome.summary.exact = true;
    if (only_means) {
      if (request.kind == Request::Kind::map)
        outcome.value = density_.constant + sum_at(density_.terms, point_, context_);
      outcome.numbers = take_targets(std::move(point_), request.targets);
    } else if (!find_spreads(request, outcome.numbers)) {
      return std::nullopt;
    }
    // A target without a value is for the general method to name.
    if (definer_ && std::ranges::any_of(outcome.numbers, [](double x) { return std::isnan(x); }))
      return std::nullopt;
    return outcome;
  }

 private:
  // It is not kept while the multigrid is at its largest: fresh memory costs as much as the solve.
  [[nodiscard]] Buffer<double> origin() const { return origin_of(density_); }

  bool prepare() {
    const std::optional<double> energy = field_.expand(origin().data());
    if (!energy || !std::isfinite(*energy)) return false;
    field_.drop_tapes();
    solver_ = sparse::ConjugateGradients::of(field_.take_hessian(), {}, context_);
    if (solver_ && solver_->certify()) return true;
    solver_.reset();
    std::ignore = field_.expand(origin().data());
    std::vector<VarId> loose = sparse::floating_part(field_.hessian());
    if (loose.empty()) return false;
    for (VarId& row : loose) row = field_.variable_at(row);
    throw improper(std::move(loose), false);
  }

  // Calls visit(variable, row) for each hidden one.
  template <class Visit>
  void for_each_unknown(Visit visit) const {
    for (const VarRange range : hidden_) {
      const std::size_t first = field_.row_of(range.first);
      for (VarId k = 0; k < range.count; ++k) visit(range.first + k, first + k);
    }
  }

  // A solve is good to a share of the largest mean. Where that is not small beside the spread, or
  // the matrix's own rounding matters, a second step starts from the formulas' gradient.
  bool find_means(bool last_use) {
    constexpr double kMostSpreads = 1e4;
    constexpr double kMostAmplification = 1e7;
    for (int round = 0; round < 2; ++round) {
      const std::size_t before = solver_->iterations();
      const std::span<double> step = field_.gradient();
      if (!solver_->solve(step)) return false;
      iterations_each_ = solver_->iterations() - before;
      const double limit = kMostSpreads / std::sqrt(solver_->scale_of_diagonal());
      const bool done =
          round == 1 || (solver_->amplification() <= kMostAmplification &&
                         std::ranges::all_of(step, [&](double x) { return std::abs(x) <= limit; }));
      if (done && last_use) solver_.reset();
      if (round == 0) point_ = origin();
      for_each_unknown([&](VarId v, std::size_t row) { point_[v] -= step[row]; });
      if (done) break;
      std::ignore = field_.expand(point_.data());
    }
    if (!density_.outputs.empty()) {
      definer_.emplace(pointers_to(density_.outputs), density_.variable_count(), context_);
      definer_->define(point_.data());
    }
    return true;
  }

  // The target is linear in the hidden variables. These are its slopes, by row.
  Buffer<double> weights_of(VarId target) {
    Buffer<double> slopes(point_.size(), 0.0);
    slopes[target] = 1;
    if (definer_ && density_.roles[target] == Role::defined)
      definer_->pull_back(point_.data(), slopes.data());
    Buffer<double> weights(field_.hessian().size(), 0.0);
    for_each_unknown([&](VarId v, std::size_t row) { weights[row] = slopes[v]; });
    return weights;
  }

  double weighted_sum(VarId target, const Buffer<double>& column) {
    if (density_.roles[target] == Role::hidden) return column[field_.row_of(target)];
    if (density_.roles[target] != Role::defined) return 0;
    const Buffer<double> weights = weights_of(target);
    return std::inner_product(weights.begin(), weights.end(), column.begin(), 0.0);
  }

  bool find_spreads(const Request& request, Buffer<double>& numbers) {
    std::vector<VarId> targets;
    for_each_variable(request.targets, [&](VarId v) { targets.push_back(v); });
    const std::size_t count = targets.size();
    if (!are_few(count, iterations_each_, field_.hessian().sites())) return false;
    const bool pairs = request.kind == Request::Kind::covariance;
    numbers.resize(count * (pairs ? count : kSummarySize));
    for (std::size_t j = 0; j < count; ++j) {
      context_.report("variances", static_cast<double>(j) / static_cast<double>(count));
      Buffer<double> column = weights_of(targets[j]);
      if (!solver_->solve(column)) return false;
      if (!pairs) {
        summarize_normal(point_[targets[j]], std::max(weighted_sum(targets[j], column), 0.0),
                         &numbers[j * kSummarySize]);
      }
      for (std::size_t i = 0; pairs && i <= j; ++i)
        numbers[i * count + j] = numbers[j * count + i] = weighted_sum(targets[i], column);
    }
    return true;
  }

  const Density& density_;
  const Context& context_;
  VarRanges hidden_;
  FieldExpansion field_;
  Buffer<double> point_;
  std::optional<sparse::ConjugateGradients> solver_;
  std::optional<Definer> definer_;
  std::size_t iterations_each_ = 0;
};

// A volume's factor would take n^2 operations for n voxels.
std::optional<Outcome> means_in_volume(const Density& density, const Request& request,
                                       const Context& context) {
  constexpr std::size_t kFewestVoxels = 4096;
  constexpr double kIterationsPerSide = 50;
  const VarRanges hidden = hidden_ranges(density);
  const bool maximizes = request.kind == Request::Kind::map;
  if (count_variables(hidden) < kFewestVoxels || !density.outputs.empty() ||
      (!maximizes && request.kind != Request::Kind::mean) ||
      !suits_a_grid(density, request, hidden))
    return std::nullopt;
  Buffer<VarId> unknowns;
  for_each_variable(hidden, [&](VarId v) { unknowns.push_back(v); });
  Expansion expansion(pointers_to(density.terms), unknowns, density.variable_count(), context);
  Buffer<double> point = origin_of(density);
  if (!std::isfinite(expansion.expand(point.data()))) return std::nullopt;
  const auto most = static_cast<std::size_t>(kIterationsPerSide * std::cbrt(unknowns.size()));
  const auto step =
      sparse::solve_dominant(expansion.hessian(), expansion.gradient(), most, context);
  if (!step) return std::nullopt;
  for (std::size_t i = 0; i < unknowns.size(); ++i) point[unknowns[i]] -= (*step)[i];
  Outcome outcome;
  outcome.summary.exact = true;
  if (maximizes) outcome.value = density.constant + sum_at(density.terms, point, context);
  outcome.numbers = take_targets(std::move(point), request.targets);
  return outcome;
}

}  // namespace

std::optional<Outcome> answer_on_grid(const Density& density, const Request& request,
                                      const Context& context) {
  if (std::ranges::any_of(density.arrays, &Array::volume)) {
    if (std::optional<Outcome> found = means_in_volume(density, request, context)) return found;
  }
  if (std::ranges::none_of(density.arrays, [](const Array& array) { return array.cols > 0; }))
    return std::nullopt;
  VarRanges hidden = hidden_ranges(density);
  if (!suits_a_grid(density, request, hidden)) return std::nullopt;
  constexpr std::size_t kUsualIterations = 10;
  const bool spreads =
      request.kind == Request::Kind::summary || request.kind == Request::Kind::covariance;
  if (spreads &&
      !are_few(count_variables(request.targets), kUsualIterations, count_variables(hidden)))
    return std::nullopt;
  std::optional<FieldExpansion> field =
      FieldExpansion::of(pointers_to(density.terms), density.arrays, hidden, context);
  if (!field) return std::nullopt;
  return FieldPosterior(density, std::move(hidden), std::move(*field), context).answer(request);
}

}  // namespace sepset::continuous::gaussian

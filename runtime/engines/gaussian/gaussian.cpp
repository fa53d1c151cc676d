#include "runtime/engines/gaussian/gaussian.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/engines/gaussian/field.hpp"
#include "runtime/engines/gaussian/filter.hpp"
#include "runtime/engines/gaussian/long_sums.hpp"
#include "runtime/engines/gaussian/normal_summary.hpp"
#include "runtime/engines/gaussian/steps.hpp"
#include "runtime/posterior/draw_log.hpp"
#include "runtime/posterior/predictor.hpp"
#include "runtime/support/small_pages.hpp"

namespace sepset::continuous {
namespace gaussian {
namespace {

using Kind = Request::Kind;

void summarize_atoms(std::span<const Atom> atoms, double* summary) {
  double mean = 0;
  double variance = 0;
  for (const Atom atom : atoms) mean += atom.probability * atom.value;
  mean = std::clamp(mean, atoms.front().value, atoms.back().value);
  for (const Atom atom : atoms) variance += atom.probability * std::pow(atom.value - mean, 2);
  summarize_normal(mean, variance, summary);
  for (std::size_t q = 0; q < kQuantiles.size(); ++q) {
    double below = 0;
    for (const Atom atom : atoms) {
      if (below < kQuantiles[q]) summary[2 + q] = atom.value;
      below += atom.probability;
    }
  }
}

class Answerer {
 public:
  Answerer(const Density& density, const Request& request, const Context& context)
      : density_(density),
        request_(request),
        context_(context),
        steps_(density),
        posterior_(density, steps_.differences(), steps_.end(),
                   request.kind == Kind::log_z || request.kind == Kind::map, context),
        count_(count_variables(request.targets)) {}

  Outcome answer() {
    switch (request_.kind) {
      case Kind::mean:
      case Kind::summary:
        request_.timeline ? filtered() : summaries();
        break;
      case Kind::covariance:
        covariance();
        break;
      case Kind::marginals:
      case Kind::joint:
        probabilities();
        break;
      case Kind::log_z:
        outcome_.value = posterior_.log_z();
        break;
      case Kind::map:
        map();
        break;
      case Kind::sample:
        sample();
        break;
    }
    outcome_.summary.exact = !outcome_.summary.sampled && posterior_.is_accurate();
    return std::move(outcome_);
  }

 private:
  void make_room(double numbers) {
    context_.require_memory(numbers * sizeof(double), "the answer");
    outcome_.numbers.resize(static_cast<std::size_t>(numbers));
  }

  // Calls take(point) for each of `count` independent draws, or until it returns false.
  void draw(Predictor& predictor, std::size_t count, FunctionRef<bool(const double*)> take) {
    outcome_.point.assign(posterior_.means().begin(), posterior_.means().end());
    for (std::size_t d = 0; d < count; ++d) {
      Random random = Random(context_.seed).keyed(d);
      posterior_.draw(outcome_.point, random);
      predictor.complete(outcome_.point.data(), random);
      if (!take(outcome_.point.data())) return;
      if (d % 64 == 0)
        context_.report("drawing", static_cast<double>(d) / static_cast<double>(count));
    }
  }

  // For the targets that have no closed form.
  Outcome estimate(VarRanges targets) {
    constexpr double kUsualWork = 1e8;
    constexpr double kMostWork = 3e10;
    const Request part{.kind = request_.kind, .targets = std::move(targets)};
    DrawLog log(density_, part, 0, context_);
    Predictor predictor(density_, context_);
    const double work = 2 * posterior_.solve_work() + predictor.work() +
                        50 * static_cast<double>(count_variables(part.targets));
    const double count =
        std::clamp(kUsualWork / work, std::clamp(kMostWork / work, 200.0, 4e3), 1e5);
    std::size_t drawn = 0;
    bool stopped = false;
    draw(predictor, std::min(log.capacity(), static_cast<std::size_t>(count)),
         [&](const double* point) {
           log.record(0, point);
           stopped = ++drawn % 16 == 0 && context_.should_stop();
           return !stopped;
         });
    Outcome found = log.outcome();
    outcome_.summary = found.summary;
    outcome_.long_tail = found.long_tail;
    outcome_.summary.stopped = stopped;
    outcome_.summary.iterations = drawn;
    return found;
  }

  Buffer<double> variances_and_atoms(VarRanges wanted, bool last) {
    const VarId first = density_.variable_count();
    if (steps_.end() > first) wanted.push_back({first, steps_.end() - first});
    Buffer<double> variances =
        wanted.empty() ? Buffer<double>() : posterior_.variances(wanted, last);
    steps_.find_atoms(posterior_, variances, context_);
    return variances;
  }

  void summaries() {
    const bool whole = request_.kind == Kind::summary;
    const std::size_t width = whole ? kSummarySize : 1;
    bool covered = true;
    for_each_variable(request_.targets,
                      [&](VarId v) { covered = covered && posterior_.covers(v); });
    covered = covered && !posterior_.has_extreme_rows();
    const Buffer<double> variances =
        variances_and_atoms(whole ? request_.targets : VarRanges(), covered);
    make_room(static_cast<double>(count_ * width));
    const std::span<const double> means = posterior_.means();
    VarRanges rest;
    std::vector<std::size_t> places;
    std::size_t k = 0;
    for_each_variable(request_.targets, [&](VarId v) {
      double* const out = &outcome_.numbers[width * k++];
      if (posterior_.covers(v) && (!whole || posterior_.is_in_range(v, variances[v]))) {
        whole ? summarize_normal(means[v], variances[v], out) : void(*out = means[v]);
      } else if (!steps_.atoms(v).empty()) {
        std::array<double, kSummarySize> summary{};
        summarize_atoms(steps_.atoms(v), summary.data());
        std::copy_n(summary.begin(), width, out);
      } else {
        append_variable(rest, v);
        places.push_back(k - 1);
      }
    });
    if (rest.empty()) return;
    const Outcome found = estimate(std::move(rest));
    outcome_.errors.assign(count_, 0.0);
    for (std::size_t i = 0; i < places.size(); ++i) {
      std::copy_n(&found.numbers[i * width], width, &outcome_.numbers[places[i] * width]);
      outcome_.errors[places[i]] = found.errors[i];
    }
  }

  void filtered() {
    const Moments moments = filter(density_, posterior_, request_, context_);
    make_room(static_cast<double>(count_ * kSummarySize));
    double* out = outcome_.numbers.data();
    for_each_variable(request_.targets, [&](VarId v) {
      summarize_normal(moments.means[v], moments.variances[v], out);
      out += kSummarySize;
    });
  }

  void covariance() {
    make_room(std::pow(static_cast<double>(count_), 2));
    std::vector<VarId> targets;
    for_each_variable(request_.targets, [&](VarId v) { targets.push_back(v); });
    const auto is_covered = [&](VarId v) { return posterior_.covers(v); };
    if (std::ranges::all_of(targets, is_covered))
      return posterior_.covariance(targets, outcome_.numbers);
    // All from the same draws, or the matrix might not be positive semidefinite.
    outcome_.numbers = estimate(request_.targets).numbers;
  }

  void probabilities() {
    variances_and_atoms({}, false);
    VarRanges rest;
    for_each_variable(request_.targets, [&](VarId v) {
      if (!posterior_.covers(v) && steps_.atoms(v).empty()) append_variable(rest, v);
    });
    if (request_.kind == Kind::joint && count_ != 1) {
      outcome_.numbers = estimate(request_.targets).numbers;
      return;
    }
    const Buffer<double> estimates = rest.empty() ? Buffer<double>() : estimate(rest).numbers;
    const double* next = estimates.data();
    Buffer<double>& numbers = outcome_.numbers;
    for_each_variable(request_.targets, [&](VarId v) {
      const std::size_t first = numbers.size();
      const std::size_t size = density_.array_of(v).size;
      numbers.resize(first + size, 0.0);
      const Atom observed{posterior_.means()[v], 1};
      const std::span<const Atom> atoms =
          posterior_.covers(v) ? std::span(&observed, 1) : steps_.atoms(v);
      for (const Atom atom : atoms)
        numbers[first + static_cast<std::size_t>(atom.value)] += atom.probability;
      if (!atoms.empty()) return;
      std::copy_n(next, size, &numbers[first]);
      next += size;
    });
  }

  void take_targets(const double* point, std::size_t row) {
    double* out = outcome_.numbers.data() + row * count_;
    for (const VarRange range : request_.targets)
      out = std::copy_n(point + range.first, range.count, out);
  }

  void map() {
    make_room(static_cast<double>(count_));
    Buffer<double> point(posterior_.means().begin(), posterior_.means().end());
    if (!density_.outputs.empty()) {
      Random unused(0);
      Predictor(density_, context_).complete(point.data(), unused);
    }
    take_targets(point.data(), 0);
    outcome_.value = posterior_.marginal_energy(request_.targets);
  }

  void sample() {
    make_room(static_cast<double>(count_) * static_cast<double>(request_.count));
    Predictor predictor(density_, context_);
    std::size_t row = 0;
    draw(predictor, request_.count, [&](const double* point) {
      context_.throw_if_stopped();
      take_targets(point, row++);
      return true;
    });
  }

  const Density& density_;
  const Request& request_;
  const Context& context_;
  Steps steps_;
  Posterior posterior_;
  std::size_t count_;  // of the targets
  Outcome outcome_;
};

std::optional<Failure> why_not_linear(std::span<const Terms> definitions, const Density& density) {
  for (const Terms& terms : definitions) {
    const VarId child = terms.scope.back()[0];
    const Support support = density.array_of(child).support;
    if (density.roles[child] == Role::observed ? support < Support::real : support != Support::real)
      return Failure(NoAnswer::Reason::unsupported, "{variables} is not a 'real'", {child});
    if (degree_in_all(terms.formula, terms) > 1) {
      return Failure(NoAnswer::Reason::unsupported, "{term} is not linear in the hidden numbers",
                     {}, terms.origin);
    }
  }
  return std::nullopt;
}

bool integrates_some_out(const Density& density, const Request& request) {
  Buffer<Role> roles = density.roles;
  for_each_variable(request.targets, [&](VarId v) { roles[v] = Role::unused; });
  return std::ranges::count(roles, Role::hidden) > 0;
}

}  // namespace
}  // namespace gaussian

std::optional<Failure> why_not_gaussian(const Density& density, const Request& request) {
  for (const Array& array : density.arrays) {
    if (array.support == Support::real) continue;
    for (VarId v = array.range.first; v < array.range.end(); ++v) {
      if (density.roles[v] == Role::hidden)
        return Failure(NoAnswer::Reason::unsupported, "{variables} is hidden and not a 'real'",
                       {v});
    }
  }
  for (const Terms& terms : density.terms) {
    if (gaussian::degree_in_all(terms.formula, terms) > 2) {
      return Failure(NoAnswer::Reason::unsupported, "{term} is not quadratic in the hidden numbers",
                     {}, terms.origin);
    }
  }
  if (auto obstacle = gaussian::why_not_linear(density.definitions, density)) return obstacle;
  if (!request.timeline && request.kind != Request::Kind::map) return std::nullopt;
  // The mode of a function is not the function of the mode, unless that is of all variables.
  std::optional<Failure> obstacle = gaussian::why_not_linear(density.outputs, density);
  if (obstacle && !request.timeline && !gaussian::integrates_some_out(density, request))
    return std::nullopt;
  return obstacle;
}

bool may_need_draws(const Density& density, const Request& request) {
  using enum Request::Kind;
  if (request.kind == log_z || request.kind == map || request.kind == sample) return false;
  const auto is_linear = [&](const Terms& terms) {
    return gaussian::has_linear_rows(terms, density);
  };
  return !std::ranges::all_of(density.outputs, is_linear) ||
         !std::ranges::all_of(density.predictions, is_linear);
}

Outcome solve_gaussian(const Density& density, const Request& request, const Context& context) {
  const SmallPages small_pages;
  if (std::optional<Outcome> found = gaussian::answer_on_grid(density, request, context))
    return std::move(*found);
  // A timeline counts the instances as they are.
  const std::optional<Density> sparser =
      request.timeline ? std::nullopt : gaussian::with_long_sums_defined(density);
  return gaussian::Answerer(sparser ? *sparser : density, request, context).answer();
}

}  // namespace sepset::continuous

#include "runtime/engines/newton/newton.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "runtime/density/energy.hpp"
#include "runtime/engines/newton/discrete_moves.hpp"
#include "runtime/engines/newton/minimizer.hpp"
#include "runtime/engines/newton/skeleton.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {
namespace newton {
namespace {

void require_plain_maximum(const Density& density, const Request& request) {
  std::vector<bool> asked(density.variable_count());
  for_each_variable(request.targets, [&](VarId v) { asked[v] = true; });
  std::vector<VarId> others;
  for (VarId v = 0; v < density.variable_count(); ++v) {
    if (density.roles[v] == Role::hidden && !asked[v]) others.push_back(v);
  }
  if (!others.empty()) {
    throw Failure(NoAnswer::Reason::unsupported,
                  "newton can only maximize, and this map leaves {variables} to integrate out; ask "
                  "for map() over all of them",
                  std::move(others));
  }
  for (const Terms& terms : density.definitions) {
    const VarId child = terms.scope.back()[0];
    if (density.roles[child] != Role::observed) continue;
    throw Failure(NoAnswer::Reason::unsupported,
                  "newton cannot keep to the observation of {variables}, which {term} defines from "
                  "hidden numbers; give it some noise with '~'",
                  {child}, terms.origin);
  }
}

// Names a term that has no value at the point, unless another term rules the point out.
void require_values(const Density& density, std::span<const double> point, const Context& context) {
  std::exception_ptr mistake;
  for (const Terms& terms : density.terms) {
    try {
      if (sum_at({&terms, 1}, point, context) == kInfinity) return;
    } catch (const Undefined&) {
      if (!mistake) mistake = std::current_exception();
    }
  }
  if (mistake) std::rethrow_exception(mistake);
}

// The search over the hidden finite variables and counts, around that over the numbers.
class ModeSearch {
 public:
  ModeSearch(const Density& density, const NewtonOptions& options, const Context& context)
      : density_(density),
        options_(options),
        context_(context),
        minimizer_(density, options, context) {
    for (const Array& array : density.arrays) {
      for (VarId v = array.range.first; array.support <= Support::count && v < array.range.end();
           ++v) {
        if (density.roles[v] != Role::hidden) continue;
        discrete_.push_back(v);
        combinations_ *= array.support == Support::finite ? array.size : kInfinity;
      }
    }
    for (const Terms& terms : density.terms) instances_ += static_cast<double>(terms.count);
  }

  Minimum run() {
    constexpr double kMostCombinations = 4096;
    constexpr double kMostInstancesInAll = 2e7;
    if (discrete_.empty()) return descend();
    if (combinations_ <= kMostCombinations && combinations_ * instances_ <= kMostInstancesInAll)
      return enumerate();
    if (!density_.definitions.empty()) {
      throw Failure(NoAnswer::Reason::unsupported,
                    "newton cannot search so many states of {variables} beside the recursive "
                    "definition in {term}; observe them, or ask for marginals or a summary",
                    discrete_, density_.definitions[0].origin);
    }
    return alternate();
  }

  [[nodiscard]] std::size_t steps() { return minimizer_.descent().steps(); }

 private:
  [[nodiscard]] State states_of(VarId v) const { return density_.array_of(v).size; }

  static bool is_better(const Minimum& one, const Minimum& other) {
    const auto rank = [](const Minimum& found) {
      return std::tuple(found.energy == kInfinity, found.failure.has_value(), found.energy);
    };
    return rank(one) < rank(other);
  }

  static bool displaces(const Minimum& second, const Minimum& first) {
    return !second.failure && second.energy < first.energy - 1e-9 * (1 + std::abs(first.energy));
  }

  // A rate or a scale of 1 can lie on a plateau, far from the data's own.
  Minimum with_other_scales(Minimum failed) {
    const Objective& objective = minimizer_.objective();
    for (const double scale : {1e-3, 1e3}) {
      Point point = minimizer_.start();
      bool changed = false;
      for (std::size_t i = 0; i < objective.unknowns().size(); ++i) {
        if (objective.support(i) != Support::positive) continue;
        point[objective.unknowns()[i]] = scale;
        changed = true;
      }
      if (!changed) break;
      Minimum found = minimizer_.minimize(std::move(point), true);
      if (found.converged && displaces(found, failed)) return found;
    }
    return failed;
  }

  Minimum descend() {
    Minimum plain = minimizer_.minimize(minimizer_.start(), true);
    if (minimizer_.is_guided() || options_.iterations) return plain;
    if (plain.failure) return with_other_scales(std::move(plain));
    const std::optional<Density> skeleton = skeleton_of(density_);
    if (!skeleton || context_.should_stop()) return plain;
    // It is only a start, so it need not be exact.
    const NewtonOptions rough{.iterations = 50, .tolerance = 1e-3};
    Minimizer along_tree(*skeleton, rough, context_);
    Minimum second =
        minimizer_.minimize(along_tree.minimize(along_tree.start(), true).point, false);
    return displaces(second, plain) ? second : plain;
  }

  Minimum enumerate() {
    Point point = minimizer_.start();
    Minimum best{point};
    bool converged = true;
    for (std::size_t k = 0; k < static_cast<std::size_t>(combinations_); ++k) {
      context_.report("newton", static_cast<double>(k) / combinations_);
      std::size_t rest = k;
      for (const VarId v : discrete_) {
        point[v] = static_cast<double>(rest % states_of(v));
        rest /= states_of(v);
      }
      Minimum found = minimizer_.minimize(point, true);
      converged = converged && (found.converged || found.failure || found.energy == kInfinity);
      if (found.energy < best.energy) best = std::move(found);
      if (context_.should_stop()) break;
    }
    best.converged = converged;
    return best;
  }

  // From the start alone if there is one, and else from several draws.
  Minimum alternate() {
    constexpr double kInstancesInAll = 1e6;
    DiscreteMoves moves(density_, discrete_, context_);
    const bool has_states =
        std::ranges::any_of(discrete_, [&](VarId v) { return !std::isnan(density_.values[v]); });
    if (has_states && !minimizer_.is_guided())
      return alternate_from(minimizer_.minimize(minimizer_.start(), true).point, moves);
    const auto runs = static_cast<std::uint64_t>(
        minimizer_.is_guided() ? 1 : std::clamp(kInstancesInAll / instances_, 2.0, 10.0));
    Minimum best{minimizer_.start()};
    for (std::uint64_t run = 0; run < runs && !context_.should_stop(); ++run) {
      context_.report("newton", static_cast<double>(run) / static_cast<double>(runs));
      Minimum found = alternate_from(
          run == 0 ? minimizer_.start() : drawn(Random(context_.seed).keyed(run)), moves);
      if (is_better(found, best)) best = std::move(found);
    }
    return best;
  }

  // The numbers that suit random states lie close together. So each is then moved by about its
  // spread given one state, which lets the components of a mixture part.
  Point drawn(Random random) {
    Point point = minimizer_.start();
    for (const VarId v : discrete_) {
      if (density_.array_of(v).support == Support::finite) point[v] = random.below(states_of(v));
    }
    Minimum found = minimizer_.minimize(point, true);
    if (found.failure || found.energy == kInfinity) return point;
    const Objective& objective = minimizer_.objective();
    const std::span<const double> curvatures = minimizer_.descent().diagonal(found.point);
    Buffer<double> step(objective.unknowns().size(), 0.0);
    const double states_each =
        static_cast<double>(discrete_.size()) / static_cast<double>(step.size());
    for (std::size_t i = 0; i < step.size(); ++i) {
      if (curvatures[i] > 0 && objective.support(i) != Support::simplex)
        step[i] = (2 * random.uniform() - 1) * std::sqrt(states_each / curvatures[i]);
    }
    objective.move(found.point, step, 1, point);
    return point;
  }

  Minimum alternate_from(Point point, DiscreteMoves& moves) {
    constexpr int kMostRounds = 200;
    moves.improve(point);
    Minimum found{std::move(point)};
    for (int round = 0; round < kMostRounds; ++round) {
      found = minimizer_.minimize(std::move(found.point), false);
      if (context_.should_stop() || !moves.improve(found.point)) return found;
    }
    found.energy = minimizer_.objective().true_energy(found.point);
    found.converged = false;
    return found;
  }

  const Density& density_;
  const NewtonOptions& options_;
  const Context& context_;
  Minimizer minimizer_;
  std::vector<VarId> discrete_;
  double combinations_ = 1;
  double instances_ = 1;
};

}  // namespace
}  // namespace newton

Outcome solve_newton(const Density& density, const Request& request, const NewtonOptions& options,
                     const Context& context) {
  newton::require_plain_maximum(density, request);
  constexpr double kBytesPerVariable = 120;
  context.require_memory(kBytesPerVariable * density.variable_count(), "Newton's method");
  newton::ModeSearch search(density, options, context);
  newton::Minimum found = search.run();
  if (found.failure) throw Failure(*found.failure);
  Buffer<double>& point = found.point;
  point.resize(density.variable_count());
  if (!std::isfinite(found.energy)) {
    context.throw_if_stopped();
    if (!density.definitions.empty()) {
      Definer(pointers_to(density.definitions), density.variable_count(), context)
          .define(point.data());
    }
    newton::require_values(density, point, context);
    throw NoAnswer(NoAnswer::Reason::none_found,
                   "newton found no point of positive weight to start from; give one with "
                   "'using newton(start = ...)'");
  }
  if (!density.outputs.empty())
    Definer(pointers_to(density.outputs), density.variable_count(), context).define(point.data());

  Outcome outcome;
  outcome.summary.stopped = context.should_stop();
  outcome.summary.converged = found.converged;
  outcome.summary.iterations = search.steps();
  outcome.value = found.energy + density.constant;
  for_each_variable(request.targets, [&](VarId v) { outcome.numbers.push_back(point[v]); });
  outcome.point = std::move(point);
  return outcome;
}

}  // namespace sepset::continuous

#include "runtime/engines/newton/minimizer.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/support/random.hpp"

namespace sepset::continuous::newton {
namespace {

constexpr std::size_t kUsualSteps = 1000;
constexpr double kFirstWidth = 0.1;

// The unknowns whose size is at least a share of the greatest.
template <class Size>
std::vector<VarId> foremost(std::span<const VarId> unknowns, double share, Size size) {
  double greatest = 0;
  for (std::size_t i = 0; i < unknowns.size(); ++i) greatest = std::max(greatest, size(i));
  std::vector<VarId> found;
  for (std::size_t i = 0; i < unknowns.size(); ++i) {
    if (size(i) > 0 && size(i) >= share * greatest) found.push_back(unknowns[i]);
  }
  return found;
}

Failure improper(std::vector<VarId> variables) {
  return {NoAnswer::Reason::unsupported,
          "the posterior looks improper: nothing holds {variables} in a direction in which the "
          "energy is flat or falls without end; add a prior or an observation, or give a 'start' "
          "if it is flat only here",
          std::move(variables)};
}

}  // namespace

Minimizer::Minimizer(const Density& density, const NewtonOptions& options, const Context& context)
    : options_(options),
      objective_(density, Objective::Goal::energy, context),
      descent_(objective_),
      guided_(std::ranges::any_of(objective_.unknowns(),
                                  [&](VarId v) { return !std::isnan(density.values[v]); })) {}

Point Minimizer::start() const {
  const Density& density = objective_.density();
  Point point(objective_.point_size(), 0.0);
  for (const Array& array : density.arrays) {
    const double usual = array.support == Support::positive      ? 1
                         : array.support == Support::probability ? 0.5
                         : array.support == Support::simplex     ? 1.0 / array.size
                                                                 : 0;
    for (VarId v = array.range.first; v < array.range.end(); ++v)
      point[v] = std::isnan(density.values[v]) ? usual : density.values[v];
  }
  return point;
}

double Minimizer::tolerance() const { return options_.tolerance.value_or(1e-12 * descent_.unit()); }

void Minimizer::leave_edges(Point& point) const {
  constexpr double kInside = 1e-3;
  for (std::size_t i = 0; i < objective_.unknowns().size(); ++i) {
    double& x = point[objective_.unknowns()[i]];
    if (objective_.scale(point, i) <= 0) x = x <= 0 ? kInside : 1 - kInside;
  }
  objective_.normalize(point);
}

// Moves the point strictly inside the hard limits, if it can.
bool Minimizer::pass_limits(Point& point) {
  constexpr std::size_t kStepsPerMargin = 12;
  if (!objective_.has_limits() || std::isfinite(objective_.value(point))) return true;
  if (!repair_) {
    violation_ = std::make_unique<Objective>(objective_.density(), Objective::Goal::feasibility,
                                             objective_.context());
    repair_ = std::make_unique<Descent>(*violation_);
  }
  for (const double margin : {1.0, 1e-2, 1e-5, 1e-9}) {
    repair_->restart(kStepsPerMargin);
    for (std::size_t k = 0; k < kStepsPerMargin; ++k) {
      objective_.context().throw_if_stopped();
      const double barrier = std::exchange(objective_.setting(point, Objective::barrier), 0);
      objective_.setting(point, Objective::width) = margin;
      repair_->step(point, false);
      objective_.setting(point, Objective::barrier) = barrier;
      objective_.setting(point, Objective::width) = kFirstWidth;
      if (std::isfinite(objective_.value(point))) return true;
    }
  }
  return false;
}

// Finds a point near the given one from which a descent can begin.
bool Minimizer::enter(Point& point) {
  constexpr std::uint64_t kTries = 8;
  leave_edges(point);
  objective_.setting(point, Objective::width) = kFirstWidth;
  objective_.setting(point, Objective::barrier) = 1;
  const Point given = point;
  Buffer<double> step(objective_.unknowns().size());
  for (std::uint64_t attempt = 0; attempt < kTries; ++attempt) {
    const Random random(attempt);
    for (std::size_t i = 0; i < step.size(); ++i) {
      const double share = random.uniform_at(i);
      step[i] = attempt < 3 ? 0.1 + 0.3 * share : 2 * share - 1;
      step[i] *= objective_.scale(given, i);
    }
    if (attempt > 0) objective_.move(given, step, attempt == 2 || attempt > 5 ? 10 : 1, point);
    if (!pass_limits(point) || !descent_.begin(point)) continue;
    objective_.setting(point, Objective::barrier) =
        descent_.unit() * (objective_.has_limits() && !guided_ ? 1e-2 : 1e-4);
    return true;
  }
  point = given;
  return false;
}

// A low barrier lets the point jam against its limits, one after the other. A high one may outweigh
// the energy. So it is raised only while the descent does not end.
void Minimizer::find_centre(Point& point) {
  constexpr std::size_t kPatience = 30;
  for (int raises = 0; raises < 4; ++raises) {
    const double height = objective_.setting(point, Objective::barrier);
    if (descent_.run(point, height, false, kPatience) != Ending::spent || !descent_.is_blocked())
      return;
    objective_.setting(point, Objective::barrier) = height * 30;
  }
}

// Moves a little way along the direction, to the lower side, and returns how far.
double Minimizer::kick(Point& point, const Descent::Weakest& weakest) {
  const double reach = descent_.length(point, weakest.direction);
  double t = 0.1 / reach;
  if (weakest.curvature > 0) t = std::min(t, std::sqrt(descent_.unit() / weakest.curvature));
  Point one;
  Point other;
  for (int tries = 0; tries < 20; ++tries, t /= 4) {
    objective_.move(point, weakest.direction, t, one);
    objective_.move(point, weakest.direction, -t, other);
    const double ahead = objective_.value(one);
    const double behind = objective_.value(other);
    if (!std::isfinite(ahead) && !std::isfinite(behind)) continue;
    point = !std::isfinite(ahead) || (std::isfinite(behind) && behind < ahead) ? other : one;
    return t * reach;
  }
  return 0;
}

// Descends to a minimum. Where the Hessian does not show that it is one, the point is kicked: it
// then falls further (a saddle), stays where it lands (a flat direction), or comes back.
Descent::Ending Minimizer::settle(Minimum& found, bool refuses_flat) {
  constexpr double kClearCurvature = 1e-9;
  Point& point = found.point;
  const bool polish = !options_.tolerance;
  Ending ending = descent_.run(point, tolerance(), polish);
  while (ending <= Ending::loose) {
    const std::optional<Descent::Weakest> weakest = descent_.weakest(point);
    if (!weakest) return Ending::stalled;
    // The barrier's push can lend a little curvature to a direction that has none.
    const double lent =
        objective_.has_barrier() ? objective_.setting(point, Objective::barrier) : 0;
    if (refuses_flat ? ending == Ending::settled &&
                           weakest->curvature > kClearCurvature + lent / descent_.unit()
                     : weakest->curvature > -kClearCurvature) {
      break;
    }
    const double before = objective_.value(point);
    const double margin = 1e-10 * (descent_.unit() + std::abs(before)) + 10 * tolerance();
    Point other = point;
    const double distance = kick(other, *weakest);
    if (distance == 0) return Ending::stalled;
    ending = descent_.run(other, 1e-12 * descent_.unit(), true);
    const double after = objective_.value(other);
    if (after < before - margin || ending == Ending::runaway) {
      point = std::move(other);
      continue;
    }
    if (ending == Ending::spent) break;
    const std::span<const VarId> unknowns = objective_.unknowns();
    Buffer<double> change(unknowns.size());
    for (std::size_t i = 0; i < change.size(); ++i)
      change[i] = other[unknowns[i]] - point[unknowns[i]];
    if (refuses_flat && after <= before + margin &&
        descent_.length(point, change) > 0.25 * distance) {
      found.failure = improper(foremost(unknowns, 1e-3, [&](std::size_t i) {
        return std::abs(change[i]) / objective_.scale(point, i);
      }));
    }
    return found.failure || weakest->curvature > -1e-4 ? Ending::settled : Ending::stalled;
  }
  return ending;
}

// An unknown that was still closing in on 0 or 1 as the last of the barrier or the rounding faded
// belongs there.
void Minimizer::snap(Point& point, const Point& before) {
  Point snapped = point;
  for (std::size_t i = 0; i < objective_.unknowns().size(); ++i) {
    const VarId v = objective_.unknowns()[i];
    const double edge = objective_.support(i) == Support::probability ? std::round(point[v]) : 0;
    if (std::abs(point[v] - edge) <= 0.5 * std::abs(before[v] - edge)) snapped[v] = edge;
  }
  objective_.normalize(snapped);
  const double energy = objective_.true_energy(point);
  const double there = objective_.true_energy(snapped);
  if (std::isfinite(there) && there <= energy + 1e-13 * (descent_.unit() + std::abs(energy)))
    point = std::move(snapped);
}

// What the rounding adds to the energy.
double Minimizer::excess_at(Point& point) {
  if (!objective_.has_kinks()) return 0;
  const double barrier = std::exchange(objective_.setting(point, Objective::barrier), 0);
  const double excess = std::abs(objective_.value(point) - objective_.true_energy(point));
  objective_.setting(point, Objective::barrier) = barrier;
  return excess;
}

Descent::Ending Minimizer::fade(Minimum& found) {
  constexpr std::size_t kQuickStage = 2;
  constexpr std::size_t kSlowStage = 8;
  constexpr std::size_t kManyUnknowns = 1000;
  Point& point = found.point;
  const double unit = descent_.unit();
  const double last_barrier = objective_.has_barrier() ? 1e-12 * unit : kInfinity;
  const auto unknowns = static_cast<double>(objective_.unknowns().size());
  Point before = point;
  double factor = 0.1;
  // Among thousands of sharp kinks, some cut every step short. The last digits are then left.
  bool laboured = false;
  double excess = 0;
  while (true) {
    excess = excess_at(point);
    double& barrier = objective_.setting(point, Objective::barrier);
    double& width = objective_.setting(point, Objective::width);
    const double negligible = (laboured ? 3e-6 : 1e-9) * unit * unknowns;
    const bool sharp = excess == 0 || width < 1e-13 || (excess <= negligible && width < 2e-5);
    if (sharp && barrier <= last_barrier) break;
    if (barrier > last_barrier) barrier *= factor;
    if (!sharp) width *= std::max(factor, 0.01);
    double enough = objective_.has_barrier() ? barrier * 0.1 : kInfinity;
    if (!sharp) enough = std::min(enough, excess * factor * 0.03);
    if (laboured) enough = std::max(enough, excess * factor * 0.03);
    before = point;
    const std::size_t steps = descent_.steps();
    const Ending ending = descent_.run(point, enough, false);
    if (ending >= Ending::runaway) return ending;
    const std::size_t taken = descent_.steps() - steps;
    factor = taken <= kQuickStage ? 1e-3 : 0.1;
    laboured = laboured || (taken > kSlowStage && excess > 0 && unknowns > kManyUnknowns);
  }
  const Ending ending = laboured ? descent_.run(point, std::max(excess * 0.01, tolerance()), false)
                                 : settle(found, false);
  if (ending <= Ending::loose) snap(point, before);
  return ending;
}

std::optional<Failure> Minimizer::why_endless(Point& point, const Point& first, Ending ending) {
  const std::span<const VarId> unknowns = objective_.unknowns();
  const auto distance = [&](const Point& at, std::size_t i) {
    return objective_.support(i) == Support::real ? std::abs(at[unknowns[i]])
                                                  : objective_.scale(at, i);
  };
  // At a mode on the edge, all the curvature near it would be the barrier's.
  const double barrier = objective_.setting(point, Objective::barrier);
  const std::span<const double> curvatures = descent_.diagonal(point);
  std::vector<VarId> collapsed = foremost(unknowns, 1, [&](std::size_t i) {
    const double left = distance(point, i);
    const bool limited = objective_.support(i) != Support::real || objective_.has_limits();
    const bool steep = !(left * left * std::abs(curvatures[i]) <= 10 * barrier);
    return limited && left < 1e-6 * distance(first, i) && (steep || left < 1e-50) ? 1.0 : 0.0;
  });
  if (!collapsed.empty()) {
    return Failure(NoAnswer::Reason::unsupported,
                   "there is no mode: the density grows without bound towards the edge of the "
                   "range of {variables}; use a prior that vanishes there, or ask for a mean or a "
                   "summary",
                   std::move(collapsed));
  }
  std::vector<VarId> gone = foremost(unknowns, 0.01, [&](std::size_t i) {
    return std::abs(point[unknowns[i]] - first[unknowns[i]]);
  });
  if (ending != Ending::runaway || gone.empty()) return std::nullopt;
  return improper(std::move(gone));
}

Minimum Minimizer::minimize(Point point, bool fresh) {
  Minimum found{std::move(point)};
  if (objective_.unknowns().empty()) {
    const double energy = objective_.true_energy(found.point);
    if (std::isfinite(energy)) found.energy = energy;
    found.converged = true;
    return found;
  }
  descent_.restart(options_.iterations.value_or(kUsualSteps));
  if (!enter(found.point)) return found;
  try {
    descend(found, fresh);
  } catch (const NoAnswer& refusal) {
    // A solver was cut short. The point is still the best so far.
    if (refusal.reason() != NoAnswer::Reason::stopped) throw;
  }
  found.energy = objective_.true_energy(found.point);
  return found;
}

void Minimizer::descend(Minimum& found, bool fresh) {
  const Point first = found.point;
  // Effects that all start at 0 would draw their scale down into the neck of its funnel.
  const auto is_real = [&](VarId v) {
    return objective_.density().array_of(v).support == Support::real;
  };
  if (fresh && !guided_ && objective_.has_barrier() &&
      std::ranges::any_of(objective_.unknowns(), is_real)) {
    for (int k = 0; k < 2; ++k) descent_.step(found.point, true);
  }
  if (objective_.has_limits()) find_centre(found.point);
  Ending ending = settle(found, true);
  if (ending <= Ending::stalled && !found.failure &&
      (objective_.has_barrier() || objective_.has_kinks())) {
    if (ending == Ending::stalled) found.failure = why_endless(found.point, first, ending);
    if (!found.failure) ending = fade(found);
  }
  found.converged = ending <= Ending::loose;
  const bool cut_short =
      ending == Ending::spent && (options_.iterations || objective_.context().should_stop());
  if (!found.converged && !found.failure && !cut_short)
    found.failure = why_endless(found.point, first, ending);
}

}  // namespace sepset::continuous::newton

#include "runtime/engines/mcmc/potential.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/calculus.hpp"

namespace sepset::continuous {

Potential::Potential(const Density& density, std::span<const VarId> moved,
                     std::span<const VarId> summed, bool recentres, const Context& context)
    : chart_(std::make_shared<const Chart>(
          density, moved, summed, recentres ? Chart::Form::tuned : Chart::Form::centred, context)),
      point_(chart_->point),
      summer_(density, summed, point_, *chart_->builder, context),
      maps_(chart_->maps_and(density.definitions), static_cast<VarId>(point_.size()), context),
      inverses_(pointers_to(chart_->inverses), static_cast<VarId>(point_.size()), context),
      slopes_(point_.size(), 0.0),
      work_(summer_.work() + 2.5 * maps_.work() + 2 * static_cast<double>(dimension())) {
  for (const Terms& terms : summer_.others()) add(chart_->in_logarithms(terms), true, context);
  for (const Terms& terms : chart_->volumes) add(terms, true, context);
  for (const Terms& terms : summer_.weighted()) add(chart_->in_logarithms(terms), false, context);
  for (const Chart::Recentred& group : chart_->recentred) {
    priors_.emplace_back(group.prior, std::span(&group.prior.formula, 1), context);
    regressions_.emplace_back(group.prior.count);
  }
  for (const VarId v : moved) {
    if (chart_->logarithms[v].entry != kNone) bounded_.push_back(v);
  }
  for (VarId v = 0; v < chart_->live.size(); ++v) {
    if (chart_->live[v]) append_variable(sloped_, v);
  }
}

void Potential::add(const Terms& terms, bool counts, const Context& context) {
  const auto moves = [&](const IndexColumn& column) {
    return column[0] < chart_->live.size() && has_marked(column, terms.count, chart_->live);
  };
  if (std::ranges::none_of(terms.scope, moves)) return;
  std::vector<Scalar> outputs{counts ? terms.formula : 0.0};
  std::vector<std::uint32_t> columns;
  std::vector<Slope> slopes = slopes_of(*chart_->builder, terms.formula);
  std::erase_if(slopes, [&](const Slope& slope) { return !moves(terms.scope[slope.column]); });
  const std::size_t spread = std::ranges::stable_partition(slopes, [&](const Slope& slope) {
                               return is_single(terms.scope[slope.column]);
                             }).size();
  for (const Slope& slope : slopes) {
    outputs.push_back(slope.value);
    columns.push_back(slope.column);
    work_ += (is_single(terms.scope[slope.column]) ? 0.1 : 0.6) * static_cast<double>(terms.count);
  }
  parts_.push_back({Tape(terms, outputs, context, outputs.size() - spread), std::move(columns)});
  work_ += parts_.back().tape.work();
}

void Potential::locate(double* u) {
  inverses_.define(point_.data());
  for (const VarId v : chart_->coordinates) *u++ = point_[v];
}

void Potential::move_to(const double* u) {
  for (const VarId v : chart_->coordinates) point_[v] = *u++;
  maps_.define(point_.data());
}

double Potential::evaluate(const double* u, double* gradient) {
  move_to(u);
  return differentiate(gradient);
}

double Potential::differentiate(double* gradient) {
  for (const VarRange range : sloped_) std::fill_n(&slopes_[range.first], range.count, 0.0);
  double energy = summer_.weigh(point_.data());
  for (Part& part : parts_) {
    Tape& tape = part.tape;
    const std::vector<IndexColumn>& scope = tape.plate().scope;
    tape.run(point_.data(), [&] {
      energy += tape.sum(0);
      for (std::size_t k = 0; k < part.columns.size(); ++k)
        tape.scatter(k + 1, scope[part.columns[k]], slopes_.data());
    });
  }
  if (!std::isfinite(energy)) return energy;
  maps_.pull_back(point_.data(), slopes_.data());
  for (const VarId v : chart_->coordinates) *gradient++ = slopes_[v];
  return energy;
}

void Potential::complete(Random& random) {
  constexpr double kBelowOne = 1 - 0x1p-53;
  for (const VarId v : bounded_) {
    const double x = std::max(point_[v], std::numeric_limits<double>::min());
    point_[v] = chart_->logarithms[v].odds ? std::min(x, kBelowOne) : x;
  }
  summer_.weigh(point_.data());
  summer_.draw(point_.data(), random);
}

template <class Visit>
void Potential::for_each_pull(std::size_t group, Visit visit) {
  Regression* next = regressions_[group].data();
  Tape& tape = priors_[group];
  tape.run(point_.data(), [&] {
    const std::span<const VarId> zs = tape.variables(chart_->recentred[group].z);
    for (std::size_t i = 0; i < zs.size(); ++i)
      visit(*next++, point_[zs[i]], slopes_[zs[i]] - tape[0][i]);
  });
}

double Potential::note(const double* u, Random& random) {
  constexpr std::size_t kMostProbes = 6;
  constexpr double kNudge = 1e-3;
  const std::size_t groups = priors_.size();
  for (std::size_t g = 0; g < groups; ++g) {
    for_each_pull(g, [](Regression& own, double z, double slope) {
      own.last_z = z;
      own.last_slope = slope;
      if (!std::isfinite(slope)) return;
      ++own.count;
      own.z += (z - own.z) / own.count;
      own.slope += (slope - own.slope) / own.count;
    });
  }
  // The groups are nudged apart, since one's effect on another's slopes would be noise.
  Buffer<double> gradient(dimension());
  const std::size_t probes = std::min(groups, kMostProbes);
  for (std::size_t probe = 0; probe < probes; ++probe) {
    for (std::size_t i = 0; i < dimension(); ++i) point_[chart_->coordinates[i]] = u[i];
    for (std::size_t g = probe; g < groups; g += probes) {
      const Chart::Recentred& group = chart_->recentred[g];
      for (VarId i = 0; i < group.prior.count; ++i)
        point_[group.coordinates + i] += random.below(2) == 0 ? kNudge : -kNudge;
    }
    maps_.define(point_.data());
    if (!std::isfinite(differentiate(gradient.data()))) continue;
    for (std::size_t g = probe; g < groups; g += probes) {
      for_each_pull(g, [](Regression& own, double z, double slope) {
        if (!std::isfinite(slope - own.last_slope)) return;
        own.squares += (z - own.last_z) * (z - own.last_z);
        own.products += (z - own.last_z) * (slope - own.last_slope);
      });
    }
  }
  return static_cast<double>(probes + 1) * work_;
}

void Potential::recentre() {
  // A nearly constant slope would put y far away, where the line no longer holds.
  constexpr double kFarthest = 4;
  for (std::size_t g = 0; g < priors_.size(); ++g) {
    const Chart::Recentred& group = chart_->recentred[g];
    for (VarId i = 0; i < group.prior.count; ++i) {
      const Regression own = std::exchange(regressions_[g][i], {});
      const double q = own.products / own.squares;
      if (!std::isfinite(q)) continue;
      point_[group.precisions + i] = std::max(q, 0.0);
      const double reach = q > 0 ? kFarthest / std::sqrt(q) : 0;
      point_[group.measurements + i] =
          own.z - (q > 0 ? std::clamp(own.slope / q, -reach, reach) : 0);
    }
  }
}

}  // namespace sepset::continuous

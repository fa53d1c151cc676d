#include "runtime/engines/mcmc/potential.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/density/calculus.hpp"

namespace sepset::continuous {

Potential::Potential(const Density& density, std::span<const VarId> moved,
                     std::span<const VarId> summed, bool recentres, const Context& context)
    : chart_(std::make_shared<const Chart>(density, moved, summed, recentres, context)),
      point_(chart_->point),
      summer_(density, summed, point_, *chart_->builder, context),
      maps_(chart_->maps_and(density.definitions), static_cast<VarId>(point_.size()), context),
      inverses_(pointers_to(chart_->inverses), static_cast<VarId>(point_.size()), context),
      slopes_(point_.size(), 0.0),
      work_(summer_.work() + 2.5 * maps_.work() + 2 * static_cast<double>(dimension())) {
  for (const Terms& terms : summer_.others()) add(terms, true, context);
  for (const Terms& terms : chart_->volumes) add(terms, true, context);
  for (const Terms& terms : summer_.weighted()) add(terms, false, context);
  for (const Chart::Recentred& group : chart_->recentred) {
    priors_.emplace_back(group.prior, std::span(&group.prior.formula, 1), context);
    regressions_.resize(regressions_.size() + group.prior.count);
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

void Potential::draw_summed(Random& random) {
  summer_.weigh(point_.data());
  summer_.draw(point_.data(), random);
}

void Potential::note() {
  ++noted_;
  Regression* next = regressions_.data();
  for (std::size_t g = 0; g < priors_.size(); ++g) {
    Tape& tape = priors_[g];
    tape.run(point_.data(), [&] {
      const std::span<const VarId> zs = tape.variables(chart_->recentred[g].z);
      for (std::size_t i = 0; i < zs.size(); ++i) {
        Regression& own = *next++;
        const double z = point_[zs[i]];
        const double slope = slopes_[zs[i]] - tape[0][i];
        const double step = z - own.z;
        own.z += step / noted_;
        own.slope += (slope - own.slope) / noted_;
        own.squares += step * (z - own.z);
        own.products += step * (slope - own.slope);
      }
    });
  }
}

void Potential::recentre() {
  // A nearly constant slope would put y far away, where the line no longer holds.
  constexpr double kFarthest = 4;
  Regression* next = regressions_.data();
  for (const Chart::Recentred& group : chart_->recentred) {
    for (VarId i = 0; i < group.prior.count; ++i) {
      const Regression own = std::exchange(*next++, {});
      const double q = own.products / own.squares;
      if (!std::isfinite(q)) continue;
      point_[group.precisions + i] = std::max(q, 0.0);
      const double reach = q > 0 ? kFarthest / std::sqrt(q) : 0;
      point_[group.measurements + i] =
          own.z - (q > 0 ? std::clamp(own.slope / q, -reach, reach) : 0);
    }
  }
  noted_ = 0;
}

}  // namespace sepset::continuous

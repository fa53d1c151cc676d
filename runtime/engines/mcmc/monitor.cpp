#include "runtime/engines/mcmc/monitor.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/posterior/convergence.hpp"

namespace sepset::continuous {
namespace {

Convergence judged_by_ranks(std::span<const double> draws, std::size_t chains, RankJudge& judge) {
  std::vector<std::uint32_t> order(draws.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint32_t i) { return draws[i]; });
  // Rounding alone may move the energy of a uniform posterior.
  const double least = draws[order.front()];
  if (draws[order.back()] - least <= 1e-11 * std::abs(least))
    return {1, static_cast<double>(draws.size() * chains)};
  return judge.judge(draws, order);
}

}  // namespace

Monitor::Monitor(const Density& density, const Unknowns& unknowns, std::size_t chains,
                 const Context& context) {
  constexpr std::size_t kMostArrays = 32;
  for (std::span<const VarId> rest = unknowns.numbers;
       !rest.empty() && arrays_.size() < kMostArrays;) {
    const Array& array = density.array_of(rest[0]);
    const std::size_t count = std::ranges::lower_bound(rest, array.range.end()) - rest.begin();
    if (array.support != Support::simplex) arrays_.push_back(rest.first(count));
    rest = rest.subspan(count);
  }
  Series series;
  for (const Terms& terms : density.terms)
    series.tapes.emplace_back(terms, std::span(&terms.formula, 1), context);
  series.values.resize(1 + arrays_.size());
  chains_.assign(chains, series);
}

void Monitor::record(std::size_t chain, const double* point) {
  constexpr std::size_t kLongest = 1024;
  Series& own = chains_[chain];
  if (own.seen++ % own.stride != 0) return;
  if (own.values[0].size() == kLongest) {
    own.stride *= 2;
    for (std::vector<double>& values : own.values) {
      for (std::size_t i = 1; i < kLongest / 2; ++i) values[i] = values[2 * i];
      values.resize(kLongest / 2);
    }
  }
  double energy = 0;
  for (Tape& tape : own.tapes) tape.run(point, [&] { energy += tape.sum(0); });
  // A draw may be rounded onto a pole of its density.
  own.values[0].push_back(std::isfinite(energy) ? energy : -std::numeric_limits<double>::max() / 4);
  for (std::size_t k = 0; k < arrays_.size(); ++k) {
    double sum = 0;
    for (const VarId v : arrays_[k]) sum += std::abs(point[v]);
    own.values[k + 1].push_back(std::isfinite(sum) ? sum : 0);
  }
}

Monitor::Report Monitor::report() const {
  const std::size_t length = chains_[0].values[0].size();
  Report report;
  if (length < kShortestChain) return report;
  std::vector<double> energies;
  for (const Series& own : chains_)
    energies.insert(energies.end(), own.values[0].begin(), own.values[0].end());
  RankJudge together(energies.size(), chains_.size());
  report.r_hat = judged_by_ranks(energies, chains_.size(), together).r_hat;

  RankJudge alone(length, 1);
  for (std::size_t k = 0; k <= arrays_.size(); ++k) {
    double ess = 0;
    for (const Series& own : chains_) ess += judged_by_ranks(own.values[k], 1, alone).ess;
    report.ess = std::min(report.ess, ess);
  }
  // Thinned draws that look independent say nothing of those between them.
  const auto count = static_cast<double>(energies.size());
  if (chains_[0].stride == 1 || report.ess < count / 2)
    report.sweeps_per_draw = static_cast<double>(chains_[0].stride) * count / report.ess;
  return report;
}

}  // namespace sepset::continuous

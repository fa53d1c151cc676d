#include "compiler/causality/strata.hpp"

#include <cmath>

namespace sepset::causality {
namespace {

// Counts a row in its stratum, which it returns.
Index tally(Strata& strata, std::span<const Index> states, double weight) {
  const Index stratum = strata.states.add(states);
  if (stratum == strata.weights.size()) strata.weights.push_back(0);
  strata.weights[stratum] += weight;
  return stratum;
}

void add_to_total(Strata& strata, Index stratum, double amount) {
  strata.totals.resize(strata.weights.size());
  strata.totals[stratum] += amount;
}

}  // namespace

Stratifier::Stratifier(const Frequencies& frequencies, const Context& context)
    : frequencies_(frequencies), context_(context), key_(width()) {
  // Only the weights' ratios matter, and these cannot overflow in a sum.
  const double unit = std::ranges::max(frequencies.weights);
  Budget budget(kInfinity, context);
  for (std::size_t row = 0; row < frequencies.weights.size(); ++row) {
    for (Index c = 0; c < width(); ++c) key_[c] = frequencies.columns[c][row];
    const double weight = frequencies.weights[row] / std::exp2(std::ilogb(unit));
    if (weight == 0) continue;
    const Index stratum = tally(rows_, key_, weight);
    if (frequencies.measured != kNone) {
      add_to_total(rows_, stratum, weight * frequencies.measurements[row]);
    }
    budget.spend(width());
  }
}

std::vector<Index> Stratifier::columns_of(const Nodes& variables) const {
  const Nodes& all = frequencies_.variables;
  std::vector<Index> columns;
  for (const Node v : variables) {
    if (v != frequencies_.measured)
      columns.push_back(std::ranges::lower_bound(all, v) - all.begin());
  }
  return columns;
}

const Strata& Stratifier::by(const Nodes& variables) {
  const auto [entry, fresh] = made_.try_emplace(columns_of(variables));
  Strata& strata = entry->second;
  if (!fresh) return strata;
  strata.columns = entry->first;
  key_.resize(strata.columns.size());
  Budget budget(kInfinity, context_);
  for (Index row = 0; row < rows_.states.size(); ++row) {
    for (Index i = 0; i < key_.size(); ++i) key_[i] = rows_.states[row][strata.columns[i]];
    strata.of_row.push_back(tally(strata, key_, rows_.weights[row]));
    if (!rows_.totals.empty()) add_to_total(strata, strata.of_row.back(), rows_.totals[row]);
    budget.spend(1 + key_.size());
  }
  return strata;
}

Index Stratifier::find(const Strata& strata, std::span<const Index> states) {
  key_.resize(strata.columns.size());
  for (Index i = 0; i < key_.size(); ++i) key_[i] = states[strata.columns[i]];
  return strata.states.find(key_);
}

}  // namespace sepset::causality

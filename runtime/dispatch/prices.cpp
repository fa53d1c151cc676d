#include "runtime/dispatch/prices.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/recognition/interaction.hpp"

namespace sepset {
namespace {

using Kind = Task::Kind;

double per_factor(const FactorGraph& graph, double price) {
  return price * static_cast<double>(graph.factor_count());
}

// The entries that one message reads: fewer than the table has, where its form allows.
double entries_of_message(const FactorGroup& group, Kind kind) {
  constexpr double kPasses = 6;  // over the labels
  const Tables& tables = group.tables;
  const auto whole = static_cast<double>(tables.sparsity ? tables.numbers(0).size() : tables.size);
  const State labels = group.shape[0];
  if (group.arity() != 2 || group.shape[1] != labels || labels <= kPasses || group.count < 2 ||
      tables.layout == Tables::Layout::packed || tables.sparsity)
    return whole;
  std::vector<double> energies(tables.size);
  for (std::size_t e = 0; e < energies.size(); ++e) energies[e] = tables.energy(0, e);
  const Interaction v = find_form(labels, energies);
  if (v.form == Interaction::Form::general) return whole;
  const bool by_cones = v.form == Interaction::Form::linear && v.cap == kInfinity;
  return std::min(whole, labels * (kPasses + (kind == Kind::map || by_cones ? 0 : v.reach / 2.0)));
}

}  // namespace

double price_of_elimination(const FactorGraph& graph, Kind kind, const ExactCost& cost) {
  constexpr double kPerByte = 0.15;  // of memory that is touched for the first time
  const double per_entry = kind == Kind::marginals ? 0.7 : 0.3;
  return per_factor(graph, 230) + per_entry * cost.entries + kPerByte * cost.bytes;
}

double price_of_cut(const FactorGraph& graph) { return per_factor(graph, 80); }

double price_of_two_passes(const FactorGraph& graph, Kind kind) {
  constexpr double kPerEntry = 0.6;
  constexpr double kPerSharedEntry = 20;  // for its copy, and the look at its form
  double price = per_factor(graph, 110);
  for (const FactorGroup& group : graph.groups) {
    price += kPerEntry * static_cast<double>(group.count) * entries_of_message(group, kind);
    if (group.arity() > 1)
      price += kPerSharedEntry * static_cast<double>(group.tables.values->size());
  }
  return price;
}

}  // namespace sepset

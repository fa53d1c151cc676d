#include "runtime/engines/graph_cuts/wide_terms.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/support/disjoint_sets.hpp"

namespace sepset::pairwise {

std::optional<WideTerms> WideTerms::from(const FactorGraph& whole, const Context& context) {
  using Role = VariableBlock::Role;
  if (std::ranges::count(whole.blocks, Role::noisy_helper, &VariableBlock::role) > 0)
    return std::nullopt;
  WideTerms terms;
  const reduced::ReducedGraph& graph = terms.graph = reduced::reduce(whole, context, false);
  terms.definitions_.assign(graph.variable_count(), kNone);
  DisjointSets sets(graph.factor_count());
  for (const VariableBlock& block : whole.blocks) {
    for (VarId v = block.range.first; v < block.range.end(); ++v) {
      if (graph.links_of(v).empty()) continue;
      if (block.role == Role::declared) {
        terms.declared.push_back(v);
        continue;
      }
      for (const reduced::Link link : graph.links_of(v)) {
        sets.unite(link.factor, graph.links_of(v)[0].factor);
        const std::span<const reduced::Edge> scope = graph.scope(link.factor);
        if (graph.table_of(link.factor).conditional && scope.back().variable == v &&
            std::ranges::max(scope, {}, &reduced::Edge::variable).variable == v)
          terms.definitions_[v] = link.factor;
      }
      if (terms.definitions_[v] == kNone) return std::nullopt;
    }
  }

  const auto is_helper = [&](const reduced::Edge& e) {
    return terms.definitions_[e.variable] != kNone;
  };
  terms.term_of_.assign(graph.factor_count(), kNone);
  Index count = 0;
  for (Index f = 0; f < graph.factor_count(); ++f) {
    if (graph.scope(f).size() == 2 && std::ranges::none_of(graph.scope(f), is_helper)) {
      terms.pairs.push_back(f);
    } else {
      terms.term_of_[f] = sets.find(f) == f ? count++ : terms.term_of_[sets.find(f)];
    }
  }
  terms.factors = Lists(count, [&](auto add) {
    for (const Index f : terms.definitions_) {
      if (f != kNone) add(terms.term_of_[f], f);
    }
    for (Index f = 0; f < graph.factor_count(); ++f) {
      if (terms.term_of_[f] != kNone && terms.helper_of(f) == kNone) add(terms.term_of_[f], f);
    }
  });
  for (Index term = 0; term < count; ++term) {
    for (const Index f : terms.factors[term]) {
      for (const reduced::Edge& edge : graph.scope(f)) {
        if (!is_helper(edge)) terms.variables.push(edge.variable);
      }
    }
    terms.variables.close();
  }
  terms.variables.drop_repeats(graph.variable_count());
  return terms;
}

std::vector<double> WideTerms::structure(Index term) const {
  std::vector<double> numbers;
  std::unordered_map<VarId, double> places;
  for (const Index f : factors[term]) {
    numbers.push_back(graph.factors[f].table);
    numbers.push_back(graph.factors[f].multiplier);
    for (const reduced::Edge& edge : graph.scope(f))
      numbers.push_back(places.try_emplace(edge.variable, places.size()).first->second);
    const VarId helper = helper_of(f);
    numbers.push_back(helper == kNone ? -1 : -2);
    if (helper != kNone) std::ranges::copy(graph.unary_of(helper), std::back_inserter(numbers));
  }
  return numbers;
}

State WideTerms::helper_state(Index f, const State* x) const {
  const std::span<const reduced::Edge> scope = graph.scope(f);
  const double* energies = graph.energies_of(f);
  if (const reduced::RunIndex* runs = graph.table_of(f).runs) {
    State found = 0;
    runs->for_each_along(scope.size() - 1, graph.point(f, x).data(),
                         [&](State k, std::size_t place) {
                           if (energies[place] < kInfinity) found = k;
                         });
    return found;
  }
  for (const reduced::Edge& edge : scope.first(scope.size() - 1))
    energies += std::size_t{edge.stride} * x[edge.variable];
  return static_cast<State>(std::min_element(energies, energies + scope.back().states) - energies);
}

double WideTerms::energy_at(Index f, const State* x) const {
  const VarId helper = helper_of(f);
  return graph.factor_energy(f, x) + (helper == kNone ? 0 : graph.unary_of(helper)[x[helper]]);
}

double WideTerms::evaluate(Index term, State* x) const {
  double total = 0;
  for (const Index f : factors[term]) {
    if (const VarId helper = helper_of(f); helper != kNone) x[helper] = helper_state(f, x);
    total += energy_at(f, x);
  }
  return total;
}

double WideTerms::change(Index term, VarId v, State state, State* x) const {
  if (x[v] == state) return 0;
  // A heap, with the earliest helper on top and the other factors last.
  thread_local std::vector<std::pair<VarId, Index>> pending;
  pending.clear();
  double gain = 0;
  const auto set = [&](VarId u, State to) {
    for (const reduced::Link link : graph.links_of(u)) {
      const Index f = link.factor;
      if (term_of_[f] != term || f == definitions_[u]) continue;
      const std::pair entry(helper_of(f), f);
      if (entry.first == kNone && std::ranges::count(pending, entry) > 0) continue;
      if (entry.first == kNone) gain -= graph.factor_energy(f, x);
      pending.push_back(entry);
      std::ranges::push_heap(pending, std::greater());
    }
    x[u] = to;
  };
  set(v, state);
  while (!pending.empty()) {
    std::ranges::pop_heap(pending, std::greater());
    const auto [helper, f] = pending.back();
    pending.pop_back();
    if (helper == kNone) {
      gain += graph.factor_energy(f, x);
    } else if (const State to = helper_state(f, x); to != x[helper]) {
      gain += graph.unary_of(helper)[to] - graph.unary_of(helper)[x[helper]];
      set(helper, to);
    }
  }
  return gain;
}

double WideTerms::energy(std::span<State> x) const {
  long double total = 0;
  for (const VarId v : declared) total += graph.unary_of(v)[x[v]];
  for (const Index f : pairs) total += graph.factor_energy(f, x.data());
  for (Index term = 0; term < size(); ++term) total += evaluate(term, x.data());
  return static_cast<double>(total);
}

}  // namespace sepset::pairwise

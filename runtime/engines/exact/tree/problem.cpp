#include "runtime/engines/exact/tree/problem.hpp"

#include "runtime/elimination/tables/listing.hpp"

namespace sepset::exact {

Problem::Problem(const Reduction& reduction, const Relevance& relevance, const Flags& left_out) {
  const Network& network = reduction.network();
  const VarId count = network.variable_count();
  local.assign(count, kNone);
  variables.reserve(count);
  graph.cardinality.reserve(count);
  graph.stage.reserve(count);
  for (VarId v = 0; v < count; ++v) {
    if (relevance.kept[v] == 0 || left_out[v] != 0 || reduction.domains().size(v) == 1) continue;
    local[v] = graph.add_variable(reduction.domains().size(v));
    variables.push_back(v);
  }
  maximized.assign(graph.size(), 0);
  factors.reserve(network.scopes.size());
  graph.edges.reserve(network.scopes.size() + count, network.scopes.total() + count);
  for (Index f = 0; f < network.scopes.size(); ++f) {
    if (!relevance.keeps_factor(network, f)) continue;
    if (!reduction.scope(f).empty() && left_out[reduction.scope(f)[0]] != 0) continue;
    factors.push_back(f);
    graph.add_edge(reduction.scope(f), local);
    if (const Listing* listing = reduction.listing(f)) graph.set_density(listing->density());
  }
}

void Problem::add_indicator(VarId v) {
  graph.edges.add({&local[v], 1});
  ++indicators;
}

}  // namespace sepset::exact

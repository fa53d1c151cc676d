#include "runtime/elimination/tables/factor_messages.hpp"

namespace sepset::reduced {

FastInteractions::FastInteractions(const ReducedGraph& graph) {
  if (graph.most_states < kLeastStates) return;
  index_.assign(graph.tables.size(), kNone);
  std::vector<State> uses(graph.tables.size());
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    const std::span<const Edge> scope = graph.scope(f);
    const State labels = scope[0].states;
    if (scope.size() != 2 || scope[1].states != labels || labels < kLeastStates) continue;
    // Only a table in repeated use pays for the look.
    if (++uses[graph.factors[f].table] != 2) continue;
    Interaction found = find_form(labels, {graph.energies_of(f), graph.table_of(f).size});
    if (!has_fast_messages(found, 1) || found.offset != 0) continue;
    index_[graph.factors[f].table] = interactions_.size();
    interactions_.push_back(std::move(found));
  }
}

}  // namespace sepset::reduced

#include "runtime/elimination/tables/factor_messages.hpp"

namespace sepset::reduced {

FastInteractions::FastInteractions(const ReducedGraph& graph) {
  constexpr std::size_t kMostClassified = 1 << 22;
  if (graph.most_states < kLeastStates) return;
  index_.assign(graph.tables.size(), kNone);
  std::vector<State> uses(graph.tables.size());
  for (std::uint32_t f = 0; f < graph.factor_count(); ++f) {
    const std::span<const Edge> scope = graph.scope(f);
    const State labels = scope[0].states;
    if (scope.size() != 2 || scope[1].states != labels || labels < kLeastStates) continue;
    // Only a table in repeated use pays for the look.
    if (++uses[graph.factors[f].table] != 2) continue;
    const Table& table = graph.table_of(f);
    std::span<const double> energies(graph.energies_of(f), table.size);
    std::vector<double> whole;
    if (table.runs != nullptr) {
      // A truncated distance costs less by its form than by its band. Potts does not.
      const Sparsity& runs = table.runs->sparsity();
      if (table.sparse || runs.entries() > kMostClassified ||
          runs.listed() <= 3 * static_cast<std::size_t>(labels))
        continue;
      whole.assign(runs.entries(), energies[Sparsity::kBackground]);
      runs.for_each_listed([&](std::span<const State> x, std::size_t place) {
        whole[flat_index(runs.shape(), x)] = energies[place];
      });
      energies = whole;
    }
    Interaction found = find_form(labels, energies);
    if (!has_fast_messages(found, 1) || found.offset != 0) continue;
    index_[graph.factors[f].table] = interactions_.size();
    interactions_.push_back(std::move(found));
  }
}

}  // namespace sepset::reduced

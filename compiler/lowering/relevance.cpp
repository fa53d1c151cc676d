#include "compiler/lowering/relevance.hpp"

#include <array>
#include <cmath>

namespace sepset::semantics {

Relevance::Relevance(std::span<const Term> terms, std::span<const double> observed)
    : terms_(terms), parents_(terms.size()), levels_(observed.size(), Level::none) {
  for (Index t = 0; t < terms.size(); ++t) {
    if (terms[t].has_child()) sources_.resize(observed.size());
    for (const IndexColumn& column : std::span(terms[t].scope).first(terms[t].first_child())) {
      if (!is_single(column)) parents_[t].varying.push_back(&column);
    }
    for (const IndexColumn& column : std::span(terms[t].scope).last(terms[t].children())) {
      for (Index i = 0; i < terms[t].count; ++i) sources_[column[i]] = {t, i};
    }
  }
  for (VarId v = 0; v < observed.size(); ++v) {
    if (!std::isnan(observed[v])) raise(v, Level::posterior);
  }
  std::array<VarId, 1024> batch{};
  for (const Term& term : terms) {
    if (term.has_child()) continue;
    for (const IndexColumn& column : term.scope) {
      const std::size_t count = instances_to_visit(column, term.count);
      for (std::size_t begin = 0; begin < count; begin += batch.size()) {
        const std::span some(batch.data(), std::min(batch.size(), count - begin));
        column.read(begin, some);
        Level* const levels = levels_.data();
        for (const VarId v : some) {
          if (levels[v] != Level::posterior) raise(v, Level::posterior);
        }
      }
    }
  }
}

// The elements of a row go together.
void Relevance::raise(VarId v, Level level) {
  if (levels_[v] >= level) return;
  const auto visit = [&](VarId next) {
    if (levels_[next] >= level) return;
    levels_[next] = level;
    if (has_distribution(next)) pending_.push_back(next);
  };
  visit(v);
  while (!pending_.empty()) {
    const Source source = sources_[pending_.back()];
    pending_.pop_back();
    const Term& term = terms_[source.term];
    Parents& parents = parents_[source.term];
    for (const IndexColumn& child : std::span(term.scope).last(term.children()))
      levels_[child[source.row]] = level;
    for (const IndexColumn* column : parents.varying) visit((*column)[source.row]);
    if (parents.of_shared >= level) continue;
    parents.of_shared = level;
    for (const IndexColumn& column : term.scope) visit(column[source.row]);
  }
}

}  // namespace sepset::semantics

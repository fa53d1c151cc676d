#pragma once

#include "runtime/engines/exact/reduction/domains.hpp"
#include "runtime/support/context.hpp"

namespace sepset::exact {

struct Listing;

// What is left of a graph for questions about the wanted variables: barren variables are pruned,
// zeros are propagated, and each factor keeps only the variables that its values still depend on.
// Z and the posterior are unchanged, and stay so if more barren variables are pruned afterwards.
class Reduction {
 public:
  // Throws NoAnswer if the zeros contradict each other. They do not `propagate` where factors will
  // be left out.
  Reduction(const FactorGraph& graph, const Flags& wanted, const Context& context,
            bool propagate = true);

  // Searches harder for states of probability 0. Returns whether it found any.
  bool tighten(double work, const Context& context);

  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] const Domains& domains() const { return domains_; }
  [[nodiscard]] std::span<const VarId> scope(Index factor) const { return scopes_[factor]; }
  // The table over scope(factor), if it is stored densely.
  [[nodiscard]] TableView view(Index factor) const;
  // Equal for factors whose views hold the same numbers; kNone for a table that is not shared.
  [[nodiscard]] Index table_class(Index factor) const { return classes_[factor]; }
  // The listed entries of a sparse table over scope(factor); null if it is better written out.
  [[nodiscard]] const Listing* listing(Index factor) const {
    return listings_.empty() ? nullptr : listings_[factor].get();
  }
  [[nodiscard]] double listing_bytes() const { return listing_bytes_; }

 private:
  void close_gaps();
  void find_scopes();
  void add_sparse_group(Index group);

  Network network_;
  Relevance relevance_;
  Domains domains_;
  Lists scopes_;
  Buffer<Index> classes_;
  std::vector<std::shared_ptr<const Listing>> listings_;  // per factor, if any is sparse
  double listing_bytes_ = 0;
};

// Flags the variables in parts of the graph that have no target and no zeros. Such a part only
// multiplies Z by a positive number.
Flags find_unrelated(const Reduction& reduction, const Flags& targets);

// Flags the variables that a `map` over `targets` may maximize: the targets, and the variables that
// they determine, whose sum has one term.
Flags find_maximized(const Reduction& reduction, const Relevance& relevance, Flags targets);

}  // namespace sepset::exact

#pragma once

#include <map>

#include "runtime/learning/likelihood/plan.hpp"

namespace sepset::learning {

struct FactorAt {
  Index group;
  Index instance;
  std::span<const VarId> scope;
};

// Collects components, merges the equal ones, and packs them into a plan's pieces.
class ComponentPacker {
 public:
  struct Limits {
    double entries;  // of one component's cliques
    double bytes;    // of the pieces that stay in memory
  };

  // `probe` has values for the parameters. With `priors`, the groups are those.
  ComponentPacker(const Problem& problem, bool priors, std::span<const double> probe, Limits limits,
                  Plan& plan, const Context& context);

  // One component is begun, given its factors, and ended. `values` has NaN for each hidden
  // variable. Throws TooWide.
  void add_factor(FactorAt factor, std::span<const double> values);
  void end_component(double weight, Index line);
  // Only the components since the last call are merged.
  void pack();

 private:
  struct Group {
    bool decided = false;
    Index universal = kNone;  // a shared form that serves whatever is observed
    Index last = kNone;
    std::map<std::vector<bool>, Index> forms;
  };
  struct Tally {
    double positive = 0;
    double negative = 0;
    Index line = 0;
  };

  Index universal_form(const Factors& factors);
  Index form_for(FactorAt factor, std::span<const double> values);
  Index shape_for(bool normalizer);
  void tally(std::span<const Index> words, double weight, Index line);

  const Problem& problem_;
  bool priors_;
  std::span<const double> probe_;
  Limits limits_;
  Plan& plan_;
  const Context& context_;
  std::vector<Group> groups_;
  std::vector<bool> axes_;

  // The component in hand. Its signature has a number, a cardinality and a stride for each hidden
  // variable of each factor, and
  // any form that has a pattern; its words are the shape, and a form and an entry for each factor.
  std::vector<Index> signature_;
  std::vector<Index> words_ = {kNone};
  std::vector<VarId> members_;
  Buffer<Index> numbers_;  // per variable: its place in members_, or kNone
  bool waits_ = false;     // for the features of some factor

  DistinctLists<Index> signatures_;
  std::vector<Items> items_;  // per form
  ListsOf<Index, std::size_t> waiting_;
  Buffer<double> waiting_weights_;
  Buffer<Index> waiting_lines_;
  DistinctLists<Index> components_;
  std::vector<Tally> tallies_;
};

}  // namespace sepset::learning

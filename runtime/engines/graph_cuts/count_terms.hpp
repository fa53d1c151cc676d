#pragma once

#include "runtime/engines/graph_cuts/wide_terms.hpp"

namespace sepset::pairwise {

// A sum over sets of labels of a concave function of how many of a term's variables are in each:
//   sum over s of slopes[s] n[s]  +  sum of weight * min(0, corner - n[set]).
// P^n Potts, its robust form and the cost of using a label, or any of some labels, are such.
struct CountTerm {
  struct Hinge {
    State set;
    Index corner;
    double weight;
  };

  std::vector<State> set_of;  // per label
  std::vector<double> slopes;
  std::vector<Hinge> hinges;  // by set

  [[nodiscard]] double energy(std::span<const Index> counts) const;
};

// From the term's values at some states, so it may be wrong at others unless is_symmetric(). `x`
// has a state for every variable, and is overwritten.
std::optional<CountTerm> fit_counts(const WideTerms& terms, Index term, State* x);

// True only if the term is proven to depend on nothing but the sum of its binary variables.
bool is_symmetric(const WideTerms& terms, Index term, State* x);

}  // namespace sepset::pairwise

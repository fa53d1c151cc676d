#pragma once

#include <cmath>

#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::learning {

// A problem's factors, numbered through all its groups.
struct Unrolled {
  Unrolled(const Problem& problem, const Context& context);

  Lists scopes;
  Buffer<Index> group;         // per factor
  std::vector<Index> first;    // per group
  Buffer<Index> conditional;   // per variable: the factor that is its distribution, or kNone
  Buffer<Index> undirected;    // the factors that are nobody's
  std::vector<VarId> orphans;  // the discrete variables without a distribution
};

// The factors that ln Z depends on under some evidence: the undirected ones, and the conditionals
// of what they hold, of what is observed, and of the ancestors of both. A factor whose variables
// are all given is left out, since it cancels.
class Relevance {
 public:
  Relevance(const Problem& problem, const Unrolled& unrolled)
      : problem_(problem),
        unrolled_(unrolled),
        reached_(problem.cardinality.size()),
        seen_(unrolled.group.size()) {}

  // `values` has NaN for each hidden variable.
  void find(std::span<const double> values);

  [[nodiscard]] std::span<const Index> factors() const { return kept_; }  // ascending
  // ln of the number of joint states of the hidden variables that no factor holds or sums out.
  [[nodiscard]] double log_free_states() const { return log_free_states_; }

 private:
  const Problem& problem_;
  const Unrolled& unrolled_;
  std::vector<std::uint8_t> reached_;
  std::vector<std::uint8_t> seen_;
  std::vector<VarId> stack_;
  std::vector<Index> kept_;
  double log_free_states_ = 0;
};

// The problem's evidence, in which a variable with one state counts as observed. With `only_given`,
// all that is not given is hidden.
Buffer<double> evidence_of(const Problem& problem, bool only_given);

}  // namespace sepset::learning

#pragma once

#include <map>

#include "compiler/causality/problem.hpp"
#include "runtime/support/distinct.hpp"

namespace sepset::causality {

// Complete rows of states, with positive weights.
struct Frequencies {
  Nodes variables;
  std::vector<std::vector<Index>> columns;  // per variable, a state for each row
  std::vector<double> weights;
  // An outcome that is a number, and has no column above. A formula then gives its mean.
  Node measured = kNone;
  std::vector<double> measurements;
};

// The joint states of some columns that occur in the rows.
struct Strata {
  std::vector<Index> columns;
  DistinctLists<Index> states;
  std::vector<Index> of_row;
  std::vector<double> weights;
  std::vector<double> totals;  // of weight times measurement, if there are measurements
};

// Divides the rows into strata on demand, once for each set of variables. Equal rows are one.
class Stratifier {
 public:
  Stratifier(const Frequencies& frequencies, const Context& context);

  [[nodiscard]] Index width() const { return frequencies_.variables.size(); }
  [[nodiscard]] Node variable(Index column) const { return frequencies_.variables[column]; }
  // The measured variable has none.
  [[nodiscard]] std::vector<Index> columns_of(const Nodes& variables) const;
  // The reference stays valid.
  const Strata& by(const Nodes& variables);
  // The stratum that a state for each column lies in, or kNone.
  Index find(const Strata& strata, std::span<const Index> states);

 private:
  const Frequencies& frequencies_;
  const Context& context_;
  Strata rows_;
  std::map<std::vector<Index>, Strata> made_;
  std::vector<Index> key_;
};

}  // namespace sepset::causality

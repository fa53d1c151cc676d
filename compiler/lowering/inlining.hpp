#pragma once

#include <span>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/formula/formula.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/support/function_ref.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::semantics {

// Writes the right side of a `:=` wherever its variable is read, so that engines see through it.
// A definition that is recursive, or rests on a long line of others, stays as it is.
class Inlining {
 public:
  struct Piece {
    Term term;
    Selection rows;  // the instances of the whole that it has; empty for all
  };

  // `definitions` are deterministic terms with expressions. A variable that is `kept` is still read
  // as itself, as an observed one should be.
  Inlining(std::span<const Term* const> definitions, VarId variables,
           FunctionRef<bool(VarId)> kept);

  // Whether the definition at this position is written into its readers.
  [[nodiscard]] bool is_inlined(std::size_t position) const { return inlined_[position]; }
  // The term, in pieces whose instances read the same definitions.
  [[nodiscard]] std::vector<Piece> apply(const Term& term) const;

 private:
  struct Source {
    Index piece = kNone;
    Index row = 0;
  };

  void add(const Term& definition, FunctionRef<bool(VarId)> kept);
  [[nodiscard]] Term substituted(const Term& term) const;

  std::vector<bool> inlined_;
  std::vector<Term> pieces_;
  std::vector<Source> sources_;  // per variable; empty while there is no piece
  VarId variables_;
};

// What a `:=` gives its child: a number, or the position of a state.
formula::Scalar defined_value(const Term& definition);
// That of a number which is observed in `domain`, without the check that it lies there.
formula::Scalar as_observed(formula::Scalar value, const Domain& domain);

// The term's instances, grouped by the key that each scope is given.
using ScopeKey = FunctionRef<void(std::span<const VarId> scope, std::vector<Index>& key)>;
std::vector<Inlining::Piece> split_instances(const Term& term, ScopeKey key_of);

}  // namespace sepset::semantics

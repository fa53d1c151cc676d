#pragma once

#include <span>
#include <vector>

#include "compiler/model/model.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::semantics {

// What a question depends on. A variable that is neither observed, nor in an undirected term, nor
// an ancestor of such a one, is barren: it integrates to 1, and bears only on its descendants.
class Relevance {
 public:
  enum class Level : std::uint8_t { none, asked, posterior };

  // Borrows the terms. The ancestors of an observed variable count only through its own term.
  Relevance(std::span<const Term> terms, std::span<const double> observed);

  // Raises `v` and its ancestors to at least this level.
  void raise(VarId v, Level level);
  [[nodiscard]] Level operator[](VarId v) const { return levels_[v]; }
  [[nodiscard]] bool has_distribution(VarId v) const {
    return !sources_.empty() && sources_[v].term != kNone;
  }

 private:
  struct Source {
    Index term = kNone;
    Index row = 0;
  };

  // Of a term. Those columns that are one variable throughout are raised only once.
  struct Parents {
    std::vector<const IndexColumn*> varying;
    Level of_shared = Level::none;
  };

  std::span<const Term> terms_;
  std::vector<Parents> parents_;
  Buffer<Level> levels_;
  Buffer<Source> sources_;  // per variable; empty if no term has a child
  std::vector<VarId> pending_;
};

}  // namespace sepset::semantics

#pragma once

#include "runtime/density/state_tape.hpp"
#include "runtime/engines/mcmc/conditionals/change_point.hpp"
#include "runtime/engines/mcmc/conditionals/weights.hpp"

namespace sepset::continuous::conditionals {

// Whether all instances have the same table over the piece's columns.
bool shares_table(const Piece& piece);

// The factor graph of some finite variables, given all the others. A copy may run on another
// thread.
class StateTables {
 public:
  // The energies of an array's variables, each summed over the terms that read no other.
  struct Unary {
    Index first_unit;
    TableSet tables;
  };
  // Those of a piece with several columns: a table per instance, or one for all.
  struct Coupling {
    const Piece* piece;
    std::vector<State> sizes;
    TableSet tables;
  };

  // The variables are ascending, and are the pieces' units.
  StateTables(TermIndex& index, std::span<const VarId> variables);

  // Fills in the energies and the weights, each table's largest being 1. Returns its work.
  double fill(const double* point);
  // Call it after a draw. An energy without a value has been made to draw the chain to it, unless
  // another term forbids the state, and this throws Undefined if it has come.
  void check(const double* point) const;
  [[nodiscard]] double work() const { return work_; }

  std::vector<Unary> unaries;
  std::vector<Coupling> couplings;
  Buffer<double> energies;  // it may be lengthened
  Buffer<double> weights;

 private:
  struct Source {
    StateTape tape;
    TableSet tables;
    std::size_t rows;
    IndexColumn places;  // of the instances among the tables
  };
  struct Change {
    ChangePoint sums;
    std::size_t first;
    std::size_t stride;
  };

  void add_source(const TermIndex& index, const Piece& piece, std::size_t& end);
  template <bool kMends>
  void sum_energies(const double* point);
  bool find_all_weights();

  std::shared_ptr<const std::vector<Piece>> pieces_;
  std::vector<Source> sources_;
  std::vector<Change> changes_;
  bool mended_ = false;
  double work_ = 0;
};

}  // namespace sepset::continuous::conditionals

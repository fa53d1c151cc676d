#pragma once

#include <optional>

#include "runtime/density/definitions.hpp"
#include "runtime/engines/mcmc/conditionals/common.hpp"

namespace sepset::continuous::conditionals {

// For each of some units that share no instance, the part of the energy that depends on it. A copy
// may run on another thread.
class LocalEnergy {
 public:
  // The definitions are worked out first. Their children have to be in the units.
  LocalEnergy(TermIndex& index, const Units& units, std::span<const Terms* const> definitions = {});

  // Call it before a move. Each returns its work.
  double prepare(const Chain& chain);
  // An energy may be +inf. Where a term has no value, this throws Undefined, unless the other terms
  // all but rule the state out.
  double evaluate(double* point, std::span<double> energies);
  // Brings the defined variables into line with their parents.
  void define(double* point);

  // Of one `prepare` and so many evaluations.
  [[nodiscard]] double work(double evaluations) const { return fixed_work_ + evaluations * work_; }

 private:
  // The sum over a plate of f(the unit) * g(the instance), which takes one pass for many f.
  struct Product {
    Tape of_unit;       // an output per product
    Tape of_instances;  // likewise
    std::vector<double> sums;
  };
  struct Part {
    Index piece;
    Tape tape;
  };

  // Returns the addends that are no such products.
  Scalar split_products(TermIndex& index, const Piece& piece);
  template <class Visit>
  void for_each_instance(const double* point, Visit visit);
  void settle(double* point, std::span<double> energies);
  void find_rises(double* point);

  std::shared_ptr<const std::vector<Piece>> pieces_;
  std::vector<Part> parts_;
  std::vector<Product> products_;
  std::vector<Tape> wholes_;  // per piece
  std::optional<Definer> definer_;
  Units units_;
  std::vector<double> home_;    // the units' values before the move
  std::vector<double> values_;  // per instance, and the next per unit, for `settle`
  std::vector<double> rises_;
  bool settled_in_ = false;  // whether the chain has had time to find the likely states
  double fixed_work_ = 0;
  double work_ = 0;
};

}  // namespace sepset::continuous::conditionals

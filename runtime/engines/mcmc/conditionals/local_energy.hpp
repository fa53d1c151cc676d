#pragma once

#include <optional>

#include "runtime/density/definitions.hpp"
#include "runtime/engines/mcmc/conditionals/term_index.hpp"

namespace sepset::continuous::conditionals {

// For each of some units that share no instance, the part of the energy that depends on it. A copy
// may run on another thread.
class LocalEnergy {
 public:
  // The definitions are worked out first. Their children have to be in the units.
  LocalEnergy(TermIndex& index, const Units& units, std::span<const Terms* const> definitions = {});

  // Call it whenever a variable outside the units has changed. Each returns its work.
  double prepare(const double* point);
  // An energy may be +inf. Throws Undefined where one has no value, and no other term forbids the
  // state.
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
  void settle(const double* point, std::span<double> energies);

  std::shared_ptr<const std::vector<Piece>> pieces_;
  std::vector<Part> parts_;
  std::vector<Product> products_;
  std::vector<Tape> wholes_;  // per piece
  std::optional<Definer> definer_;
  double fixed_work_ = 0;
  double work_ = 0;
};

}  // namespace sepset::continuous::conditionals

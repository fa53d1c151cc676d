#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/density/tape.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {

// The hidden finite variables that are cheap to sum out: those with few states, of which no two
// meet in a term. Ascending.
std::vector<VarId> summable_variables(const Density& density);

// Sums such variables out. The slope of -ln sum(exp(-e)) is the mean slope of e over the states, so
// it writes their probabilities into the point, for terms that weigh the states by them.
class Summer {
 public:
  // Lengthens the point.
  Summer(const Density& density, std::span<const VarId> variables, Buffer<double>& point,
         formula::Builder& builder, const Context& context);

  // The density's terms are split in two: what reads no such variable, and the weighted rest.
  [[nodiscard]] const std::vector<Terms>& others() const { return parts_->others; }
  [[nodiscard]] const std::vector<Terms>& weighted() const { return parts_->weighted; }

  // Writes the probabilities, and returns the energy of the rest.
  double weigh(double* point);
  // Draws the variables from those.
  void draw(double* point, Random& random) const;
  [[nodiscard]] double work() const { return work_; }

 private:
  // Variables with equally many states. State k of the i-th has the entry first + k * pitch + i.
  struct Block {
    std::vector<VarId> variables;
    State states = 0;
    VarId first = 0;
    VarId pitch = 0;
  };
  struct Parts {
    std::vector<Block> blocks;
    std::vector<Terms> others;
    std::vector<Terms> weighted;
  };
  struct Scorer {
    Tape tape;  // an energy for each state
    std::vector<IndexColumn> entries;
  };

  std::shared_ptr<Parts> parts_ = std::make_shared<Parts>();
  std::vector<Scorer> scorers_;
  Buffer<double> least_;
  Buffer<double> sums_;
  double work_ = 0;
};

}  // namespace sepset::continuous

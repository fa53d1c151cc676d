#pragma once

#include <vector>

#include "runtime/engines/mcmc/conditionals/update.hpp"
#include "runtime/engines/mcmc/nuts.hpp"

namespace sepset::continuous {

// The hidden variables, ascending.
struct Unknowns {
  explicit Unknowns(const Density& density);

  std::vector<VarId> numbers;
  std::vector<VarId> discrete;  // finite ones, and counts
};

// One way to sweep over them.
struct Plan {
  enum class Kind : std::uint8_t {
    blocks,  // closed forms where there are some, and NUTS for the other numbers
    slices,  // the same, with slice sampling for the others
    joint,   // NUTS for all numbers, with what finite variables it can sum out
    woven,   // closed forms, and then the same
  };

  Kind kind = Kind::joint;
  NutsSettings nuts;
};

// It borrows its arguments.
class Planner {
 public:
  Planner(const Density& density, const Unknowns& unknowns, const Context& context);

  // Those worth trying, the likeliest to be the fastest first.
  [[nodiscard]] std::vector<Plan> plans(bool with_slices = true) const;
  [[nodiscard]] Updates updates(const Plan& plan) const;

 private:
  const Density& density_;
  const Unknowns& unknowns_;
  const Context& context_;
  Updates conjugate_;
  std::vector<VarId> rest_;  // the numbers that those leave
  std::vector<VarId> summable_;
};

}  // namespace sepset::continuous

#pragma once

#include <mutex>
#include <optional>

#include "runtime/engines/exact/tree/plan.hpp"

namespace sepset::exact {

// The factors' tables in the plan's layout, made on either scale when first asked for. It borrows
// its arguments, and threads may share it.
class Potentials {
 public:
  struct Loaded {
    Buffer<double> values;
    long double log_factor = 0;  // ln of what was divided out of them; -inf if one is all zeros
    bool in_range = true;        // no nonzero weight was lost
  };

  Potentials(const Reduction& reduction, const Problem& problem, const Plan& plan)
      : reduction_(reduction), problem_(problem), plan_(plan) {}

  const Loaded& on(Scale scale, const Context& context) const;

 private:
  [[nodiscard]] Loaded load(Scale scale, const Context& context) const;
  [[nodiscard]] double load_table(const Plan::Load& load, Scale scale, double* table) const;
  // The numbers as stored. Returns how many there are.
  std::size_t copy_table(const Plan::Load& load, double* table) const;

  const Reduction& reduction_;
  const Problem& problem_;
  const Plan& plan_;
  mutable std::mutex guard_;
  mutable std::optional<Loaded> weights_;
  mutable std::optional<Loaded> logs_;
};

}  // namespace sepset::exact

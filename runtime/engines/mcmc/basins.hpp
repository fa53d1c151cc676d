#pragma once

#include <span>
#include <vector>

#include "runtime/engines/mcmc/plan.hpp"
#include "runtime/engines/mcmc/summing.hpp"

namespace sepset::continuous {

// A few points of one chain, some sweeps apart.
using Trail = std::vector<Buffer<double>>;
inline constexpr std::size_t kTrailLength = 16;

// Where a chain stays, and roughly how much mass is there.
struct Basin {
  double energy = 0;       // the mean
  double free_energy = 0;  // -ln of the mass, as if the variables were independent and normal
  // Per unknown, on a scale without bounds.
  std::vector<double> means;
  std::vector<double> variances;

  [[nodiscard]] bool is_apart_from(const Basin& other) const;
};

// It borrows its arguments.
class Surveyor {
 public:
  Surveyor(const Density& density, const Unknowns& unknowns, const Context& context);

  // Of at least one point. The energies may not be finite.
  [[nodiscard]] Basin basin_of(std::span<const Buffer<double>> trail);
  // The finite variables that are summed out of the energy.
  [[nodiscard]] std::span<const VarId> summed() const { return summed_; }

 private:
  const Density& density_;
  const Unknowns& unknowns_;
  std::vector<VarId> summed_;
  formula::Builder builder_;
  Buffer<double> point_;
  Summer summer_;
  std::vector<Tape> tapes_;
};

}  // namespace sepset::continuous

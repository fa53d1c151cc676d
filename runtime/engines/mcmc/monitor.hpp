#pragma once

#include <vector>

#include "runtime/density/tape.hpp"
#include "runtime/engines/mcmc/plan.hpp"

namespace sepset::continuous {

// Watches what a query's targets may hide: the energy, and the mean size of the hidden numbers of
// each declaration, which stays the same when a mixture's components change places.
class Monitor {
 public:
  struct Report {
    double r_hat = 1;  // of the energy
    // The least of any series, with each chain judged alone, since chains may differ in their
    // labels.
    double ess = kInfinity;
    double sweeps_per_draw = 1;  // the largest autocorrelation time
  };

  Monitor(const Density& density, const Unknowns& unknowns, std::size_t chains,
          const Context& context);

  // It keeps a thousand sweeps at most, evenly spaced. Chains may be recorded at the same time.
  void record(std::size_t chain, const double* point);
  // All chains must have been recorded equally often.
  [[nodiscard]] Report report() const;

 private:
  struct Series {
    std::vector<Tape> tapes;
    std::vector<std::vector<double>> values;  // the energy's first
    std::size_t seen = 0;
    std::size_t stride = 1;
  };

  std::vector<std::span<const VarId>> arrays_;
  std::vector<Series> chains_;
};

}  // namespace sepset::continuous

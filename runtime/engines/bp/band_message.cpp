#include "runtime/engines/bp/band_message.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/elimination/tables/factor_messages.hpp"

namespace sepset::reduced {
namespace {

// An energy is split into a whole number of these levels, and a rest that exp() can take.
constexpr double kLevel = 200;

}  // namespace

bool is_plain_band(const Table& table) {
  return table.runs != nullptr && table.sparse && table.highest < kLevel &&
         table.runs->sparsity().shape().size() == 2;
}

void band_message(const Sparsity& band, std::size_t at, const double* energies,
                  const double* weights, const double* in, double* scratch, double* more_scratch,
                  double* out) {
  const State inputs = band.shape()[1 - at];
  const State outputs = band.shape()[at];
  contract_runs<MinSum>(band, at, energies, std::array{in, in}.data(), out);

  double* const levels = scratch;
  double* const tops = scratch + inputs;  // the level of each sum's largest term
  double* const rests = more_scratch;
  double* const sums = more_scratch + inputs;
  for (State a = 0; a < inputs; ++a) {
    levels[a] = std::floor(in[a] / kLevel);
    rests[a] =
        in[a] < kInfinity ? std::exp(std::clamp(kLevel * levels[a] - in[a], -kLevel, 0.0)) : 0;
  }
  for (State k = 0; k < outputs; ++k) {
    tops[k] = out[k] < kInfinity ? std::floor(out[k] / kLevel) : 0;
    sums[k] = 0;
  }

  // An input is at most one level below the top, and from two above it no longer counts.
  const std::array scales{std::exp(kLevel), 1.0, std::exp(-kLevel), 0.0};
  for (const Sparsity::Band& part : band.bands()) {
    const std::ptrdiff_t own_step = part.steps[at];
    const std::ptrdiff_t other_step = part.steps[1 - at];
    const std::ptrdiff_t place_step = part.varies ? 1 : 0;
    for (std::size_t r = 0; r < part.runs(); ++r) {
      std::ptrdiff_t k = part.start(r)[at];
      std::ptrdiff_t a = part.start(r)[1 - at];
      const double* weight = weights + part.places[r];
      for (State n = part.lengths[r]; n > 0;
           --n, k += own_step, a += other_step, weight += place_step) {
        const auto gap = static_cast<int>(std::min(std::max(levels[a] - tops[k], -1.0), 2.0));
        sums[k] += *weight * rests[a] * scales[gap + 1];
      }
    }
  }

  // The limits matter only for energies so large that their rests are rounding.
  const double most = std::log(inputs);
  for (State k = 0; k < outputs; ++k) {
    if (out[k] < kInfinity)
      out[k] = std::clamp(kLevel * tops[k] - std::log(sums[k]), out[k] - most, out[k]);
  }
}

}  // namespace sepset::reduced

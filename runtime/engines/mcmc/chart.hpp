#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/density/density.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/lists.hpp"

namespace sepset::continuous {

// Coordinates for some hidden numbers, in which they have no bounds and no funnels. It lengthens
// the point by entries of its own, and says by definitions how those give the numbers.
//
// A number is a link's function of an unbounded z. If its distribution puts z around m with
// variance v, both hidden, and the other terms act like a measurement y of precision q, then
//   z = m + w q (y - m) + sqrt(w) u,  where w = 1 / (1 / v + q),
// makes the coordinate u independent of m and v (Kleppe 2019, "Dynamically rescaled Hamiltonian
// Monte Carlo"). With q = 0 that is the non-centred form, and with a large q the centred one.
struct Chart {
  enum class Form : std::uint8_t {
    centred,    // u is z
    tuned,      // as above
    ancestral,  // for starts: a small u is likely under the priors, and not far out under vague
                // ones
  };
  struct Logarithm {
    VarId entry = kNone;
    bool odds = false;  // of x / (1 - x), not of x
  };
  struct Recentred {
    Terms prior;  // its formula is the slope by z of that distribution's energy
    IndexColumn z;
    VarId coordinates;   // the first of the entries u, one for each instance
    VarId precisions;    // of q
    VarId measurements;  // and of y
  };

  // `moved` has whole rows of a simplex. No map reads a `summed` variable.
  Chart(const Density& density, std::span<const VarId> moved, std::span<const VarId> summed,
        Form form, const Context& context);

  // The same terms, reading logarithms of numbers from the chart, where they keep their digits.
  [[nodiscard]] Terms in_logarithms(Terms terms) const;

  [[nodiscard]] std::vector<const Terms*> maps_and(std::span<const Terms> definitions) const;

  Buffer<double> point;               // with the observations and the constants
  std::vector<bool> live;             // per entry: whether it may follow the coordinates
  std::vector<Logarithm> logarithms;  // per variable
  std::vector<VarId> coordinates;
  std::vector<VarId> owners;    // per coordinate: its number
  std::vector<bool> bounded;    // and whether that has an end
  std::vector<Terms> maps;      // from the coordinates to the numbers
  std::vector<Terms> inverses;  // and back
  std::vector<Terms> volumes;   // energies: -ln of the maps' Jacobian
  std::vector<Recentred> recentred;
  std::shared_ptr<formula::Builder> builder = std::make_shared<formula::Builder>();
};

// Whether some instance has a variable that is marked.
bool has_marked(const IndexColumn& column, std::size_t count, const std::vector<bool>& marks);

}  // namespace sepset::continuous

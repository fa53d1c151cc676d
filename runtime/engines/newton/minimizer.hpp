#pragma once

#include <memory>
#include <optional>

#include "runtime/density/request.hpp"
#include "runtime/engines/newton/descent.hpp"
#include "runtime/options.hpp"

namespace sepset::continuous::newton {

struct Minimum {
  Point point;
  double energy = kInfinity;  // without the density's constant; infinite if no start was found
  bool converged = false;
  std::optional<Failure> failure;  // why the point is no mode
};

// Finds a local minimum in the unknowns, with the discrete variables held. It follows the minimum
// of the Objective while its barrier and its rounding fade (Fiacco and McCormick 1968).
class Minimizer {
 public:
  // Borrows all.
  Minimizer(const Density& density, const NewtonOptions& options, const Context& context);

  // The density's starts, and the usual ones where it has none.
  [[nodiscard]] Point start() const;
  // Whether the density has a start for any unknown.
  [[nodiscard]] bool is_guided() const { return guided_; }
  // `fresh` if the point is start(), but for its discrete variables.
  Minimum minimize(Point point, bool fresh);

  [[nodiscard]] Objective& objective() { return objective_; }
  [[nodiscard]] Descent& descent() { return descent_; }

 private:
  using Ending = Descent::Ending;

  void leave_edges(Point& point) const;
  [[nodiscard]] bool enter(Point& point);
  [[nodiscard]] bool pass_limits(Point& point);
  void descend(Minimum& found, bool fresh);
  void find_centre(Point& point);
  Ending settle(Minimum& found, bool refuses_flat);
  [[nodiscard]] double kick(Point& point, const Descent::Weakest& weakest);
  [[nodiscard]] double excess_at(Point& point);
  Ending fade(Minimum& found);
  void snap(Point& point, const Point& before);
  [[nodiscard]] std::optional<Failure> why_endless(Point& point, const Point& first, Ending ending);
  [[nodiscard]] double tolerance() const;

  const NewtonOptions& options_;
  Objective objective_;
  Descent descent_;
  std::unique_ptr<Objective> violation_;
  std::unique_ptr<Descent> repair_;
  bool guided_ = false;
};

}  // namespace sepset::continuous::newton

#pragma once

#include <memory>
#include <optional>

#include "runtime/engines/newton/system.hpp"

namespace sepset::continuous::newton {

// Steps d = -(H + damping D)^-1 g with a line search, where D is the size of H's diagonal
// (Marquardt 1963). H goes from Gauss-Newton's matrix to the Hessian while the steps succeed.
class Descent {
 public:
  enum class Ending : std::uint8_t {
    settled,  // the step promises next to nothing, and is next to nothing
    loose,    // it promises next to nothing, but does not shrink
    stalled,  // it promises a fall that does not come
    runaway,  // towards infinity, or towards the edge of a domain
    spent,    // out of steps or of time
  };

  // The direction in which the Hessian, scaled by D, curves up least.
  struct Weakest {
    Buffer<double> direction;  // d' D d = 1
    double curvature = 0;      // d' H d, roughly
  };

  // Borrows the objective.
  explicit Descent(Objective& objective) : objective_(objective), system_(system_for(objective)) {}

  // Forgets how the steps went so far.
  void restart(std::size_t steps);
  // Whether the objective and its derivatives are finite at the point. If so, finds the unit.
  [[nodiscard]] bool begin(Point& point);
  // Until a step promises no more than `tolerance`. If `polish`, also until it is short. It is
  // also `spent` after `most` steps.
  Ending run(Point& point, double tolerance, bool polish, std::size_t most = kNone);
  // One step, in which only the unknowns that are `real` move, if `reals_only`.
  void step(Point& point, bool reals_only);
  std::optional<Weakest> weakest(Point& point);
  // Of the Hessian. Valid until the next call.
  std::span<const double> diagonal(Point& point);

  // The greatest change in an unknown, over its scale.
  [[nodiscard]] double length(const Point& point, std::span<const double> step) const;
  // 1, unless the whole energy is on a smaller scale.
  [[nodiscard]] double unit() const { return unit_; }
  [[nodiscard]] bool is_blocked() const { return blocked_; }
  [[nodiscard]] std::size_t steps() const { return steps_; }

 private:
  [[nodiscard]] bool expand(Point& point, double caution);
  [[nodiscard]] bool factor(double damping, bool reals_only = false);
  [[nodiscard]] std::optional<double> find_step(Point& point, bool reals_only);
  [[nodiscard]] double search(Point& point, double& value, double promise);
  void learn(double t);
  [[nodiscard]] bool has_run_away(const Point& point) const;

  Objective& objective_;
  std::unique_ptr<System> system_;
  Buffer<double> metric_;  // D
  Buffer<double> shift_;
  Buffer<double> step_;
  Point trial_;
  Point best_;
  bool finite_ = true;    // the last expansion
  bool blocked_ = false;  // the last full step, by a hard limit
  double unit_ = 1;
  double caution_ = 1;
  double damping_ = 0;
  std::size_t setbacks_ = 0;  // how often the Hessian has been indefinite
  std::size_t wait_ = 0;      // steps until the caution may fall again
  std::size_t steps_ = 0;
  std::size_t last_step_ = 0;
};

}  // namespace sepset::continuous::newton

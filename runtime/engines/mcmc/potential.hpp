#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/density/definitions.hpp"
#include "runtime/engines/mcmc/chart.hpp"
#include "runtime/engines/mcmc/summing.hpp"

namespace sepset::continuous {

// The energy of some hidden numbers, given the other variables, in the coordinates of their chart.
// It has a point of its own. It borrows the density, and a copy may run on another thread.
class Potential {
 public:
  Potential(const Density& density, std::span<const VarId> moved, std::span<const VarId> summed,
            bool recentres, const Context& context);

  [[nodiscard]] std::size_t dimension() const { return chart_->coordinates.size(); }
  [[nodiscard]] const Chart& chart() const { return *chart_; }
  // It starts with the density's variables.
  [[nodiscard]] std::span<double> point() { return point_; }

  // Finds the coordinates of the point.
  void locate(double* u);
  // Makes the point agree with the coordinates.
  void move_to(const double* u);
  // The same, and returns the energy. If that is finite, it fills in the gradient.
  double evaluate(const double* u, double* gradient);
  // Makes the point fit for others to read: moves numbers that were rounded onto an end of their
  // domain just inside it, and draws the variables that are summed out.
  void complete(Random& random);
  [[nodiscard]] double work() const { return work_; }  // of `evaluate`, in about nanoseconds

  // The chart's q and y come from the other terms' mean curvature and slope in z. `note` measures
  // these at the coordinates that were evaluated last, and returns its work. `recentre` uses all
  // that were noted since the last time.
  double note(const double* u, Random& random);
  void recentre();

 private:
  struct Part {
    Tape tape;  // the energy, and its slopes
    std::vector<std::uint32_t> columns;
  };
  struct Regression {
    double count = 0;
    double z = 0;  // means
    double slope = 0;
    double last_z = 0;
    double last_slope = 0;
    double squares = 0;  // of the nudges
    double products = 0;
  };

  void add(const Terms& terms, bool counts, const Context& context);
  double differentiate(double* gradient);
  template <class Visit>
  void for_each_pull(std::size_t group, Visit visit);

  std::shared_ptr<const Chart> chart_;
  Buffer<double> point_;
  Summer summer_;
  Definer maps_;
  Definer inverses_;
  std::vector<Part> parts_;
  std::vector<Tape> priors_;                          // per Chart::recentred
  Buffer<double> slopes_;                             // per entry of the point
  VarRanges sloped_;                                  // the entries that are written there
  std::vector<std::vector<Regression>> regressions_;  // per recentred group
  std::vector<VarId> bounded_;
  double work_ = 0;
};

}  // namespace sepset::continuous

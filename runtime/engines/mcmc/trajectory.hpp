#pragma once

#include <vector>

#include "runtime/engines/mcmc/metric.hpp"
#include "runtime/engines/mcmc/potential.hpp"
#include "runtime/support/random.hpp"

namespace sepset::continuous {

struct Position {
  explicit Position(std::size_t dimension) : u(dimension), gradient(dimension) {}

  Buffer<double> u;
  Buffer<double> gradient;  // whitened
  double energy = 0;
};

// The No-U-Turn sampler (Hoffman and Gelman 2014), with the next position drawn from the whole
// trajectory by weight (Betancourt 2017). This is its working memory.
class Trajectory {
 public:
  static constexpr int kDeepest = 10;

  struct Dynamics {
    Potential& potential;
    const Metric& metric;
    double step;
    int depth;  // at most 2^depth - 1 steps
    const Context& context;
  };
  struct Result {
    double acceptance = 0;  // the mean over the steps
    std::size_t steps = 0;
    bool diverged = false;
    bool undefined = false;  // it ended where the energy is NaN, and the potential is still there
  };

  explicit Trajectory(std::size_t dimension);

  Result run(const Dynamics& dynamics, Position& position, Random& random);

 private:
  struct Piece {
    Buffer<double> first;  // momenta
    Buffer<double> last;
    Buffer<double> sum;
  };
  struct End {
    Position position;
    Buffer<double> momentum;
  };
  struct Walk;

  // These return false if the new piece has to be dropped.
  bool leap(Walk& walk);
  bool extend(Walk& walk, int depth, Piece& piece);

  std::vector<End> ends_;      // backward and forward
  std::vector<Piece> pieces_;  // by depth
  Piece fresh_;
  Buffer<double> sum_;
  Buffer<double> joint_;  // the momentum from which the fresh piece grew
  Position proposal_;
};

}  // namespace sepset::continuous

#pragma once

#include "runtime/engines/search/dual.hpp"
#include "runtime/engines/search/portfolio.hpp"

// Proofs that need no branching.
namespace sepset::search {

// About what eliminate() would take; +inf if that is more than `most_work`.
double elimination_work(const ReducedGraph& graph, double most_work, Meter& meter);
// Offers the optimum, unless finding it would take the meter past `limit`.
bool eliminate(const ReducedGraph& graph, Incumbent& best, double limit, Meter& meter);

// The dual decides most variables of many models. The least that the costs and residuals of the
// others, the core, can come to adds to its bound. If the core's best state costs nothing more at
// its border, it is the optimum; if not, the core grows (CombiLP; Savchynskyy et al. 2013).
class Core {
 public:
  Core(const ReducedGraph& graph, Incumbent& best, const Request& request, Meter& meter);

  // One round. Returns a bound on the states that beat the incumbent.
  double advance(const Dual& dual, double limit);
  [[nodiscard]] bool given_up() const { return given_up_; }

 private:
  bool grow(const Dual& dual);
  ReducedGraph core_graph(const Dual& dual, std::vector<VarId>& members);

  const ReducedGraph& graph_;
  Incumbent& best_;
  const Request& request_;
  Meter& meter_;
  std::vector<bool> inside_;
  States x_;
  double patience_ = 1;
  bool given_up_ = false;
};

}  // namespace sepset::search

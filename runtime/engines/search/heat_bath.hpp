#pragma once

#include "runtime/engines/search/state.hpp"
#include "runtime/support/random.hpp"

namespace sepset::search {

// Annealing for many short runs. It keeps what each state of each variable would cost, so a visit
// that changes nothing reads no table. A zero is only a penalty, which lets it pass between the
// states that hard constraints keep apart.
class HeatBath {
 public:
  struct Schedule {
    double hot;
    double cold;
    std::size_t sweeps;
    double penalty;  // the most that one term counts for
  };

  HeatBath(const ReducedGraph& graph, Random random, Meter& meter);

  // The best state on the way from x, by the penalized energy. It may have weight 0.
  States anneal(States x, const Schedule& schedule, double limit);

 private:
  void start(const States& x);
  void sweep(States& x, double temperature);
  void change(VarId v, State from, State to);

  const ReducedGraph& graph_;
  Random random_;
  Meter& meter_;
  std::vector<double> noise_;         // -Gumbel: the least of energy + T * noise is a draw at T
  std::vector<double> fields_;        // like ReducedGraph::unary, with the factors added in
  std::vector<std::size_t> entries_;  // per factor: its place in the graph's energies
  const State* x_ = nullptr;
  double penalty_ = 0;
  double energy_ = 0;  // less that of the start
};

}  // namespace sepset::search

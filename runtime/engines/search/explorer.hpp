#pragma once

#include <optional>

#include "runtime/engines/search/heat_bath.hpp"
#include "runtime/engines/search/neighbourhoods.hpp"
#include "runtime/engines/search/portfolio.hpp"

namespace sepset::search {

// The ways to look for a better state that prove nothing. Each works until the meter has passed
// `limit`, and then finishes the move that it is in.
class Explorer {
 public:
  Explorer(const ReducedGraph& graph, Incumbent& best, const Request& request, Meter& meter);

  // Solves regions of the incumbent exactly. They grow as long as that succeeds.
  void search_region(double limit);
  // Independent runs of annealing, whose results are recombined.
  void anneal_sites(double limit);
  // The same with blocks, which can move where zeros tie the variables together.
  void anneal_blocks(double limit);
  // Takes a hint: per state, how much speaks against it. The least doubted states are tried at
  // once.
  void follow(std::vector<double> doubts);
  [[nodiscard]] bool guided() const { return !doubts_.empty(); }
  // Solves exactly for the incumbent's states and those that the hint doubts least.
  void search_shortlist(double limit);

 private:
  // One kind of run, and its results so far.
  struct Series {
    Tournament tournament;
    States last;
    std::size_t runs = 0;
  };

  // One kind of neighbourhood.
  struct Reach {
    double size = 8;
    double idle = 0;  // the sizes of those that gained nothing, added up
  };

  void search_within(Restriction& restriction, Reach& reach, double most);
  VarId choose_centre();
  double typical_step(double quantile);
  Candidate merge(std::span<const Candidate> parents);
  void cross(Candidate other);  // with the incumbent
  void enter(Series& series, Candidate result);

  const ReducedGraph& graph_;
  Incumbent& best_;
  const Request& request_;
  Meter& meter_;
  Random random_;
  BlockMoves blocks_;
  std::optional<HeatBath> bath_;
  Series site_runs_;
  Series block_runs_;
  std::vector<double> steps_;  // ascending: what it costs to change a variable of the incumbent
  double steps_energy_ = kInfinity;
  double penalty_ = 4;  // for a zero, in temperatures at the start
  Reach region_;
  Reach shortlist_;
  std::vector<double> doubts_;
};

}  // namespace sepset::search

#pragma once

#include "runtime/engines/search/state.hpp"
#include "runtime/support/random.hpp"

namespace sepset::search {

struct Request {
  enum class Methods : std::uint8_t {
    all,
    exact,  // for a neighbourhood: elimination, and branch and bound
  };

  Methods methods = Methods::all;
  double limit = 0;   // on the meter
  double unit = 0;    // as in Incumbent
  double effort = 1;  // how long to go on without progress
  Random random{0};
};

// Improves x, which has positive weight. Returns how much more might be gained: 0 is a proof.
double minimize(const ReducedGraph& graph, States& x, const Request& request, Meter& meter);

}  // namespace sepset::search

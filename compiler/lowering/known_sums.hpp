#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "runtime/graph/ids.hpp"

namespace sepset::semantics {

// A long sum that has a helper in the graph. Another term reads that helper too, since two chains
// over the same variables would cost the product of their states.
struct KnownSum {
  VarId helper = 0;
  bool tree = false;
};
// By the variables and values of the addends.
using KnownSums = std::map<std::vector<std::int64_t>, KnownSum>;

}  // namespace sepset::semantics

#pragma once

#include <vector>

#include "runtime/graph/ids.hpp"

// What a causal graph says about an effect. Every list of variables is ascending.
namespace sepset {

struct AdjustmentSets {
  std::vector<std::vector<VarId>> sets;  // minimal, by size. The first is as small as any.
  bool complete = true;                  // false: there are more
};

// With `given`, the variable bears on an exposure, and on the outcomes only through the exposures.
struct Instrument {
  VarId variable = 0;
  std::vector<VarId> given;
};

struct Instruments {
  std::vector<Instrument> found;  // by the size of `given`
  bool complete = true;           // false: there may be more
};

// The proof that an effect is not identifiable (Shpitser and Pearl 2006). Hidden causes join each
// of the two sets. `forest` holds an exposure and all of `subforest`, whose ancestors it consists
// of; `subforest` holds no exposure, and leads to an outcome without passing one.
struct Hedge {
  std::vector<VarId> forest;
  std::vector<VarId> subforest;
};

}  // namespace sepset

#pragma once

#include <span>

#include "runtime/engines/mcmc/conditionals/update.hpp"

namespace sepset::continuous {

struct NutsSettings {
  double acceptance = 0.8;  // that the step size aims at
  bool recentres = true;
};

// Moves hidden numbers together by NUTS, with the `summed` variables summed out and then drawn
// anew. The burn-in tunes its chart, its metric and its step size. It borrows its arguments.
std::unique_ptr<Update> nuts_update(const Density& density, std::span<const VarId> numbers,
                                    std::span<const VarId> summed, NutsSettings settings,
                                    const Context& context);

inline bool is_nuts(const Update& update) { return update.method.starts_with("NUTS"); }

}  // namespace sepset::continuous

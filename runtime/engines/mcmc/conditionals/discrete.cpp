#include "runtime/engines/mcmc/conditionals/conditionals.hpp"

namespace sepset::continuous {

Updates discrete_updates(const Density& density, std::span<const VarId> variables,
                         const Context& context) {
  return slice_updates(density, variables, context);
}

}  // namespace sepset::continuous

#include "runtime/engines/mcmc/mcmc.hpp"

namespace sepset::continuous {

Outcome solve_mcmc(const Density& /*density*/, const Request& /*request*/,
                   const GibbsOptions& /*options*/, double /*effort*/, const Context& /*context*/) {
  throw NoAnswer(NoAnswer::Reason::unsupported, "mcmc is not built yet");
}

}  // namespace sepset::continuous

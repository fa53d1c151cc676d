#include "runtime/engines/gaussian/gaussian.hpp"

namespace sepset::continuous {

std::optional<Failure> why_not_gaussian(const Density& /*density*/, const Request& /*request*/) {
  return Failure(NoAnswer::Reason::unsupported, "gaussian is not built yet");
}

Outcome solve_gaussian(const Density& /*density*/, const Request& /*request*/,
                       const Context& /*context*/) {
  throw NoAnswer(NoAnswer::Reason::unsupported, "gaussian is not built yet");
}

}  // namespace sepset::continuous

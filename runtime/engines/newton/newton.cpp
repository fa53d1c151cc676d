#include "runtime/engines/newton/newton.hpp"

namespace sepset::continuous {

Outcome solve_newton(const Density& /*density*/, const Request& /*request*/,
                     const NewtonOptions& /*options*/, const Context& /*context*/) {
  throw NoAnswer(NoAnswer::Reason::unsupported, "newton is not built yet");
}

}  // namespace sepset::continuous

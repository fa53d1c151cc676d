#pragma once

#include <optional>
#include <string_view>

#include "runtime/density/request.hpp"
#include "runtime/options.hpp"
#include "runtime/support/context.hpp"

namespace sepset::continuous {

// The name of the engine that will answer: `auto` takes gaussian where that is able, and else
// newton for a map and gibbs for the rest. Throws Failure if there is none. `asked` is what the
// user calls the request, and `obstacle` is from why_not_gaussian.
std::string_view choose_engine(const Request& request, const Engine& engine, std::string_view asked,
                               const std::optional<Failure>& obstacle);

// Throws NoAnswer, which may be a Failure or an Undefined.
Outcome solve(const Density& density, const Request& request, const Engine& engine,
              std::string_view asked, const Context& context);

}  // namespace sepset::continuous

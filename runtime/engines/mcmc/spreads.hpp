#pragma once

#include <optional>

#include "runtime/distributions/laws.hpp"

namespace sepset::continuous {

// How a number follows from a z without bounds.
enum class Link : std::uint8_t { none, positive, unit, above, below, between, stick };

struct Spread {
  formula::Symbol centre;
  formula::Symbol variance;
};

// Roughly where a law with parameters `p` puts z. Any answer gives the right posterior.
std::optional<Spread> spread_of(const distributions::Law* law, Link link,
                                std::span<const formula::Symbol> p);

}  // namespace sepset::continuous

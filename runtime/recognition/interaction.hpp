#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "runtime/graph/ids.hpp"

namespace sepset {

// A square table of pairwise energies V(a, b), and what its values show it to be.
struct Interaction {
  // But for `general`, V(a, b) = offset + min(slope * d(a, b), cap) with slope >= 0.
  enum class Form : std::uint8_t {
    general,
    potts,      // d = [a != b], cap = slope
    linear,     // d = |a - b|; cap is +inf if not truncated
    quadratic,  // d = (a - b)^2
  };

  State labels = 0;
  std::vector<double> table;  // V(a, b) at a * labels + b
  Form form = Form::general;
  double offset = 0;
  double slope = 0;
  double cap = kInfinity;
  State reach = 0;          // the largest |a - b| at which V is below its cap
  bool semimetric = false;  // V(a, a) + V(b, b) <= V(a, b) + V(b, a): swap moves are cuts
  bool metric = false;      // V(a, a) + V(b, c) <= V(b, a) + V(a, c): expansion moves are cuts

  [[nodiscard]] double operator()(State a, State b) const {
    return table[static_cast<std::size_t>(a) * labels + b];
  }
};

// Two energies that differ by less than this part of their size differ only by rounding.
inline constexpr double kRoundingError = 1e-12;

inline double largest_size(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

// A table that holds +inf is general, and neither metric nor semimetric.
Interaction classify_interaction(State labels, std::span<const double> energies);
// The same in O(K^2), where a general table is not tested for being metric or semimetric.
Interaction find_form(State labels, std::span<const double> energies);

// "Potts", "truncated linear (metric)", ...
std::string describe(const Interaction& interaction);

// The message from a to b, in O(K) where the form and the weight allow:
// out[b] = min over a of in[a] + weight * V(a, b); `in` may hold +inf, and is not `out`.
void min_sum_message(const Interaction& interaction, double weight, std::span<const double> in,
                     std::span<double> out);

// Potts with any weight, and the other special forms with a weight of at least 0.
bool has_fast_messages(const Interaction& interaction, double weight);

// out[b] = sum over a of in[a] * exp(-weight * (V(a, b) - offset)), where has_fast_messages().
// O(K) for Potts and linear, else O(K * reach). Nothing is subtracted, so small entries stay exact.
void sum_product_message(const Interaction& interaction, double weight, std::span<const double> in,
                         std::span<double> out);

}  // namespace sepset

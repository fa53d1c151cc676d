#pragma once

#include "runtime/learning/likelihood/plan.hpp"

namespace sepset::learning {

struct PlanSettings {
  enum class Normalizer : std::uint8_t {
    exact,
    pseudo,   // Besag (1975): each variable is normalized by itself, given all the others
    sampled,  // left to a Markov chain; the same in every case
  };

  Normalizer normalizer = Normalizer::exact;
  bool samples_hidden = false;    // the hidden variables of the one case are left to a chain too
  double most_entries = 1 << 25;  // in the cliques of one component
  bool omits_integrals = false;   // the components with hidden numbers are left out
  bool is_shard = false;          // the priors and the chains are another process's business

  bool operator==(const PlanSettings&) const = default;
};

// Reads the cases once, and plans them a window at a time. `probe` has values for the parameters.
// Throws TooWide or FitFailure.
void make_plan(const Problem& problem, const Cases& cases, const PlanSettings& settings,
               std::span<const double> probe, Plan& plan, const Context& context);

// Whether cases differ in what is given.
bool given_varies(const Problem& problem, const Cases& cases);
// Whether ln Z(what is given) may depend on any factor.
bool has_normalizer(const Problem& problem, const Cases& cases, const Context& context);

}  // namespace sepset::learning

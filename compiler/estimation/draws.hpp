#pragma once

#include "compiler/estimation/readout.hpp"

// Quantities from draws of their variables, which suits any expression.
namespace sepset {

// The graph's variables that the quantities depend on.
VarRanges variables_in_graph(const Question& question, const Lowered& lowered,
                             Quantities quantities);

// From independent draws of the exact posterior, and weighted ones that meet its rare states.
// Throws NoAnswer (too_large) if there are none.
Estimates estimate_by_exact_draws(const Question& question, const Lowered& lowered,
                                  Quantities quantities, double effort);

Estimates estimate_by_gibbs(const Question& question, const Lowered& lowered, Quantities quantities,
                            const GibbsOptions& options);
// With ever longer chains, until each quantity has enough effective draws or the effort is spent.
Estimates estimate_by_gibbs(const Question& question, const Lowered& lowered, Quantities quantities,
                            double effort);

// For means that add up. The addends' errors are not independent, so a sum's error comes from
// cutting the run into several.
Estimates estimate_by_replicates(const Readout& readout, ImportanceOptions options,
                                 const Context& context);

}  // namespace sepset

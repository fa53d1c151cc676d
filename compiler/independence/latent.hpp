#pragma once

#include "compiler/model/model.hpp"
#include "runtime/support/context.hpp"

namespace sepset::structure {

// The latent projection (Verma and Pearl 1990): edges that leave the other variables with the same
// separations, and touch no latent one.
//   - a -> b, where a directed path from a to b has only latent variables between them;
//   - one hidden cause of all the variables that such paths reach from a latent root or a `<->`.
//     Its scope may have more than two, and its span is that of the root or the `<->`.
// The model has no undirected term. A latent variable that is also selected stays.
std::vector<Term> project_latent(const Model& model, const Context& context);

}  // namespace sepset::structure

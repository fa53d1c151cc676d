#pragma once

#include <optional>

#include "runtime/density/addends.hpp"

namespace sepset::continuous::conditionals {

// A formula as a product of two.
struct Factors {
  Scalar first;
  Scalar second;
};

// For each addend, factors that read no source of the other's kind, if its products and quotients
// can be sorted so. Both dependences are of a formula that has the addends in it.
std::vector<std::optional<Factors>> factors_of(formula::Builder& builder,
                                               std::span<const Addend> addends,
                                               const Dependence& first, const Dependence& second);

// Whether a leaf or an input differs between the plate's instances.
bool varies(const Plate& plate, const formula::Node& source);

// The same formula, with each slow function of a choice among numbers that all instances share
// moved into the options: `precision[z[i]]^-0.5` is then worked out once per state.
Scalar with_choices_outside(formula::Builder& builder, const Plate& plate, Scalar formula);

// Its first instance.
Plate first_of(const Plate& plate);

}  // namespace sepset::continuous::conditionals

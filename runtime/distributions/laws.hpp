#pragma once

#include <span>

#include "runtime/formula/bounds.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/support/random.hpp"

// The distributions of one number. Their parameters are taken to be valid.
namespace sepset::distributions {

using formula::Symbol;

struct Law {
  using Parameters = std::span<const Symbol>;

  // -ln of the density at a y in the support, or of the mass at any y.
  Symbol (*energy)(Symbol y, Parameters);
  // ln P(the number is above y) if `upper`, and else ln P(it is at most y). y is inside the
  // support.
  Symbol (*log_tail)(Symbol y, bool upper, Parameters);
  double (*draw)(Random&, std::span<const double> parameters);
  formula::Bounds support;  // of a density
  // ln P(y lies within bounds that cut the support), for [0, inf] and [0, 1].
  Symbol (*log_share)(formula::Bounds, Parameters) = nullptr;

  // The energy at a y that is known to lie within `bounds`, renormalized over them. They are the
  // whole line, its positive half, or [0, 1].
  [[nodiscard]] Symbol energy_within(formula::Bounds bounds, Symbol y, Parameters parameters) const;
  // ln P(low < the number <= high), renormalized likewise. The ends are constants, and may be
  // infinite. A count's are whole, and at least 0 or infinite.
  [[nodiscard]] Symbol log_mass_within(formula::Bounds bounds, Symbol low, Symbol high,
                                       Parameters parameters) const;
};

extern const Law kBinomial;          // n, p
extern const Law kPoisson;           // rate
extern const Law kNegativeBinomial;  // mean, dispersion
extern const Law kUniform;           // low, high
extern const Law kNormal;            // mean, sd
extern const Law kLaplace;           // mean, scale
extern const Law kCauchy;            // centre, scale
extern const Law kStudentT;          // degrees of freedom, mean, scale
extern const Law kExponential;       // rate
extern const Law kGamma;             // shape, rate
extern const Law kWeibull;           // shape, scale
extern const Law kLogNormal;         // mean and sd of the logarithm
extern const Law kBeta;              // a, b

// ln(y^k) from k and ln y, where 0^0 is 1.
Symbol log_power(Symbol k, Symbol log_y);

}  // namespace sepset::distributions

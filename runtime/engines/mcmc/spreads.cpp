#include "runtime/engines/mcmc/spreads.hpp"

namespace sepset::continuous {
namespace {

using formula::Op, formula::Symbol;

// Close to the digamma and trigamma functions.
Spread spread_of_log_gamma(Symbol shape) {
  const Symbol a = of(Op::abs, shape);
  return {ln(a + 0.5) - 1 / a, 1 / (a + 0.5) + 1 / a * (1 / a)};
}

}  // namespace

std::optional<Spread> spread_of(const distributions::Law* law, Link link,
                                std::span<const Symbol> p) {
  using namespace distributions;
  const bool symmetric =
      law == &kNormal || law == &kStudentT || law == &kCauchy || law == &kLaplace;
  if ((symmetric && link == Link::none) || (law == &kLogNormal && link == Link::positive))
    return Spread{p[p.size() - 2], p.back() * p.back()};
  if (law == &kBeta && link == Link::unit) {
    const Spread a = spread_of_log_gamma(p[0]);
    const Spread b = spread_of_log_gamma(p[1]);
    return Spread{a.centre - b.centre, a.variance + b.variance};
  }
  if (link != Link::positive) return std::nullopt;
  if (symmetric && p[p.size() - 2].value.is(0.0)) return Spread{ln(of(Op::abs, p.back())), 2};
  if (law == &kExponential || law == &kGamma) {
    const Spread standard = spread_of_log_gamma(law == &kGamma ? p[0] : p[0].with(1.0));
    return Spread{standard.centre - ln(of(Op::abs, p.back())), standard.variance};
  }
  return std::nullopt;
}

}  // namespace sepset::continuous

#pragma once

#include "runtime/learning/estimate.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::learning {

// The joint states of the finite variables that may be hidden among Gaussian numbers.
inline constexpr std::size_t kMostBranches = 1024;

// There is no estimate, for a cause that only the caller can put a name to.
struct FitFailure : NoAnswer {
  enum class Cause : std::uint8_t {
    impossible,    // a case has probability 0 from every start
    invalid,       // a factor has no value at any start; `values` are the first start's
    unobserved,    // a factor depends on `variable`, which a case leaves out: a predictor, or a
                   // number that is not real or that the method cannot integrate
    integral,      // the normalizer would be an integral over such a number
    not_gaussian,  // a factor is far from quadratic in the hidden `variable`
    mixed,         // hidden numbers hang together with too many states, among them `variable`'s
    defined,   // a definition that the likelihood depends on is not linear in hidden real numbers
    improper,  // at every start, the integral over `variable` and its neighbours is infinite
    no_normalizer,  // the same, when only what is given is observed
    collapsed,      // from every start, the spread at `index` shrinks onto single points
  };

  explicit FitFailure(Cause why = Cause::invalid)
      : NoAnswer(Reason::impossible, "the parameters cannot be fitted"), cause(why) {}

  Cause cause;
  std::optional<std::size_t> line;     // of the case
  std::optional<std::size_t> factors;  // the position in Problem::factors, where one is to blame
  VarId variable = 0;
  std::size_t index = 0;
  std::vector<double> values;
};

// Maximizes likelihood times prior. Throws FitFailure, or NoAnswer past a limit.
Estimate fit(const Problem& problem, const Cases& cases, const FitSettings& settings,
             const Context& context);

}  // namespace sepset::learning

#pragma once

#include "runtime/learning/estimate.hpp"
#include "runtime/learning/problem.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/no_answer.hpp"

namespace sepset::learning {

// There is no estimate, for a cause that only the caller can put a name to.
struct FitFailure : NoAnswer {
  enum class Cause : std::uint8_t {
    impossible,  // a case has probability 0 from every start
    invalid,     // a factor has no value at any start; `values` are the first start's
    unobserved,  // a factor depends on `variable`, which a case leaves out: a number, or a
                 // predictor
    integral,    // the normalizer would be an integral over `variable`
    collapsed,   // from every start, the spread at `index` shrinks onto single points
  };

  explicit FitFailure(Cause why)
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

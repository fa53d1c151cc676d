#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace sepset {

enum class FitMethod : std::uint8_t { automatic, em, lbfgs, pseudolikelihood, stochastic };

struct FitSettings {
  FitMethod method = FitMethod::automatic;
  std::optional<std::size_t> iterations;  // passes over the data, for one start
  std::optional<double> tolerance;        // of a pass's relative gain; 0 runs all iterations
  std::optional<std::size_t> starts;
};

}  // namespace sepset

namespace sepset::learning {

// Why a parameter's value is not to be trusted.
struct Doubt {
  enum class Kind : std::uint8_t {
    uninformed,    // no case and no prior depends on it, so it keeps its start
    unidentified,  // others can make up for a change in it
    unbounded,     // the likelihood goes on rising with its size, as under separation
    narrow,        // a spread rests on a handful of points that may lie together by chance
    boundary,      // the best spread of some numbers is 0, which arithmetic cannot quite reach
  };

  Kind kind;
  std::size_t index;  // among the numbers of all blocks; of a simplex or a matrix, the first
};

struct Estimate {
  FitMethod method = FitMethod::em;  // the one that ran
  bool converged = false;
  bool stopped = false;  // the best so far, at the time limit or an interrupt
  bool exact = false;    // the likelihood was computed exactly
  std::size_t iterations = 0;
  std::size_t starts = 1;
  std::optional<double> log_likelihood;
  double log_prior = 0;
  std::size_t free_parameters = 0;
  double cases = 1;                     // the sum of their weights
  std::vector<double> values;           // all finite
  std::vector<double> standard_errors;  // empty, or per value: NaN where there is none
  std::vector<Doubt> doubts;
};

}  // namespace sepset::learning

#pragma once

#include "runtime/learning/structure/regression.hpp"
#include "runtime/learning/structure/test_result.hpp"

namespace sepset::structure {

// Tests of conditional independence. Each uses the rows that have all of its columns.
class Tests {
 public:
  // Borrows the sample. A const Tests is safe on any thread.
  explicit Tests(const Sample& sample);

  // G^2 if all are discrete. Otherwise `x`, or else the one column of `y`, is regressed on the
  // other side: F, which among measurements alone is the exact test of the partial correlation.
  // Where neither can be, there are no degrees of freedom.
  [[nodiscard]] TestResult test(Index x, const Set& y, const Set& given) const;

 private:
  struct Residual {
    double squares = 0;
    double rank = 0;
    double cases = 0;
    std::vector<double> slopes;  // in the last cell
  };

  [[nodiscard]] TestResult g_squared(Index x, const Set& y, const Set& given) const;
  [[nodiscard]] TestResult f_test(Index response, const Set& tested, const Set& given) const;
  [[nodiscard]] Residual regress(Index response, const Set& on, const Set& filled) const;
  // Those of the columns that have a blank.
  [[nodiscard]] Set with_blanks(Index x, const Set& y, const Set& given) const;

  const Sample& sample_;
  std::vector<bool> has_blank_;
  Moments moments_;           // of the measured columns without a blank
  std::vector<Index> place_;  // among those
};

}  // namespace sepset::structure

#pragma once

#include "compiler/api/fit_data.hpp"
#include "compiler/api/network_tables.hpp"

namespace sepset {

// What the data of a fit settle about its model.
struct FitBasis {
  bool on_request = true;                 // or else only the declared parameters are fitted
  std::map<std::size_t, Domain> domains;  // by declaration, for those that have none
  std::vector<bool> given;                // by variable
  std::vector<bool> hidden;
  double pseudocount = 0;
};

// Turns a program, in place, into one with a parameter for all that is to be fitted, and then into
// the fitted one. The same basis gives the same parameters in any process.
class FitSetup {
 public:
  // Undoes what an earlier fit has added, and makes a sketch of a causal diagram.
  explicit FitSetup(Program& program);

  // The model before complete(), which is the one whose columns the cases name.
  [[nodiscard]] const Model& written() const { return written_; }
  [[nodiscard]] FitData read(const FitOptions& options) const;
  // Returns a fit that has its parameters and its basis.
  Fit complete(FitBasis basis);

  // After that. The model is the one to lower.
  [[nodiscard]] const Model& model() const { return tables_ ? written_ : program_.model_; }
  [[nodiscard]] std::size_t first_implicit() const { return first_implicit_; }
  [[nodiscard]] FittingProblem lower(const FitData& data, const Fit& fit, bool sums_rows) const;
  void put_in(const std::vector<double>& values);

 private:
  Program& program_;
  Model written_;
  std::optional<NetworkTables> tables_;
  std::size_t first_implicit_ = 0;
};

}  // namespace sepset

#pragma once

#include "compiler/api/fit_cases.hpp"
#include "compiler/lowering/fitting.hpp"

namespace sepset {

// One fit's data, and what they leave out. Borrows the options, the model and the context.
class FitData {
 public:
  FitData(const FitOptions& options, const Model& model, Evidence evidence, VarRanges given,
          const Context& context, Warnings& warnings);

  [[nodiscard]] const std::vector<bool>& given() const { return given_; }
  [[nodiscard]] const std::vector<bool>& hidden() const { return hidden_; }
  [[nodiscard]] bool empty() const;

  // For the variables of a sketch that have none.
  std::map<std::size_t, Domain> find_domains(const Model& model, Warnings& warnings);
  [[nodiscard]] FittingProblem lower(const Model& model, bool sums_rows) const;
  // `fit` has its parameters and its basis, and gains the rest. `lowered` was made with
  // `sums_rows`.
  void estimate(const Model& model, const FittingProblem& lowered, bool sums_rows,
                std::size_t first_implicit, Fit& fit);

 private:
  [[nodiscard]] std::span<const VarId> columns() const {
    return cases_ ? cases_->variables() : std::span<const VarId>();
  }
  [[nodiscard]] std::vector<std::string> hidden_names(const Model& model) const;
  [[nodiscard]] double count_observations(const Model& model,
                                          const learning::Problem& problem) const;

  const FitOptions& options_;
  const Context& context_;
  Evidence evidence_;
  VarRanges given_ranges_;
  std::vector<bool> given_;
  std::vector<bool> hidden_;
  std::optional<FitCases> cases_;
};

}  // namespace sepset

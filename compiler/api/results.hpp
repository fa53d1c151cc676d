#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/queries/kinds.hpp"

namespace sepset {

// One target's part of an answer. Borrows the model and the answer.
struct TargetResult {
  enum class Form : std::uint8_t {
    distribution,  // `numbers` has a probability per state, element by element
    number,        // `numbers` has one per element
    state,         // `states` has one per element
    summary,       // `numbers` has kSummarySize per element
  };

  std::string name;  // "rain", "x", "x[0,1]", "a - b"
  Form form = Form::distribution;
  const Domain* domain = nullptr;  // real, for an expression
  std::span<const Axis> axes;      // empty for a single variable
  VarRange range;                  // an expression's elements count from 0
  std::span<const double> numbers;
  std::span<const State> states;
  std::span<const double> errors;  // none, or the standard error of each element's mean
  std::span<const double> ess;     // likewise, from chains of hidden numbers
  std::span<const double> r_hat;
  bool is_expression = false;

  // "rain", "x[0,1]", "(x - y)[3]"
  [[nodiscard]] std::string name_of(const Model& model, std::size_t element) const;
  [[nodiscard]] std::span<const double> summary(std::size_t element) const {
    return numbers.subspan(element * kSummarySize, kSummarySize);
  }
  // The number, or a summary's mean.
  [[nodiscard]] double number(std::size_t element) const {
    return numbers[form == Form::summary ? element * kSummarySize : element];
  }
  [[nodiscard]] std::span<const double> distribution(std::size_t element) const {
    return numbers.subspan(element * domain->size(), domain->size());
  }
};

// Of the numbers in a summary: "mean", "sd", "0.025", ...
std::string statistic_name(std::size_t k);

// The form of each target's part, if the answer is one that has such parts.
std::optional<TargetResult::Form> form_by_target(Query::Kind kind);
// The targets' names, domains and axes, without their results.
std::vector<TargetResult> describe_targets(const Model& model, const Answer& answer);
// Those parts, if any; of a sample, draw number `draw`.
std::vector<TargetResult> results_by_target(const Model& model, const Answer& answer,
                                            std::size_t draw = 0);

// Turns the parts of one row of a sample, or of a map that ranks, into those of the next.
void to_next_row(std::span<TargetResult> results, const Answer& answer);
// Of all the targets' elements, in order: the rows of a covariance, or the columns of a sample.
std::vector<std::string> element_names(const Model& model, const Answer& answer);

// The state of each target in row `row` of a joint table.
std::vector<State> joint_states(const Model& model, const Answer& answer, std::size_t row);

}  // namespace sepset

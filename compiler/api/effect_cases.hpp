#pragma once

#include <map>

#include "compiler/api/effect.hpp"
#include "compiler/api/held_cases.hpp"
#include "compiler/causality/estimand.hpp"

namespace sepset {

// The columns of a file of cases that a formula for an effect could use. Throws InputError.
class EffectCases {
 public:
  // Holds the columns of `wanted`. The outcome may be a measurement, if it is the only one.
  EffectCases(const Program& program, const CaseTestOptions& options,
              const causality::Problem& problem, const causality::Flags& wanted);

  // Why a formula cannot use the variable: it has no column, or blanks, or measurements.
  const std::optional<Diagnostic>& fault(VarId v) { return column(v).fault; }
  // None of the formula's variables, and no exposure, has a fault.
  EffectTable evaluate(const causality::Estimand& estimand, Warnings& warnings);

 private:
  struct Column {
    std::optional<Diagnostic> fault;
    Domain domain;
    std::vector<double> values;  // per row: a state's position, or a measurement
    Warnings warnings;
  };

  Column& column(VarId v);
  [[nodiscard]] Column read(VarId v) const;
  std::vector<std::vector<std::pair<VarId, Index>>> settings_of(
      const std::vector<VarId>& variables);
  std::string states_text(const std::vector<std::pair<VarId, Index>>& setting, bool named);

  const Model& model_;
  const Context& context_;
  const causality::Problem& problem_;
  std::string file_;
  std::map<VarId, std::size_t> positions_;  // in held_
  std::optional<HeldCases> held_;
  std::map<VarId, Column> columns_;
};

}  // namespace sepset

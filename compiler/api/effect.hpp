#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/api/case_tests.hpp"
#include "compiler/api/program.hpp"
#include "compiler/causality/findings.hpp"
#include "compiler/independence/separation.hpp"

// What a causal graph says about the effect of some variables on others: docs/causality.md.
namespace sepset {

struct EffectQuestion {
  // If both are empty: the model's marks, and its adjusted variables are proposed.
  std::vector<Target> exposures;
  std::vector<Target> outcomes;
  std::vector<Target> unobserved;               // beside those that the model marks as latent
  std::optional<std::vector<Target>> proposed;  // an adjustment set, to check and to use
  // The most sets, and instruments, to list: 1,000, or 100 in a model of over 1,000 variables.
  std::optional<std::size_t> limit;
  std::optional<CaseTestOptions> cases;
};

struct SetCheck {
  std::vector<VarId> set;
  std::vector<VarId> mediators;    // its members that lie on a causal path
  std::vector<VarId> descendants;  // its other members that descend from a variable on one
  Separation back_door;            // if not separated, an open path that is not causal

  [[nodiscard]] bool valid() const {
    return mediators.empty() && descendants.empty() && back_door.separated;
  }
};

// The formula on the cases. The states of several variables are joined by commas.
struct EffectTable {
  struct Row {
    std::string exposure;
    std::vector<double> values;  // for each of `outcomes`, or the mean; none if `lacking` says why
    std::string lacking;         // "x = 1, z = 0": the formula needs such a case, and there is none
  };

  std::vector<std::string> outcomes;  // none if the outcome is a measurement
  std::vector<Row> rows;
  double cases = 0;
};

struct Effect {
  std::vector<VarId> exposures;
  std::vector<VarId> outcomes;
  std::vector<VarId> unobserved;
  bool causal_path = false;  // if not, there is no effect

  AdjustmentSets adjustment;
  std::optional<Separation> obstacle;  // if there is no set: a path that the widest one leaves open
  std::optional<SetCheck> proposed;
  Instruments instruments;

  std::optional<Hedge> hedge;
  std::string formula;           // empty if there is a hedge, or if it is too long to write
  std::vector<VarId> arbitrary;  // variables of the formula that may have any value
  std::optional<EffectTable> table;

  [[nodiscard]] bool identifiable() const { return !hedge; }
};

// Throws InputError for a wrong question or wrong cases, and NoAnswer where an undirected term or a
// selected variable bears on the question.
Effect find_effect(const Program& program, const EffectQuestion& question, Warnings& warnings);

// Throws NoAnswer, with the cause, unless the cases have given a number for every exposure.
void require_whole_table(const Model& model, const Effect& effect);

}  // namespace sepset

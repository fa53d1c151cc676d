#pragma once

#include <optional>
#include <vector>

#include "compiler/lowering/inlining.hpp"
#include "compiler/model/quantity.hpp"

namespace sepset::semantics {

// The evidence on each variable, as Relevance takes it.
Buffer<double> all_values(const Model& model, const Evidence& evidence);

// A hidden number is a real or an int that is not observed.
bool is_hidden_number(const Model& model, const Evidence& evidence, VarId v);
// Whether some instance of the term has one in the column.
bool has_hidden_number(const Model& model, const Evidence& evidence, const Term& term,
                       std::size_t column);
// The same for all columns but the children's.
bool reads_hidden_number(const Model& model, const Evidence& evidence, const Term& term);
// Whether the term is the `:=` of a real or an int.
bool defines_number(const Term& term);
// Whether the condition only keeps one number within an interval whose probability is known.
bool censors(const Model& model, const Term& condition);

// What a factor graph can hold of a model. The `:=` of a number is written in wherever that number
// is read, and is a constraint where it is observed.
class FinitePart {
 public:
  // The model must have all its numbers.
  FinitePart(const Model& model, const Evidence& evidence);

  // Leaves out what still reads a hidden number; a finite child of such a term becomes uniform.
  // Returns whether the posterior of `asked`, and log Z, are the same as before. If not, the part
  // still allows every state that the whole does.
  bool leave_out_hidden_numbers(const VarRanges& asked);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Evidence& evidence() const { return evidence_; }
  // The position in the whole model of each term that the constructor has made.
  [[nodiscard]] const std::vector<std::size_t>& origins() const { return origins_; }

  // The same with the definitions written in. An event has one instance.
  [[nodiscard]] Term written_in(const Term& event) const;
  [[nodiscard]] Quantity written_in(const Quantity& quantity) const;

 private:
  void add_constraints(const Term& definition);
  void set_conditions(std::vector<Condition> conditions, bool keep_interventions);

  Model model_;
  Evidence evidence_;
  std::optional<Inlining> inlining_;
  std::vector<std::size_t> origins_;
};

// The numbers of a target's elements.
Quantity as_quantity(const Model& model, const Target& target);

}  // namespace sepset::semantics

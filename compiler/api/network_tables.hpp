#pragma once

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/lowering/fitting.hpp"

namespace sepset {

// "P(wet | rain, sprinkler)"
std::string conditional_name(std::string_view head, std::string_view subject,
                             std::span<const std::string> parents);

// The tables of another tool's network, as parameters. Borrows the model.
class NetworkTables {
 public:
  // Both lists are by variable. Throws InputError for an undirected model.
  NetworkTables(const Model& model, const std::vector<bool>& hidden, const std::vector<bool>& given,
                Warnings& warnings);

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  // Puts formulas over those in place of the file's numbers, and sets their starts.
  void open(FittingProblem& lowered) const;
  // The model with these numbers in its tables.
  [[nodiscard]] Model filled(std::span<const double> values) const;

 private:
  const Model& model_;
  std::vector<Parameter> parameters_;
  std::unordered_map<const Term*, std::size_t> positions_;  // in parameters_
};

}  // namespace sepset

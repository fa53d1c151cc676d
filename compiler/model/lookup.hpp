#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"

namespace sepset {

// Variables and states as plain text, the way arguments, JSON keys and CSV cells give them.

// The inverse of Model::name_of; also takes spaces, backticks and quoted labels.
std::optional<Target> find_target(const Model& model, std::string_view text);
// The same, but throws InputError with a hint.
Target require_target(const Model& model, std::string_view text, const Location& place = {});
// "x[0,1],y": splits at the commas outside brackets, quotes and backticks.
std::vector<std::string> split_names(std::string_view list);

// The named state that a file means by `text`, also after a spreadsheet or a data frame has
// changed its letter case, its accents' encoding, or 2 into 2.0. None if that fits several.
std::optional<State> find_saved_state(const Domain& domain, std::string_view text,
                                      std::optional<double> number);
// A value for Evidence::observe. Throws InputError with a hint.
double require_value(const Variable& variable, std::string_view text, const Location& place = {});

// "x[1] = yes", or the condition or the likelihood that the evidence has for `v`.
std::string describe_observation(const Model& model, const Evidence& evidence, VarId v);

// The declarations' names, in order.
std::vector<std::string> declared_names(const Model& model);
// Of a list of VarIds or of Targets.
std::vector<std::string> names_of(const Model& model, const auto& variables) {
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const auto& variable : variables) names.push_back(model.name_of(variable));
  return names;
}

VarRanges ranges_of(const Model& model, const std::vector<Target>& targets);

}  // namespace sepset

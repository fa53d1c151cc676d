#include <fmt/core.h>

#include "compiler/formats/readers.hpp"
#include "compiler/formats/scanner.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/units.hpp"

namespace sepset::formats {

Model Input::new_model() const {
  Model model;
  model.name = source_->name;
  model.sources.push_back(source_);
  return model;
}

State Input::admit_variable(std::uint64_t states, Span span) {
  if (states == 0) fail(span, "a variable needs at least one state");
  if (states > limits::kStates) {
    fail(span, fmt::format("{} is past the limit of {} for one variable", counted(states, "state"),
                           format_count(limits::kStates)));
  }
  if (++variables_ > limits::kVariables) {
    fail(span,
         fmt::format("the model is past the limit of {}", counted(limits::kVariables, "variable")));
  }
  admit_bytes(2 * sizeof(Variable));
  return static_cast<State>(states);
}

std::size_t Input::admit_table(double entries, Span span) {
  if (entries > limits::kTableEntries) {
    fail(span, fmt::format("this table would have {} entries, past the limit of {}",
                           format_count(entries), format_count(limits::kTableEntries)));
  }
  admit_bytes(entries * sizeof(double));
  return static_cast<std::size_t>(entries);
}

void Input::admit_bytes(double bytes) {
  bytes_ += bytes;
  require_total(context_, in_use_before_, bytes_, "reading the model");
  context_.throw_if_stopped();
}

std::string cycle_text(const Model& model, std::span<const VarId> cycle) {
  constexpr std::size_t kNamesShown = 12;
  std::string text;
  for (const VarId v : cycle.first(std::min(cycle.size(), kNamesShown))) {
    text += model.name_of(v) + " -> ";
  }
  return text + (cycle.size() > kNamesShown ? "... -> " : "") + model.name_of(cycle[0]);
}

}  // namespace sepset::formats

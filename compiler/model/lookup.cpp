#include "compiler/model/lookup.hpp"

#include <fmt/core.h>

#include <cmath>

#include "compiler/diagnostics/unicode.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset {
namespace {

std::string unquoted(std::string_view text) {
  text = trimmed(text);
  const bool quoted = text.size() >= 2 && text.front() == text.back() &&
                      (text.front() == '`' || text.front() == '"');
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

std::optional<State> find_perhaps_quoted(const Domain& domain, std::string_view text) {
  const std::optional<State> state = domain.find_text(text);
  return state ? state : domain.find_text(unquoted(text));
}

// `indices` is the text between the brackets.
std::optional<VarId> find_element(const Variable& variable, std::string_view indices) {
  // With one axis, a comma belongs to the label.
  const std::vector<std::string> parts =
      variable.axes.size() == 1 ? std::vector{std::string(indices)} : split_names(indices);
  if (variable.axes.empty() || parts.size() != variable.axes.size()) return std::nullopt;
  std::size_t element = 0;
  for (std::size_t a = 0; a < parts.size(); ++a) {
    const std::optional<State> index = find_perhaps_quoted(variable.axes[a].indices(), parts[a]);
    if (!index) return std::nullopt;
    element = element * variable.axes[a].size + *index;
  }
  return variable.range.first + static_cast<VarId>(element);
}

std::optional<Target> find_indexed(const Model& model, std::string_view text) {
  if (!text.ends_with(']')) return std::nullopt;
  const std::size_t open = text.find('[', text.starts_with('`') ? text.find('`', 1) : 0);
  if (open == std::string_view::npos) return std::nullopt;
  const auto array = model.find(unquoted(text.substr(0, open)));
  if (!array) return std::nullopt;
  const auto element =
      find_element(model.variables[*array], text.substr(open + 1, text.size() - open - 2));
  if (!element) return std::nullopt;
  return Target{*array, element};
}

}  // namespace

std::optional<Target> find_target(const Model& model, std::string_view text) {
  if (const std::optional<Target> element = find_indexed(model, trimmed(text))) return element;
  std::optional<std::size_t> whole = model.find(std::string(text));
  if (!whole) whole = model.find(unquoted(text));
  if (!whole) return std::nullopt;
  return Target{*whole, std::nullopt};
}

Target require_target(const Model& model, std::string_view text, const Location& place) {
  if (const std::optional<Target> target = find_target(model, text)) return *target;
  const std::string base = unquoted(text.substr(0, text.find('[')));
  if (const auto array = model.find(base)) {
    const Variable& variable = model.variables[*array];
    const bool has_elements = !variable.axes.empty() && variable.range.count > 0;
    throw InputError(error_at(place, fmt::format("'{}' is not an element of '{}'", text, base),
                              has_elements ? fmt::format("its elements run from {} to {}",
                                                         model.name_of(variable.range.first),
                                                         model.name_of(variable.range.end() - 1))
                                           : fmt::format("'{}' has no elements", base)));
  }
  throw InputError(error_at(place, fmt::format("the model has no variable '{}'", text),
                            spelling_hint(base, declared_names(model))));
}

std::vector<std::string> split_names(std::string_view list) {
  std::vector<std::string> names;
  if (trimmed(list).empty()) return names;
  std::size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const char c = list[i];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '`') {
      quote = c;
    } else if (c == '[' || c == ']') {
      depth += c == '[' ? 1 : -1;
    } else if (c == '(' && depth == 0 && trimmed(list.substr(start, i - start)) == "do") {
      quote = ')';
    } else if (c == ',' && depth == 0) {
      names.emplace_back(trimmed(list.substr(start, i - start)));
      start = i + 1;
    }
  }
  names.emplace_back(trimmed(list.substr(start)));
  return names;
}

std::optional<State> find_saved_state(const Domain& domain, std::string_view text,
                                      std::optional<double> number) {
  if (domain.kind() != Domain::Kind::named) return std::nullopt;
  if (const std::optional<State> state = domain.find_text(text)) return state;
  const std::string folded = unicode::fold_case(text);
  std::optional<State> found;
  for (State state = 0; state < std::ssize(domain.names()); ++state) {
    const std::string& name = domain.names()[state];
    if (number ? name != format_number(*number) : unicode::fold_case(name) != folded) continue;
    if (found) return std::nullopt;
    found = state;
  }
  return found;
}

double require_value(const Variable& variable, std::string_view text, const Location& place) {
  const Domain& domain = variable.domain;
  if (domain.kind() == Domain::Kind::unspecified) {
    throw InputError(error_at(
        place, fmt::format("'{}' has no domain, so it cannot be observed", variable.name)));
  }
  if (!domain.finite()) {
    const std::optional<double> number = parse_number(trimmed(text));
    if (number && domain.admits(*number)) return *number;
    throw InputError(error_at(place, fmt::format("'{}' takes {}, not '{}'", variable.name,
                                                 domain.describe_value(), text)));
  }
  if (const std::optional<State> state = find_perhaps_quoted(domain, text)) return *state;
  const bool several =
      text.find(',') != std::string_view::npos && text.find('=') != std::string_view::npos;
  const std::string hint =
      several ? "give one variable at a time" : spelling_hint(unquoted(text), domain.names());
  throw InputError(error_at(place, fmt::format("'{}' is not a state of '{}'", text, variable.name),
                            hint.empty() ? "its domain is " + domain.describe() : hint));
}

std::string describe_observation(const Model& model, const Evidence& evidence, VarId v) {
  if (evidence.wordings().contains(v)) return evidence.wordings().at(v);
  const double value = evidence.value(model.variable_of(v), v);
  if (std::isnan(value)) return "the likelihood of " + model.name_of(v);
  const Domain& domain = model.variable_of(v).domain;
  return fmt::format(
      "{} = {}", model.name_of(v),
      domain.finite() ? domain.text(static_cast<State>(value)) : format_number(value));
}

std::vector<std::string> declared_names(const Model& model) {
  std::vector<std::string> names;
  names.reserve(model.variables.size());
  for (const Variable& variable : model.variables) names.push_back(variable.name);
  return names;
}

VarRanges ranges_of(const Model& model, const std::vector<Target>& targets) {
  VarRanges ranges;
  ranges.reserve(targets.size());
  for (const Target& target : targets) ranges.push_back(model.range_of(target));
  return ranges;
}

}  // namespace sepset

#include "compiler/api/settings.hpp"

#include <fmt/core.h>

#include <deque>

#include "compiler/diagnostics/utf8.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/model/lookup.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

// Names and states may hold `=` themselves, so the split is the first that names a variable.
std::size_t find_equals(const Model& model, std::string_view setting) {
  const std::size_t first = setting.find('=');
  for (std::size_t at = first; at != kNowhere; at = setting.find('=', at + 1)) {
    if (find_target(model, setting.substr(0, at))) return at;
  }
  return first;
}

// A slice or a row of an array.
bool names_part(const Model& model, std::string_view text) {
  text = trimmed(text);
  const std::size_t open = text.find('[');
  if (open == kNowhere || !text.ends_with(']')) return false;
  const std::optional<Target> array = find_target(model, text.substr(0, open));
  const std::string_view indices = text.substr(open + 1, text.size() - open - 2);
  return array && (indices.find("..") != kNowhere ||
                   split_names(indices).size() < model.variables[array->variable].axes.size());
}

// Whether it is meant as NAME=VALUE, however wrong the name or the value.
bool is_plain(const Model& model, std::string_view setting, bool intervening) {
  const std::size_t equals = find_equals(model, setting);
  if (equals == kNowhere) {
    const std::optional<Target> target = find_target(model, setting);
    return intervening ||
           (target && model.variables[target->variable].domain.kind() == Domain::Kind::named &&
            !model.variables[target->variable].domain.find_text("true"));
  }
  const std::string_view name = setting.substr(0, equals);
  const std::string_view value = trimmed(setting.substr(equals + 1));
  const std::optional<Target> target = find_target(model, name);
  if (!target) {
    return !value.starts_with('=') && name.find_first_of("<>!(") == kNowhere &&
           !name.starts_with('[') && !names_part(model, name);
  }
  const Variable& variable = model.variables[target->variable];
  if (value.starts_with('=')) return variable.domain.find_text(value).has_value();
  return target->element || variable.axes.empty() ||
         !(intervening || value.starts_with('[') || value.starts_with('{'));
}

void add_plain_setting(const Model& model, std::string_view setting, const Location& place,
                       bool intervening, Evidence& layer) {
  const std::size_t equals = find_equals(model, setting);
  if (equals == kNowhere) {
    throw InputError(error_at(place, fmt::format("'{}' gives no value", setting),
                              "write NAME=VALUE, as in rain=yes"));
  }
  const Target target = require_target(model, setting.substr(0, equals), place);
  const Variable& variable = model.variables[target.variable];
  const std::string_view text = setting.substr(equals + 1);
  const bool withdraws = !intervening && trimmed(text) == "_";
  if (!withdraws && !target.element && !variable.axes.empty()) {
    throw InputError(error_at(place, fmt::format("'{}' is an array", variable.name),
                              "observe one element, or give a list of all its values"));
  }
  const double value = withdraws ? 0 : require_value(variable, text, place);
  for_each_variable({model.range_of(target)}, [&](VarId v) {
    if (withdraws     ? layer.withdraw(variable, v)
        : intervening ? layer.intervene(variable, v, value)
                      : layer.observe(variable, v, value)) {
      return;
    }
    throw InputError(
        error_at(place, fmt::format("'{}' is given two different values", model.name_of(v))));
  });
}

}  // namespace

void SettingReader::add_settings(const std::vector<std::string>& settings, bool intervening,
                                 Evidence& layer) const {
  const std::string origin(intervening ? vocabulary().intervene : vocabulary().observe);
  std::deque<ast::Given> givens;
  std::vector<Finding> findings;
  for (const std::string& setting : settings) {
    if (is_plain(model_, setting, intervening)) {
      add_plain_setting(model_, setting, {.file = origin}, intervening, layer);
      continue;
    }
    const auto source = std::make_shared<const Source>(Source{origin, setting});
    findings.push_back({&givens.emplace_back(parse_given(*source)), source, intervening});
  }
  if (!findings.empty()) layer = compile_evidence(model_, environment_, findings, layer, context_);
}

Evidence SettingReader::evidence(const std::vector<std::string>& observations,
                                 const std::vector<std::string>& interventions) const {
  Evidence layer;
  add_settings(interventions, true, layer);
  add_settings(observations, false, layer);
  return layer;
}

void SettingReader::add_targets(const std::string& name, std::vector<Target>& targets,
                                const Location& place) const {
  if (find_target(model_, name) || !names_part(model_, name)) {
    targets.push_back(require_target(model_, name, place));
    return;
  }
  const Source source{"the list of variables", name};
  const std::vector<Target> part =
      compile_targets(model_, environment_, parse_expression(source), context_);
  targets.insert(targets.end(), part.begin(), part.end());
}

}  // namespace sepset

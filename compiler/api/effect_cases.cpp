#include "compiler/api/effect_cases.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "compiler/causality/estimation.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/limits.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using causality::Setting;

// The numbers that occur become the states.
Domain take_as_states(std::vector<double>& values) {
  std::vector<double> numbers = values;
  std::erase_if(numbers, [](double value) { return std::isnan(value); });
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  for (double& value : values) {
    if (!std::isnan(value)) value = std::ranges::lower_bound(numbers, value) - numbers.begin();
  }
  return Domain::numeric(std::move(numbers));
}

// As a cell of a CSV row, so that different lists of states stay different.
std::string listed_state(const std::string& state) {
  if (state.find_first_of(",\"") == std::string::npos) return state;
  std::string text = "\"";
  for (const char c : state) text.append(c == '"' ? 2 : 1, c);
  return text + '"';
}

}  // namespace

EffectCases::EffectCases(const Program& program, const CaseTestOptions& options,
                         const causality::Problem& problem, const causality::Flags& wanted)
    : model_(program.model()), context_(program.context()), problem_(problem) {
  NamedCases cases = open_named_cases(model_, options);
  file_ = cases.reader.name();
  std::vector<std::size_t> columns;
  for (const auto& [v, column] : cases.columns) {
    if (wanted[v] == 0) continue;
    positions_[v] = columns.size();
    columns.push_back(column);
  }
  held_.emplace(cases.reader, columns, cases.weights, context_);
}

EffectCases::Column& EffectCases::column(VarId v) {
  if (!columns_.contains(v)) columns_[v] = read(v);
  return columns_[v];
}

EffectCases::Column EffectCases::read(VarId v) const {
  context_.throw_if_stopped();
  const std::string name = model_.name_of(v);
  const auto refused = [&](const std::string& what, const char* hint = "", std::size_t line = 0) {
    return Column{error_at(Location{file_, line}, fmt::format("'{}' {}", name, what), hint)};
  };
  if (!positions_.contains(v)) return refused("has no column");
  const std::size_t held = positions_.at(v);
  const InferredColumn inferred = held_->infer_declared(held, model_.variable_of(v));
  if (inferred.fault) return {inferred.fault};

  Column column{{}, inferred.domain, held_->values(held, inferred), inferred.warnings};
  std::size_t blanks = 0;
  for (std::size_t row = 0; row < column.values.size(); ++row) {
    if (held_->weights()[row] > 0 && std::isnan(column.values[row])) ++blanks;
  }
  if (blanks > 0) {
    return refused(fmt::format("is blank in {}", counted(blanks, "row")),
                   "leaving those rows out can bias the effect; if they are blank by pure "
                   "chance, delete them",
                   held_->first_blank_line(held, inferred));
  }
  if (column.domain.finite() || problem_.outcomes == std::vector{v}) return column;
  constexpr State kFewValues = 20;  // as doses are
  const bool whole = column.domain.kind() == Domain::Kind::integer;
  column.domain = take_as_states(column.values);
  if (whole || column.domain.size() <= kFewValues) return column;
  return refused("holds measurements, and not states",
                 "group its values, or declare its states; only a single outcome may be a "
                 "measurement");
}

// The last variable is fastest.
std::vector<Setting> EffectCases::settings_of(const std::vector<VarId>& variables) {
  std::vector<Setting> settings(1);
  for (const VarId v : variables) {
    std::vector<Setting> longer;
    for (const Setting& setting : settings) {
      for (State state = 0; state < column(v).domain.size(); ++state) {
        longer.emplace_back(setting).emplace_back(v, state);
      }
    }
    settings = std::move(longer);
  }
  return settings;
}

std::string EffectCases::states_text(const Setting& setting, bool named) {
  std::string text;
  for (const auto& [v, state] : setting) {
    const std::string word = column(v).domain.text(state);
    if (v != setting[0].first) text += named ? ", " : ",";
    text += named                ? model_.name_of(v) + " = " + word
            : setting.size() > 1 ? listed_state(word)
                                 : word;
  }
  return text;
}

EffectTable EffectCases::evaluate(const causality::Estimand& estimand, Warnings& warnings) {
  double cells = 1;
  for (const VarId v : causality::set_union(problem_.exposures, problem_.outcomes)) {
    cells *= std::max(column(v).domain.size(), 1);
  }
  if (cells > limits::kEffectCells) {
    throw NoAnswer(NoAnswer::Reason::too_large,
                   fmt::format("the exposures and outcomes have {} joint states; the limit is {}",
                               format_count(cells), format_count(limits::kEffectCells)));
  }

  causality::Frequencies frequencies;
  const std::vector<double>& weights = held_->weights();
  const auto counted_rows = [&](const std::vector<double>& values, auto& kept) {
    for (std::size_t row = 0; row < weights.size(); ++row) {
      if (weights[row] > 0) kept.push_back(values[row]);
    }
  };
  counted_rows(weights, frequencies.weights);
  for (const VarId v : causality::set_union(estimand.variables(), problem_.exposures)) {
    const Column& used = column(v);
    warnings.insert(warnings.end(), used.warnings.begin(), used.warnings.end());
    if (used.domain.finite()) {
      frequencies.variables.push_back(v);
      counted_rows(used.values, frequencies.columns.emplace_back());
    } else {
      frequencies.measured = v;
      counted_rows(used.values, frequencies.measurements);
    }
  }

  EffectTable table{.cases = std::accumulate(weights.begin(), weights.end(), 0.0)};
  const bool mean = frequencies.measured != kNone;
  const std::vector<Setting> exposures = settings_of(problem_.exposures);
  const std::vector<Setting> outcomes =
      settings_of(mean ? std::vector<VarId>() : problem_.outcomes);
  for (std::size_t i = 0; !mean && i < outcomes.size(); ++i) {
    table.outcomes.push_back(states_text(outcomes[i], false));
  }
  std::vector<causality::Estimate> estimates =
      causality::estimate(estimand, frequencies, exposures, outcomes, context_);
  for (std::size_t i = 0; i < exposures.size(); ++i) {
    for (double& value : estimates[i].values) {
      if (!mean) value = std::min(value, 1.0);  // by rounding
      if (!std::isfinite(value) || !std::isfinite(table.cases)) {
        throw InputError(error_at(Location{file_}, "the numbers are too large to add up"));
      }
    }
    table.rows.push_back({states_text(exposures[i], false), std::move(estimates[i].values),
                          states_text(estimates[i].lacking, true)});
  }
  return table;
}

}  // namespace sepset

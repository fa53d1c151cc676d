#include "compiler/api/held_cases.hpp"

#include <fmt/core.h>

#include <map>
#include <numeric>

#include "compiler/api/cases.hpp"
#include "compiler/model/lookup.hpp"

namespace sepset {

inline void HeldCases::Held::add(const Cell& cell, std::size_t line, double weight) {
  const std::size_t spelling = survey.add(cell, line, weight);
  if (numbers.empty() && spelling < ColumnSurvey::kMostSpellings) {
    spellings.push_back(static_cast<std::uint16_t>(spelling));
  } else {
    numbers.push_back(cell.number.value_or(std::nan("")));
  }
}

HeldCases::HeldCases(RecordReader& reader, const std::vector<std::size_t>& columns,
                     std::optional<std::size_t> weights, const Context& context)
    : file_(reader.name()) {
  constexpr std::size_t kRowsBetweenChecks = 4096;
  for (const std::size_t column : columns) {
    held_.push_back({reader.header()[column]});
    held_.back().survey.declare(reader.states(column));
  }
  for (Record record; reader.next(record);) {
    reader.require_sound(record);
    if (record.empty()) continue;
    const double weight = weights ? read_weight(reader, record, *weights) : 1;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      held_[i].add(record.cells[columns[i]], record.line, weight);
    }
    sample_.weights.push_back(weight);
    if (sample_.rows() % kRowsBetweenChecks == 0) context.throw_if_stopped();
  }
  if (sample_.cases() == 0) {
    throw InputError(error_at(Location{file_}, sample_.rows() == 0
                                                   ? "there are no cases below the header"
                                                   : "every weight is 0"));
  }
}

InferredColumn HeldCases::infer(std::size_t i) const {
  return held_[i].survey.finish(file_, held_[i].name);
}

InferredColumn HeldCases::infer_declared(std::size_t i, const Variable& variable) const {
  InferredColumn column = infer(i);
  const Domain& declared = variable.domain;
  if (declared.kind() == Domain::Kind::unspecified || column.empty) return column;
  const ColumnSurvey& survey = held_[i].survey;
  InferredColumn read{.name = column.name, .domain = declared};
  for (std::size_t s = 0; s < survey.spellings().size(); ++s) {
    const Cell& cell = survey.spellings()[s];
    std::optional<double> value = find_saved_state(declared, cell.text, cell.number);
    if (!value && (is_blank(cell) || survey.first_line(s) == 0)) continue;
    if (!value) {
      const bool number = cell.number && declared.kind() != Domain::Kind::named;
      value = require_value(variable, number ? format_number(*cell.number) : cell.text,
                            Location{file_, survey.first_line(s)});
    }
    read.spellings[cell.text] = *value;
  }
  if (declared.kind() == Domain::Kind::named && !held_[i].numbers.empty()) {
    read.fault =
        error_at(Location{file_}, fmt::format("column '{}' has more than {} different texts",
                                              column.name, survey.spellings().size()));
  }
  return read;
}

std::vector<double> HeldCases::values(std::size_t i, const InferredColumn& inferred) const {
  const Held& held = held_[i];
  std::vector<double> of_spelling;
  for (const Cell& cell : held.survey.spellings()) of_spelling.push_back(inferred.value(cell));
  std::vector<double> values;
  values.reserve(sample_.rows());
  for (const std::uint16_t spelling : held.spellings) values.push_back(of_spelling[spelling]);
  for (const double number : held.numbers) {
    const std::optional<State> state = inferred.domain.find_number(number);
    const bool measured = !inferred.domain.finite() && std::isfinite(number);
    values.push_back(measured ? number : state ? *state : std::nan(""));
  }
  return values;
}

std::size_t HeldCases::first_blank_line(std::size_t i, const InferredColumn& inferred) const {
  const ColumnSurvey& survey = held_[i].survey;
  for (std::size_t s = 0; s < survey.spellings().size(); ++s) {
    if (survey.first_line(s) > 0 && std::isnan(inferred.value(survey.spellings()[s])))
      return survey.first_line(s);
  }
  return 0;
}

InferredColumn HeldCases::infer(std::size_t i, const Variable& variable) const {
  InferredColumn column = infer(i);
  const Domain& declared = variable.domain;
  if (declared.kind() == Domain::Kind::unspecified || column.empty) return column;
  InferredColumn read{.name = column.name, .spellings = infer_declared(i, variable).spellings};
  std::map<double, double> states;  // those that occur, numbered anew
  for (const Cell& cell : held_[i].survey.spellings()) {
    const auto found = read.spellings.find(cell.text);
    if (found == read.spellings.end()) continue;
    found->second = states.try_emplace(found->second, states.size()).first->second;
  }
  if (declared.finite() && states.size() <= UINT8_MAX) {
    read.domain = Domain::range(0, static_cast<State>(states.size()));
    return read;
  }
  if (declared.kind() == Domain::Kind::real && !column.fault) column.domain = Domain::real();
  return column;
}

void HeldCases::take(std::size_t i, const InferredColumn& inferred) {
  const Held held = std::move(held_[i]);
  structure::Column& column = sample_.columns.emplace_back();
  column.states = inferred.domain.size();
  std::vector<double> values;
  for (const Cell& cell : held.survey.spellings()) {
    const double value = inferred.value(cell);
    values.push_back(column.discrete() && std::isnan(value) ? column.states : value);
  }
  const auto value_of = [&](std::uint16_t spelling) { return values[spelling]; };
  if (column.discrete()) {
    column.codes.resize(sample_.rows(), column.states);
    std::ranges::transform(held.spellings, column.codes.begin(), value_of);
  } else {
    column.numbers.resize(sample_.rows());
    std::ranges::copy(held.numbers,
                      std::ranges::transform(held.spellings, column.numbers.begin(), value_of).out);
  }
}

structure::Sample HeldCases::release() {
  held_.clear();
  std::vector<Index> kept;
  for (Index row = 0; row < sample_.rows(); ++row) {
    const auto blank = [&](const structure::Column& column) { return column.blank(row); };
    if (sample_.weights[row] > 0 && !std::ranges::all_of(sample_.columns, blank))
      kept.push_back(row);
  }
  if (kept.size() < sample_.rows()) return sample_.select(kept);
  return std::move(sample_);
}

NamedCases open_named_cases(const Model& model, const CaseTestOptions& options) {
  const auto* path = std::get_if<std::filesystem::path>(&options.cases);
  RecordReader reader = path != nullptr
                            ? open_cases(*path, model)
                            : RecordReader(std::get<std::vector<MemoryColumn>>(options.cases));
  std::optional<std::size_t> weights;
  if (!options.weights.empty()) weights = require_column(reader, options.weights, "of weights");
  std::vector<std::string> unused = options.ignored;
  if (weights) unused.push_back(reader.header()[*weights]);
  Warnings strangers;  // the caller says itself what it lacks
  const CaseColumns named(reader.name(), reader.header(), model, {}, strangers, unused,
                          CaseColumns::Purpose::fitting);
  std::map<VarId, std::size_t> column_of;
  for (std::size_t i = 0; i < named.variables().size(); ++i) {
    column_of.emplace(named.variables()[i], named.observed()[i]);
  }
  return {std::move(reader), weights, std::move(column_of)};
}

std::size_t require_column(const RecordReader& reader, const std::string& name,
                           std::string_view purpose) {
  if (const auto column = find_column(reader.header(), name)) return *column;
  throw InputError(error_at(Location{reader.name()},
                            fmt::format("there is no column '{}' {}", name, purpose),
                            spelling_hint(name, reader.header())));
}

}  // namespace sepset

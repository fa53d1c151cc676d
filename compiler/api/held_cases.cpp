#include "compiler/api/held_cases.hpp"

#include <fmt/core.h>

#include <map>
#include <numeric>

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
  for (const std::size_t column : columns) held_.push_back({reader.header()[column]});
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

InferredColumn HeldCases::infer(std::size_t i, const Variable& variable) const {
  InferredColumn column = infer(i);
  const Domain& declared = variable.domain;
  if (declared.kind() == Domain::Kind::unspecified || column.empty) return column;
  const ColumnSurvey& survey = held_[i].survey;
  std::map<double, double> states;  // those that occur, numbered anew
  InferredColumn read{.name = column.name};
  for (std::size_t s = 0; s < survey.spellings().size(); ++s) {
    const Cell& cell = survey.spellings()[s];
    std::optional<double> value = find_saved_state(declared, cell.text, cell.number);
    if (!value && is_blank(cell)) continue;
    if (!value) {
      const bool number = cell.number && declared.kind() != Domain::Kind::named;
      value = require_value(variable, number ? format_number(*cell.number) : cell.text,
                            Location{file_, survey.first_line(s)});
    }
    read.spellings[cell.text] = states.try_emplace(*value, states.size()).first->second;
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

std::size_t require_column(const RecordReader& reader, const std::string& name,
                           std::string_view purpose) {
  if (const auto column = find_column(reader.header(), name)) return *column;
  throw InputError(error_at(Location{reader.name()},
                            fmt::format("there is no column '{}' {}", name, purpose),
                            spelling_hint(name, reader.header())));
}

}  // namespace sepset

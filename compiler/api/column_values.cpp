#include "compiler/api/column_values.hpp"

#include <cmath>
#include <utility>

#include "compiler/data/columns.hpp"
#include "compiler/model/lookup.hpp"

namespace sepset {
namespace {

// Also the one state that single precision would turn into this number.
std::optional<State> find_stored_number(const Domain& domain, double number) {
  std::optional<State> found = domain.find_number(number);
  if (found || number == std::floor(number)) return found;
  for (State state = 0; state < domain.size(); ++state) {
    if (static_cast<float>(domain.number(state)) != number) continue;
    if (std::exchange(found, state)) return std::nullopt;
  }
  return found;
}

// Nothing for a wrong cell, and for some unusual ones.
std::optional<double> read_plain_cell(const Domain& domain, const Cell& cell) {
  if (cell.text.empty()) return Evidence::kUnobserved;
  const bool named = domain.kind() == Domain::Kind::named;
  if (const auto state = cell.missing() && named ? domain.find_text(cell.text)
                                                 : find_saved_state(domain, cell.text, cell.number))
    return *state;
  if (is_blank(cell)) return Evidence::kUnobserved;
  if (named || !domain.finite()) return std::nullopt;
  if (cell.number) return find_stored_number(domain, *cell.number);
  // A column of booleans suits a variable over 0 and 1.
  const std::optional<State> truth = Domain::boolean().find_text(cell.text);
  return truth && domain.size() == 2 && domain.find_number(1 - *truth) ? domain.find_number(*truth)
                                                                       : std::nullopt;
}

}  // namespace

double read_cell(const Variable& variable, const Cell& cell, std::string_view file,
                 std::size_t line) {
  if (const std::optional<double> value = read_plain_cell(variable.domain, cell)) return *value;
  const bool named = variable.domain.kind() == Domain::Kind::named;
  return require_value(variable, !named && cell.number ? format_number(*cell.number) : cell.text,
                       Location{std::string(file), line});
}

ColumnValues::ColumnValues(const Variable& variable, const MemoryColumn& column,
                           std::string_view file)
    : variable_(variable), column_(column), file_(file) {
  const auto* coded = std::get_if<CodedCells>(&column.cells);
  if (coded == nullptr) return;
  for (const std::string& label : coded->labels)
    of_label_.push_back(read_plain_cell(variable.domain, Cell::of(label)));
}

Cell ColumnValues::cell(std::size_t row) const {
  if (const auto* numbers = std::get_if<std::vector<double>>(&column_.cells))
    return Cell::of((*numbers)[row]);
  if (const auto* coded = std::get_if<CodedCells>(&column_.cells))
    return coded->codes[row] < 0 ? Cell() : Cell::of(coded->labels.at(coded->codes[row]));
  return Cell::of(std::get<std::vector<std::string>>(column_.cells)[row]);
}

bool ColumnValues::withdraws(std::size_t row) const {
  return cell(row).text == "_" && !(variable_.domain.finite() && variable_.domain.find_text("_"));
}

double ColumnValues::at(std::size_t row, std::size_t line) const {
  const Domain& domain = variable_.domain;
  if (const auto* numbers = std::get_if<std::vector<double>>(&column_.cells)) {
    const double x = (*numbers)[row];
    if (std::isnan(x)) return Evidence::kUnobserved;
    if (domain.kind() >= Domain::Kind::real && std::isfinite(x) && domain.admits(x)) return x;
    if (const std::optional<State> state = domain.find_number(x)) return *state;
  } else if (const auto* coded = std::get_if<CodedCells>(&column_.cells)) {
    const std::int32_t code = coded->codes[row];
    if (const auto value = code < 0 ? Evidence::kUnobserved : of_label_.at(code)) return *value;
  }
  return read_cell(variable_, cell(row), file_, line);
}

}  // namespace sepset

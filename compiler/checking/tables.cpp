
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/evaluation/explain.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

constexpr std::int32_t kAny = -1;
constexpr std::int32_t kNoRow = -1;
constexpr double kMostCases = 1U << 26;

// A subject's values fall into cases: one for each key, and one for all the rest if there are any.
struct Column {
  std::vector<std::string> cases;  // an example of each, where the subject has a domain
  std::vector<std::int32_t> keys;  // per row, a case or kAny
  Scalar which;
  bool closed = false;  // the subject has a domain, so every case can occur
};

bool is_wildcard(const ast::Expr& key) { return std::holds_alternative<ast::Wildcard>(key.node); }

Column closed_column(Specializer& s, const ast::Table& table, std::size_t c, const Member& subject,
                     const Local* locals) {
  const Domain& domain = *subject.domain;
  const Wanted wanted{subject.domain, "a state of " + mention(table.subjects[c].span.text())};
  Column column{.closed = true};
  s.session.charge(domain.size() / 4, table.subjects[c].span);
  std::vector<bool> mentioned(domain.size());
  for (const ast::TableRow& row : table.rows) {
    const ast::Expr& key = row.keys[c];
    State state = kAny;
    if (!is_wildcard(key)) {
      const Scalar position = position_in(s, evaluate_key(s, key, locals), wanted);
      state = static_cast<State>(s.demand(position, key.span, "a table's key"));
      mentioned[state] = true;
    }
    column.keys.push_back(state);
  }

  Buffer<double> case_of(domain.size());
  std::optional<double> rest;
  for (State state = 0; state < domain.size(); ++state) {
    if (!mentioned[state] && rest) {
      case_of[state] = *rest;
      continue;
    }
    case_of[state] = static_cast<double>(column.cases.size());
    column.cases.push_back(domain.text(state));
    if (!mentioned[state]) rest = case_of[state];
  }
  for (std::int32_t& key : column.keys) {
    if (key != kAny) key = static_cast<std::int32_t>(case_of[key]);
  }
  column.which = column.cases.size() == case_of.size()
                     ? subject.position
                     : s.arena()->gather({std::move(case_of)}, subject.position);
  return column;
}

Column open_column(Specializer& s, const ast::Table& table, std::size_t c, const Value& subject,
                   const Local* locals) {
  Column column;
  std::map<std::string, std::int32_t> known;
  std::vector<Scalar> matches;
  for (const ast::TableRow& row : table.rows) {
    if (is_wildcard(row.keys[c])) {
      column.keys.push_back(kAny);
      continue;
    }
    const Value key = evaluate_key(s, row.keys[c], locals);
    if (dependence_of(key) != 0) fail(key.span, "a table's key must be a constant");
    const auto [at, fresh] = known.try_emplace(show(key), known.size());
    if (fresh) matches.push_back(are_equal(s, subject, key, key.span));
    column.keys.push_back(at->second);
  }
  column.cases.resize(matches.size() + 1);
  column.which = static_cast<double>(matches.size());
  for (std::size_t k = matches.size(); k-- > 0;) {
    column.which = s.make(Op::select, {matches[k], static_cast<double>(k), column.which});
  }
  return column;
}

// Calls visit(cell) for the combinations of cases that agree with `pattern`, in order.
template <class Visit>
void for_each_match(const std::vector<Column>& columns, const std::vector<std::int32_t>& pattern,
                    Visit visit) {
  struct Digit {
    std::size_t stride, size, at;
  };
  std::vector<Digit> digits;
  std::size_t cell = 0;
  std::size_t stride = 1;
  for (std::size_t c = columns.size(); c-- > 0; stride *= columns[c].cases.size()) {
    if (pattern[c] != kAny) {
      cell += stride * pattern[c];
    } else if (columns[c].cases.size() > 1) {
      digits.push_back({stride, columns[c].cases.size(), 0});
    }
  }
  for (auto digit = digits.begin();; digit = digits.begin()) {
    visit(cell);
    for (; digit != digits.end() && ++digit->at == digit->size; ++digit) {
      cell -= digit->stride * (digit->size - 1);
      digit->at = 0;
    }
    if (digit == digits.end()) return;
    cell += digit->stride;
  }
}

Diagnostic uncovered(const ast::Table& table, const std::vector<Column>& columns,
                     const std::vector<std::int32_t>& owners, Span span) {
  auto cell =
      static_cast<std::size_t>(std::find(owners.begin(), owners.end(), kNoRow) - owners.begin());
  std::string example;
  for (std::size_t c = columns.size(); c-- > 0; cell /= columns[c].cases.size()) {
    example.insert(0, fmt::format("{}{} = {}", c > 0 ? ", " : "", table.subjects[c].span.text(),
                                  columns[c].cases[cell % columns[c].cases.size()]));
  }
  return error_at(span, "no row of this table covers " + example,
                  "add the row, or end with one whose keys are '_'");
}

// The first row that matches each combination of cases.
std::vector<std::int32_t> assign_rows(Specializer& s, const ast::Table& table,
                                      const std::vector<Column>& columns, Span span) {
  double cells = 1;
  for (const Column& column : columns) cells *= static_cast<double>(column.cases.size());
  if (cells > kMostCases) {
    fail(span, fmt::format("this table tells {} cases apart, past the limit of {}",
                           format_count(cells), format_count(kMostCases)));
  }
  std::vector<std::int32_t> owners(static_cast<std::size_t>(cells), kNoRow);
  s.session.charge(owners.size() / 8, span);
  std::vector<std::int32_t> pattern(columns.size());
  std::vector<Diagnostic> errors;
  for (std::size_t r = 0; r < table.rows.size(); ++r) {
    for (std::size_t c = 0; c < columns.size(); ++c) pattern[c] = columns[c].keys[r];
    std::size_t visited = 0;
    bool used = false;
    for_each_match(columns, pattern, [&](std::size_t cell) {
      ++visited;
      if (owners[cell] != kNoRow) return;
      owners[cell] = static_cast<std::int32_t>(r);
      used = true;
    });
    s.session.charge(visited / 8, span);
    if (used || errors.size() >= 10) continue;
    errors.push_back(error_at(table.rows[r].span, "this row can never match",
                              "the rows above it cover all its cases, and the first match wins"));
  }
  const bool closed = std::ranges::all_of(columns, [](const Column& c) { return c.closed; });
  if (closed && std::find(owners.begin(), owners.end(), kNoRow) != owners.end()) {
    errors.push_back(uncovered(table, columns, owners, span));
  }
  fail_if_any(errors);
  return owners;
}

std::vector<Column> read_columns(Specializer& s, const ast::Table& table, const Local* locals) {
  const std::size_t count = table.subjects.size();
  for (const ast::TableRow& row : table.rows) {
    if (row.keys.size() == count) continue;
    fail(row.span,
         fmt::format("this row has {} key{}, but the table has {} subject{}", row.keys.size(),
                     row.keys.size() == 1 ? "" : "s", count, count == 1 ? "" : "s"));
  }
  std::vector<Column> columns;
  for (std::size_t c = 0; c < count; ++c) {
    s.session.charge(table.rows.size(), table.subjects[c].span);
    const Value subject = evaluate(s, table.subjects[c], locals);
    if (subject.is<Bare>()) mismatch(s, subject, {});
    const std::optional<Member> member = as_member(s, subject);
    columns.push_back(member ? closed_column(s, table, c, *member, locals)
                             : open_column(s, table, c, subject, locals));
  }
  return columns;
}

}  // namespace

Value evaluate_table(Specializer& s, const ast::Table& table, Span span, const Local* locals) {
  const std::vector<Column> columns = read_columns(s, table, locals);
  const std::vector<std::int32_t> owners = assign_rows(s, table, columns, span);

  // Beside a variable, a subject that depends on the instance would hide which rows are needed.
  const bool on_state =
      std::ranges::any_of(columns, [](const Column& c) { return is_open(c.which); });
  std::vector<std::int32_t> fixed;
  Scalar cell = 0.0;
  for (const Column& column : columns) {
    if (column.which.constant() || (on_state && !is_open(column.which))) {
      fixed.push_back(static_cast<std::int32_t>(s.demand(column.which, span, {})));
    } else {
      fixed.push_back(kAny);
      cell = s.make(Op::step, {cell, column.which, static_cast<double>(column.cases.size())});
    }
  }

  const auto row_value = [&](std::int32_t row) {
    if (row == kNoRow) fail_value(span, "no row of this table matches", "end it with a '_' row");
    return evaluate(s, *table.rows[row].value, locals);
  };
  std::vector<Value> options;
  std::vector<double> option_of_row(table.rows.size() + 1, -1);
  Buffer<double> option_of_cell;
  for_each_match(columns, fixed, [&](std::size_t at) {
    const std::int32_t row = owners[at];
    double& option = option_of_row[row + 1];
    if (option < 0) {
      option = static_cast<double>(options.size());
      options.push_back(cell.constant() ? row_value(row)
                                        : s.guard(cell, [&] { return row_value(row); }));
    }
    option_of_cell.push_back(option);
  });
  if (cell.constant()) return options[0];
  const Scalar index = options.size() == option_of_cell.size()
                           ? cell
                           : s.arena()->gather({std::move(option_of_cell)}, cell);
  return {Choice{index, make_items(std::move(options))}, span};
}

}  // namespace sepset::semantics

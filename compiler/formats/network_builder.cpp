#include "compiler/formats/network_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "compiler/data/reverse_axes.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "runtime/support/topological_order.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset::formats {
namespace {

constexpr double kQuietRowTolerance = 1e-4 + 1e-12;  // within it, there is no warning

double sum_of(std::span<const double> row) { return std::accumulate(row.begin(), row.end(), 0.0); }

[[noreturn]] void fail_repeated(Span span, std::string message, Span first) {
  Diagnostic error = error_at(span, std::move(message));
  error.notes.push_back(fmt::format("the first is on line {}", locate(first).line));
  throw InputError(std::move(error));
}

// Only names need be UTF-8: older editors save their comments and labels in other encodings.
void require_utf8(const Name& name) {
  if (unicode::find_invalid(name.text) == std::string::npos) return;
  fail(name.span, "this name is not UTF-8 text", "save the file with the encoding UTF-8");
}

Name name_between(const Token& first, const Token& last) {
  if (first.span.begin == last.span.begin) return Name::of(first);
  const Span span = join(first.span, last.span);
  return {std::string(span.text()), span};
}

}  // namespace

void Numbers::add(const Token& token) {
  const double value = weight_of(token);
  if (count_++ >= expected_) return;
  source_ = token.span.source;
  values_.push_back(value);
  places_.emplace_back(token.span.begin, token.span.end);
}

void Numbers::clear() {
  count_ = 0;
  values_.clear();
  places_.clear();
}

void Numbers::require_complete(Span span, std::string_view part, std::string_view whole) const {
  if (count_ == expected_) return;
  fail(span, fmt::format("{} of {} has {}, but needs {}", part, whole, counted(count_, "number"),
                         expected_));
}

Span Numbers::span_of(std::size_t first, std::size_t count) const {
  return {source_, places_[first].first, places_[first + count - 1].second};
}

NetworkBuilder::NetworkBuilder(Input& input, Rows rows)
    : input_(input), rows_(rows), model_(input.new_model()) {}

void NetworkBuilder::declare(const Name& id, const std::vector<Name>& states, const Name& name) {
  if (name.text.empty()) fail(name.span, "a variable needs a name");
  require_utf8(name);
  const auto [entry, fresh] = ids_.emplace(id.text, model_.variable_count());
  if (const auto first = fresh ? model_.find(name.text) : entry->second) {
    fail_repeated(id.span, fmt::format("variable {} is declared twice", quote(name.text)),
                  variable(*first).span);
  }
  if (states.empty()) fail(id.span, fmt::format("variable {} has no states", quote(name.text)));
  input_.admit_variable(states.size(), id.span);

  std::vector<std::string> names;
  std::unordered_set<std::string_view> seen;
  for (const Name& state : states) {
    require_utf8(state);
    if (!seen.insert(state.text).second) {
      fail(state.span,
           fmt::format("variable {} has the state {} twice", quote(name.text), quote(state.text)));
    }
    names.push_back(state.text);
  }
  model_.add_variable(
      {.name = name.text, .domain = Domain::named(std::move(names)), .span = id.span});
  term_of_.emplace_back();
  parents_.emplace_back();
}

VarId NetworkBuilder::find(const Name& id) const {
  if (const auto entry = ids_.find(id.text); entry != ids_.end()) return entry->second;
  std::vector<std::string> known(ids_.size());
  for (const auto& [text, v] : ids_) known[v] = text;
  fail(id.span, fmt::format("variable {} is not declared", quote(id.text)),
       spelling_hint(id.text, known));
}

Name NetworkBuilder::read_id(Scanner& scanner, std::string_view what) {
  constexpr std::size_t kMostTokens = 32;

  const Token first = scanner.next();
  if (first.at_end() || first.is('{') || first.is('}') || first.is(';')) fail_expected(first, what);
  Token last = first;
  std::size_t count = 1;
  for (Token token = scanner.next(); !token.is('{'); last = std::exchange(token, scanner.next())) {
    const std::string_view gap = Span{last.span.source, last.span.end, token.span.begin}.text();
    if (token.at_end() || token.is('}') || token.is(';') || first.kind == Token::Kind::string ||
        gap.find_first_of("\r\n") != std::string_view::npos || ++count > kMostTokens) {
      fail_expected(token, "'{'");
    }
  }
  most_tokens_ = std::max(most_tokens_, count);
  return name_between(first, last);
}

std::vector<Name> NetworkBuilder::ids_in(std::span<const Token> tokens, bool strict) const {
  const std::size_t size = tokens.size();
  std::vector<Name> ids;
  if (most_tokens_ == 1) {
    std::transform(tokens.begin(), tokens.end(), std::back_inserter(ids), Name::of);
    return ids;
  }
  // For the tokens from each one on: in how many ways they are ids, and how long the first is.
  struct Reading {
    int ways = 0;
    std::size_t length = 1;
  };
  std::vector<Reading> from(size + 1);
  from[size].ways = 1;
  for (std::size_t i = size; i-- > 0;) {
    for (std::size_t length = 1; length <= std::min(most_tokens_, size - i); ++length) {
      if (!declared(name_between(tokens[i], tokens[i + length - 1]).text)) continue;
      const int after = from[i + length].ways;
      // With no way at all, the error is to be about the first word that is in no id.
      if (after > 0 || from[i].ways == 0) from[i] = {std::min(from[i].ways + after, 2), length};
    }
  }
  if (strict && from[0].ways > 1) {
    fail(join(tokens[0].span, tokens.back().span),
         "these words can be parted into the names of nodes in two ways",
         "put each name in double quotes");
  }
  for (std::size_t i = 0; i < size; i += from[i].length) {
    ids.push_back(name_between(tokens[i], tokens[i + from[i].length - 1]));
  }
  return ids;
}

std::size_t NetworkBuilder::extend_row(std::size_t row, VarId v, std::string_view text,
                                       Span span) const {
  const Domain& domain = variable(v).domain;
  if (const auto state = domain.find_text(text)) return row * domain.size() + *state;
  const std::string hint = spelling_hint(text, domain.names());
  fail(span, fmt::format("{} is not a state of {}", quote(text), quote(variable(v).name)),
       hint.empty() ? "its states are " + domain.describe() : hint);
}

void NetworkBuilder::note_observation(const Name& id, Span span) {
  if (std::exchange(noted_observation_, true)) return;
  input_.warn(warning_at(
      span,
      fmt::format("observations saved in the file, such as this of {}, are not applied",
                  quote(id.text)),
      fmt::format("give evidence with {} or {}", vocabulary().observe, vocabulary().observe_file)));
}

Conditional NetworkBuilder::find_family(const Name& child, std::span<const Name> parents) const {
  Conditional conditional{.child = find(child), .span = child.span};
  if (const auto first = term_of_[conditional.child]) {
    fail_repeated(child.span, fmt::format("variable {} has two tables", quote(child.text)),
                  model_.terms[*first].span);
  }
  conditional.quoted_child = quote(variable(conditional.child).name);
  conditional.states = variable(conditional.child).domain.size();
  std::unordered_set<VarId> seen;
  for (const Name& parent : parents) {
    const VarId v = find(parent);
    if (v == conditional.child) {
      fail(parent.span, fmt::format("{} is its own parent: a cycle", quote(parent.text)));
    }
    if (!seen.insert(v).second) {
      fail(parent.span, fmt::format("parent {} is listed twice", quote(parent.text)));
    }
    conditional.parents.push_back(v);
  }
  return conditional;
}

double NetworkBuilder::count_rows(const Conditional& conditional) const {
  double rows = 1;
  for (const VarId v : conditional.parents) rows *= variable(v).domain.size();
  return rows;
}

void NetworkBuilder::admit_table(Conditional& conditional) {
  const double entries = count_rows(conditional) * conditional.states;
  conditional.rows = input_.admit_table(entries, conditional.span) / conditional.states;
}

Conditional NetworkBuilder::begin(const Name& child, std::span<const Name> parents) {
  Conditional conditional = find_family(child, parents);
  admit_table(conditional);
  return conditional;
}

std::string NetworkBuilder::describe_row(const Conditional& conditional, std::size_t row) const {
  std::string text;
  std::size_t stride = conditional.rows;
  for (const VarId v : conditional.parents) {
    const Variable& parent = variable(v);
    stride /= parent.domain.size();
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", parent.name,
                        parent.domain.text(static_cast<State>(row / stride)));
    row %= stride;
  }
  return text;
}

void NetworkBuilder::normalize(std::span<double> row, const Conditional& conditional, Span span,
                               std::optional<std::size_t> position) {
  double sum = sum_of(row);
  const double error = std::abs(sum - 1);
  // A row that is off by rounding alone keeps its bits, so that conversions change nothing.
  if (error <= static_cast<double>(row.size()) * std::numeric_limits<double>::epsilon()) return;

  if (sum == 0 || (rows_ == Rows::sum_to_one && error > kRowTolerance)) {
    Diagnostic wrong = error_at(
        span, fmt::format("this row of {} sums to {:.6g}, not 1", conditional.quoted_child, sum));
    if (position && !conditional.parents.empty()) {
      wrong.notes.push_back("with " + describe_row(conditional, *position));
    }
    throw InputError(std::move(wrong));
  }
  if (rows_ == Rows::sum_to_one && error > kQuietRowTolerance) {
    ++inexact_.rows;
    if (error > std::abs(inexact_.worst_sum - 1)) {
      inexact_ = {inexact_.rows, sum, conditional.quoted_child, span};
    }
  }
  if (std::isinf(sum)) {
    for (double& p : row) p = std::ldexp(p, -32);
    sum = sum_of(row);
  }
  for (double& p : row) p /= sum;
}

void NetworkBuilder::set_table(Conditional& conditional, Numbers numbers, Order order, Span span) {
  const std::string& child = conditional.quoted_child;
  if (!conditional.table.empty()) {
    fail(span, fmt::format("this table repeats numbers that {} already has", child));
  }
  numbers.require_complete(span, "the table", child);
  const std::size_t rows = conditional.rows;
  const std::size_t states = conditional.states;
  const bool transposed = order == Order::child_slowest && rows > 1;
  if (transposed) {
    conditional.table.resize(conditional.size());
    data::reverse_axes<std::size_t>(numbers.values().data(), std::array{rows, states},
                                    conditional.table.data());
  } else {
    conditional.table = std::move(numbers.values());
    conditional.table.shrink_to_fit();
  }
  for (std::size_t row = 0; row < rows; ++row) {
    normalize({&conditional.table[row * states], states}, conditional,
              transposed ? numbers.span_of(row, 1) : numbers.span_of(row * states, states), row);
  }
}

void NetworkBuilder::set_row(Conditional& conditional, std::size_t row, Numbers& numbers,
                             Span span) {
  const std::string& child = conditional.quoted_child;
  if (conditional.table.empty()) {
    conditional.table.resize(conditional.size());
    conditional.given.resize(conditional.rows);
  }
  if (conditional.given.empty() || conditional.given[row]) {
    fail(span, fmt::format("{} already has a row for ({})", child, describe_row(conditional, row)));
  }
  numbers.require_complete(span, "this row", child);
  normalize(numbers.values(), conditional, span);
  std::ranges::copy(numbers.values(), &conditional.table[row * conditional.states]);
  conditional.given[row] = true;
}

void NetworkBuilder::set_default(Conditional& conditional, Numbers& numbers, Span span) {
  const std::string& child = conditional.quoted_child;
  if (!conditional.default_row.empty()) {
    fail(span, fmt::format("{} already has a default row", child));
  }
  numbers.require_complete(span, "the default row", child);
  normalize(numbers.values(), conditional, span);
  conditional.default_row = numbers.values();
}

void NetworkBuilder::add(Conditional conditional, Term::Kind kind) {
  const std::string& child = conditional.quoted_child;
  if (conditional.table.empty() && !conditional.formula) {
    if (conditional.default_row.empty()) {
      fail(conditional.span, fmt::format("the table of {} has no numbers", child));
    }
    conditional.table.resize(conditional.size());
    conditional.given.resize(conditional.rows);
  }
  for (std::size_t row = 0; row < conditional.given.size(); ++row) {
    if (conditional.given[row]) continue;
    if (conditional.default_row.empty()) {
      fail(conditional.span, fmt::format("the table of {} has no row for ({})", child,
                                         describe_row(conditional, row)));
    }
    std::ranges::copy(conditional.default_row, &conditional.table[row * conditional.states]);
  }

  Term term{.kind = kind, .span = conditional.span};
  term.scope.reserve(conditional.parents.size() + 1);
  for (const VarId v : conditional.parents) term.scope.push_back(IndexColumn::single(v));
  term.scope.push_back(IndexColumn::single(conditional.child));
  term.expression = std::move(conditional.formula);
  if (!term.expression) {
    term.tables = Tables::shared(Tables::Scale::weight, std::move(conditional.table));
  }
  term_of_[conditional.child] = model_.terms.size();
  parents_[conditional.child] = std::move(conditional.parents);
  model_.terms.push_back(std::move(term));
}

void NetworkBuilder::require_no_cycle() const {
  const std::vector<VarId> cycle = order_topologically(parents_).cycle;
  if (cycle.empty()) return;
  fail(model_.terms[*term_of_[cycle[1]]].span,
       "the network has a directed cycle: " + cycle_text(model_, cycle));
}

Model NetworkBuilder::finish() {
  if (model_.variables.empty()) fail({&input_.source(), 0, 0}, "the file declares no variable");
  for (VarId v = 0; v < term_of_.size(); ++v) {
    if (term_of_[v]) continue;
    fail(variable(v).span, fmt::format("variable {} has no table", quote(variable(v).name)));
  }
  require_no_cycle();
  if (inexact_.rows > 0) {
    Diagnostic warning =
        warning_at(inexact_.span, fmt::format("this row of {} sums to {:.6g}, and is renormalized",
                                              inexact_.quoted_child, inexact_.worst_sum));
    if (inexact_.rows > 1) {
      warning.notes.push_back(fmt::format("it is the worst of {} that are off by more than 0.0001",
                                          counted(inexact_.rows, "row")));
    }
    input_.warn(std::move(warning));
  }
  return std::move(model_);
}

}  // namespace sepset::formats

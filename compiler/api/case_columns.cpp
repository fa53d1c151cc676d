
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/api/cases.hpp"
#include "compiler/api/column_values.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/spelling_index.hpp"
#include "compiler/diagnostics/unicode.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

// The variable that a column names: as written, or else with its name in another letter case.
class ColumnTargets {
 public:
  explicit ColumnTargets(const Model& model) : model_(model) {}

  std::optional<Target> of(const std::string& column) {
    if (const std::optional<Target> target = find_target(model_, column)) return target;
    if (const auto whole = declaration_named(column)) return Target{*whole};
    const std::size_t bracket = column.find('[');
    if (bracket == std::string::npos) return std::nullopt;
    const std::optional<std::size_t> array = declaration_named(column.substr(0, bracket));
    if (!array) return std::nullopt;
    return find_target(model_, model_.variables[*array].name + column.substr(bracket));
  }

 private:
  std::optional<std::size_t> declaration_named(const std::string& name) {
    if (const auto exact = model_.find(name)) return exact;
    for (std::size_t d = folded_.size(); d < model_.variables.size(); ++d)
      folded_.emplace(unicode::fold_case(model_.variables[d].name), d);
    const auto [first, end] = folded_.equal_range(unicode::fold_case(name));
    return first != end && std::next(first) == end ? std::optional(first->second) : std::nullopt;
  }

  const Model& model_;
  std::unordered_multimap<std::string, std::size_t> folded_;
};

// The runs of letters and digits, in one case, and split where digits begin: "X_1.2" and "x1 2"
// both give x, 1 and 2.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  unsigned char last = ' ';
  const auto in_word = [](unsigned char c) { return c >= 0x80 || std::isalnum(c) != 0; };
  for (const unsigned char c : unicode::fold_case(text)) {
    const bool digits_begin = std::isdigit(c) != 0 && std::isdigit(last) == 0;
    if (in_word(c) && (!in_word(last) || digits_begin)) words.emplace_back();
    if (in_word(c)) words.back() += static_cast<char>(c);
    last = c;
  }
  return words;
}

std::string joined(std::span<const std::string> words) {
  return fmt::to_string(fmt::join(words, ""));
}

// Finds the variable without a column that a column was probably meant for.
class NearMisses {
 public:
  NearMisses(const Model& model, const std::map<VarId, std::size_t>& column_of)
      : model_(model), column_of_(column_of) {
    for (const Variable& variable : model.variables) {
      const auto columns = std::distance(column_of.lower_bound(variable.range.first),
                                         column_of.lower_bound(variable.range.end()));
      if (std::cmp_equal(columns, variable.range.count)) continue;
      const std::string name = joined(words_of(variable.name));
      if (variable.axes.empty()) {
        scalars_.add(name, wanting_.size());
      } else {
        arrays_.add(name, wanting_.size());
        most_axes_ = std::max(most_axes_, variable.axes.size());
      }
      wanting_.emplace_back(&variable, name);
    }
  }

  // Empty if there is none.
  [[nodiscard]] std::string hint(const std::string& column) {
    const std::vector<std::string> words = words_of(column);
    const std::string whole = joined(words);
    if (whole.empty()) return {};
    const std::size_t bracket = column.find('[');
    const std::string base = joined(words_of(column.substr(0, bracket)));
    std::vector<std::string> near;
    std::set<std::size_t> candidates;
    scalars_.find_near(whole, candidates);
    arrays_.find_near(base, candidates);
    for (std::size_t rank = 1; rank <= most_axes_ && rank < words.size(); ++rank)
      arrays_.find_near(joined(std::span(words).first(words.size() - rank)), candidates);
    for (const std::size_t candidate : candidates) {
      const auto& [variable, name] = wanting_[candidate];
      if (variable->axes.empty()) {
        if (name == whole) return did_you_mean(variable->name);
        if (is_slip(whole, name)) near.push_back(variable->name);
        continue;
      }
      if (const std::optional<VarId> v = element(*variable, name, words)) {
        if (!column_of_.contains(*v)) return did_you_mean(model_.name_of(*v));
      } else if (base == name || is_slip(base, name)) {
        const auto meant =
            find_target(model_, variable->name + column.substr(std::min(bracket, column.size())));
        if (!meant || !meant->element) return describe_elements(*variable);
        if (!column_of_.contains(*meant->element)) return did_you_mean(model_.name_of(*meant));
      }
    }
    if (near.empty()) return {};
    const std::string nearest = spelling_hint(column, near);
    return nearest.empty() ? did_you_mean(near.front()) : nearest;
  }

 private:
  static std::string did_you_mean(const std::string& name) {
    return "did you mean '" + name + "'?";
  }

  // Names of one or two letters are all near each other: `id` is no slip for `d`.
  static bool is_slip(const std::string& word, const std::string& name) {
    return std::max(word.size(), name.size()) > 2 && !spelling_hint(word, {&name, 1}).empty();
  }

  // The element whose array's name and indices are these words, as x_1_2 is for x[1,2].
  static std::optional<VarId> element(const Variable& array, const std::string& name,
                                      std::span<const std::string> words) {
    const std::size_t rank = array.axes.size();
    if (words.size() <= rank || joined(words.first(words.size() - rank)) != name) return {};
    std::size_t offset = 0;
    for (std::size_t a = 0; a < rank; ++a) {
      const Axis& axis = array.axes[a];
      const std::string& word = words.last(rank)[a];
      const Domain labels = axis.indices();
      std::optional<State> index = find_saved_state(labels, word, {});
      if (!index) index = labels.find_text(word);
      if (!index) return {};
      offset = offset * axis.size + *index;
    }
    return array.range.first + static_cast<VarId>(offset);
  }

  [[nodiscard]] std::string describe_elements(const Variable& array) const {
    return fmt::format("the columns for '{}' run from {} to {}", array.name,
                       model_.name_of(array.range.first), model_.name_of(array.range.end() - 1));
  }

  const Model& model_;
  const std::map<VarId, std::size_t>& column_of_;
  std::vector<std::pair<const Variable*, std::string>> wanting_;  // with its words joined
  SpellingIndex scalars_;                                         // their positions
  SpellingIndex arrays_;
  std::size_t most_axes_ = 0;
};

// As R's `table` and `count` and pandas' `value_counts` name their column.
bool is_named_as_counts(const std::string& column) {
  constexpr std::array<std::string_view, 6> kNames{"n",    "count",     "counts",
                                                   "freq", "frequency", "weights"};
  return std::ranges::count(kNames, lower_case(column)) > 0;
}

// Evidence or counts that a slip has kept out would change every answer in silence.
void refuse_near_misses(NearMisses near, const std::vector<std::string>& strangers,
                        const Location& place, bool fitting) {
  constexpr std::size_t kMostErrors = 50;
  std::vector<Diagnostic> errors;
  for (const std::string& column : strangers) {
    if (errors.size() == kMostErrors) {
      errors.back().notes.push_back(fmt::format("stopped after {} errors", kMostErrors));
      break;
    }
    std::string hint = near.hint(column);
    if (hint.empty() && fitting && is_named_as_counts(column)) {
      hint = fmt::format("if it says how often each row occurred, {} '{}' counts the rows by it",
                         vocabulary().weights, column);
    }
    if (hint.empty()) continue;
    errors.push_back(
        error_at(place, fmt::format("column '{}' names no variable", column), std::move(hint)));
    errors.back().notes.push_back(fmt::format(
        "if it is not evidence, {} '{}' {}", fitting ? vocabulary().ignore : vocabulary().echo,
        column, fitting ? "leaves it out" : "copies it to the output"));
  }
  if (!errors.empty()) throw InputError(std::move(errors));
}

}  // namespace

RecordReader open_cases(const std::filesystem::path& path, const Model& model,
                        const std::string& name) {
  const auto targets = std::make_shared<ColumnTargets>(model);
  return RecordReader(
      path, RecordReader::EmptyRows::keep_between_rows,
      [targets](const std::string& text) { return targets->of(text).has_value(); }, name);
}

CaseColumns::CaseColumns(std::string file, std::vector<std::string> header, const Model& model,
                         std::span<const Query> queries, Warnings& warnings,
                         std::span<const std::string> echo, Purpose purpose)
    : file_(std::move(file)),
      header_(std::move(header)),
      model_(&model),
      fitting_(purpose == Purpose::fitting) {
  const Location place{.file = file_};
  ColumnTargets targets(model);
  const std::vector<bool> only_echoed = find_columns(echo);
  Diagnostic warning = warning_at(place, fitting_ ? "some columns are left out of the fit"
                                         : purpose == Purpose::tabulating
                                             ? "some columns are not observed"
                                             : "some columns are echoed, and not observed");
  std::map<VarId, std::size_t> column_of;
  std::map<VarId, std::size_t> withheld;  // by `echo`
  std::vector<std::string> strangers;
  for (std::size_t c = 0; c < header_.size(); ++c) {
    const std::optional<Target> target = targets.of(header_[c]);
    const bool single =
        target && (target->element || model.variables[target->variable].axes.empty());
    if (only_echoed[c]) {
      echoed_.push_back(c);
      if (single) withheld.emplace(model.range_of(*target).first, c);
      continue;
    }
    if (!target) {
      echoed_.push_back(c);
      strangers.push_back(header_[c]);
      warning.notes.push_back(fmt::format("'{}' names no variable", header_[c]));
      continue;
    }
    const VarId v = model.range_of(*target).first;
    if (!single) {
      throw InputError(
          error_at(place, fmt::format("column '{}' names a whole array", header_[c]),
                   fmt::format("give each element a column, such as {}[0]", header_[c])));
    }
    if (const auto [other, fresh] = column_of.emplace(v, c); !fresh) {
      throw InputError(
          error_at(place, fmt::format("columns '{}' and '{}' both name '{}'",
                                      header_[other->second], header_[c], model.name_of(v))));
    }
    std::vector<std::string> asking;
    for (const Query& query : queries) {
      if (is_withheld(model, query, v)) asking.push_back("'" + query.name + "'");
    }
    if (asking.empty() || asking.size() < queries.size()) {
      observed_.push_back(c);
      variables_.push_back(v);
    }
    if (asking.empty()) continue;
    echoed_.push_back(c);
    warning.notes.push_back(
        asking.size() == queries.size()
            ? fmt::format("'{}' is a target", header_[c])
            : fmt::format("'{}' is a target of {}; the other queries observe it", header_[c],
                          list_some(asking.size(), [&](std::size_t q) { return asking[q]; })));
  }
  column_of.merge(withheld);
  if (!strangers.empty())
    refuse_near_misses(NearMisses(model, column_of), strangers, place, fitting_);
  if (column_of.empty()) {
    const auto quoted = [&](std::size_t c) { return "'" + header_[c] + "'"; };
    throw InputError(error_at(
        place,
        "no column names a variable of the model; the header has " +
            list_some(header_.size(), quoted),
        header_.size() == 1 ? "a first line such as 'sep=|' names an unusual separator" : ""));
  }
  if (!warning.notes.empty()) warnings.push_back(std::move(warning));
  warn_of_overrides(queries, warnings);
}

// As written, or else in another letter case.
std::vector<bool> CaseColumns::find_columns(std::span<const std::string> names) const {
  std::vector<bool> found(header_.size());
  for (std::string name : names) {
    if (std::ranges::find(header_, name) == header_.end()) {
      const std::optional<std::size_t> column = find_column(header_, name);
      if (!column) {
        throw InputError(error_at(
            Location{.file = file_},
            fmt::format("there is no column '{}' to {}", name, fitting_ ? "ignore" : "echo"),
            spelling_hint(name, header_)));
      }
      name = header_[*column];
    }
    for (std::size_t c = 0; c < header_.size(); ++c) found[c] = found[c] || header_[c] == name;
  }
  return found;
}

void CaseColumns::warn_of_overrides(std::span<const Query> queries, Warnings& warnings) const {
  for (const Query& query : queries) {
    for (const VarId v : variables_) {
      if (!query.evidence.mentions(model_->variable_of(v), v) || is_withheld(*model_, query, v))
        continue;
      warnings.push_back(warning_at(
          query.span, fmt::format("query '{}' replaces the evidence that the cases give for '{}'",
                                  query.name, model_->name_of(v))));
    }
  }
}

std::vector<double> CaseColumns::values(const Record& record) const {
  if (!record.fault.empty()) {
    throw InputError(error_at(Location{file_, record.line}, "this row " + record.fault));
  }
  std::vector<double> row(observed_.size());
  for (std::size_t i = 0; i < row.size(); ++i) row[i] = value(record, i);
  return row;
}

double CaseColumns::value(const Record& record, std::size_t i) const {
  return read_cell(model_->variable_of(variables_[i]), record.cells[observed_[i]], file_,
                   record.line);
}

}  // namespace sepset

#include "compiler/api/fit_cases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/fit_shards.hpp"
#include "compiler/api/held_cases.hpp"
#include "compiler/data/files.hpp"
#include "runtime/support/spool.hpp"

namespace sepset {
namespace {

constexpr std::size_t kCellsInBlock = 1U << 16;
constexpr std::size_t kRowsPerLook = 1024;  // at the clock
constexpr std::size_t kSpellingsKept = 1024;

// With its weight, each row that has a cell that is not empty.
void for_each_case(RecordReader reader, std::optional<std::size_t> weights, const Context& context,
                   FunctionRef<void(const Record&, double)> visit) {
  std::size_t rows = 0;
  for (Record record; reader.next(record);) {
    reader.require_sound(record);
    if (++rows % kRowsPerLook == 0) context.throw_if_stopped();
    if (!record.empty()) visit(record, weights ? read_weight(reader, record, *weights) : 1);
  }
}

}  // namespace

std::vector<ColumnSurvey> survey_cases(RecordReader reader, std::optional<std::size_t> weights,
                                       std::span<const std::vector<std::size_t>> groups,
                                       const Context& context) {
  std::vector<ColumnSurvey> surveys(groups.size());
  std::vector<std::pair<std::size_t, ColumnSurvey*>> watched;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    for (const std::size_t c : groups[g])
      watched.emplace_back(c, &surveys[g]).second->declare(reader.states(c));
  }
  for_each_case(std::move(reader), weights, context, [&](const Record& record, double weight) {
    for (const auto& [c, survey] : watched) survey->add(record.cells[c], record.line, weight);
  });
  return surveys;
}

FitCases::FitCases(const FitOptions& options, const Model& model, const Context& context,
                   Warnings& warnings, std::size_t rows_before)
    : options_(options), model_(model), context_(context), rows_before_(rows_before) {
  if (const auto* path = std::get_if<std::filesystem::path>(&options.cases)) {
    name_ = path->string();
    copy_ = options.piped ? options.piped : copy_if_pipe(*path, context);
    path_ = copy_ ? copy_->path() : name_;
  }
  const RecordReader reader = open();
  std::vector<std::string> unused = options.ignored;
  if (!options.weights.empty()) {
    weights_ = require_column(reader, options.weights, "of weights");
    unused.push_back(reader.header()[*weights_]);
  }
  columns_.emplace(name_, reader.header(), model, std::span<const Query>(), warnings, unused,
                   CaseColumns::Purpose::fitting);
  if (variables().empty()) {
    throw InputError(error_at(Location{.file = name_}, "no column is left to fit to"));
  }
  for (const VarId v : variables()) {
    readings_.push_back({.domain = &model.variable_of(v).domain});
  }
}

RecordReader FitCases::open() const {
  const auto* columns = std::get_if<std::vector<MemoryColumn>>(&options_.cases);
  return columns != nullptr ? RecordReader(*columns, name_, rows_before_)
                            : open_cases(path_, model_, name_);
}

void FitCases::spell_as(Spellings spellings) {
  inferred_ = std::move(spellings);
  for (std::size_t i = 0; i < variables().size(); ++i) {
    const auto found = inferred_.find(model_.declaration_of(variables()[i]));
    if (found != inferred_.end()) readings_[i].inferred = &found->second;
  }
}

std::map<std::size_t, Domain> FitCases::infer_domains(Warnings& warnings) {
  // The elements of an array share their domain.
  std::map<std::size_t, std::vector<std::size_t>> columns;
  for (std::size_t i = 0; i < variables().size(); ++i) {
    const std::size_t d = model_.declaration_of(variables()[i]);
    if (model_.variables[d].domain.kind() == Domain::Kind::unspecified)
      columns[d].push_back(columns_->observed()[i]);
  }
  if (columns.empty()) return {};
  std::vector<std::vector<std::size_t>> groups;
  groups.reserve(columns.size());
  for (const auto& [d, group] : columns) groups.push_back(group);
  const std::vector<ColumnSurvey> surveys = options_.shards
                                                ? survey_shards(options_, weights_, groups)
                                                : survey_cases(open(), weights_, groups, context_);

  Spellings spellings;
  std::map<std::size_t, Domain> domains;
  std::vector<Diagnostic> faults;
  for (auto survey = surveys.begin(); const auto& [d, group] : columns) {
    const InferredColumn& column = spellings[d] = survey++->finish(name_, model_.variables[d].name);
    warnings.insert(warnings.end(), column.warnings.begin(), column.warnings.end());
    domains.emplace(d, column.domain);
    if (!column.fault) continue;
    faults.push_back(*column.fault);
    if (faults.back().hint.empty()) faults.back().hint = "declare its domain in the model";
  }
  if (!faults.empty()) throw InputError(std::move(faults));
  spell_as(std::move(spellings));
  return domains;
}

double FitCases::value_of(const Record& record, std::size_t i) {
  const Cell& cell = record.cells[columns_->observed()[i]];
  Reading& reading = readings_[i];
  if (reading.inferred != nullptr) return reading.inferred->value(cell);
  if (!reading.domain->finite() && cell.number && std::isfinite(*cell.number) &&
      reading.domain->admits(*cell.number))
    return *cell.number;
  if (const auto known = reading.known.find(cell.text); known != reading.known.end()) {
    return known->second;
  }
  const double value = columns_->value(record, i);
  if (reading.known.size() < kSpellingsKept) reading.known.emplace(cell.text, value);
  return value;
}

void FitCases::require_weight(double total) const {
  if (total > 0 && std::isfinite(total)) return;
  throw InputError(error_at(Location{.file = name_},
                            total > 0  ? "the sum of the weights is too large for a number"
                            : weights_ ? "no row has a weight above 0"
                                       : "there is no row below the header"));
}

learning::Cases FitCases::open_for_fit(const FitBasis& basis, bool sums_rows) {
  if (!options_.shards) return {variables(), [this](auto visit) { require_weight(read(visit)); }};
  shards_ = reach_shards(options_, basis, inferred_, sums_rows, context_);
  double total = 0;
  for (const learning::ShardReply& shard : shards_.census) {
    total += shard.weight;
    for (std::size_t i = 0; i < readings_.size(); ++i) readings_[i].empty &= !shard.filled[i];
  }
  require_weight(total);
  return {variables(), [](auto /*none is here*/) {}, &shards_};
}

double FitCases::read(FunctionRef<void(const learning::CaseBlock&)> visit) {
  std::vector<double> values;
  std::vector<double> weights;
  std::vector<std::size_t> lines;
  double total = 0;
  for_each_case(open(), weights_, context_, [&](const Record& record, double weight) {
    for (std::size_t i = 0; i < readings_.size(); ++i) {
      if (!std::isnan(values.emplace_back(value_of(record, i)))) readings_[i].empty = false;
    }
    total += weights.emplace_back(weight);
    lines.push_back(record.line);
    if (values.size() < kCellsInBlock) return;
    context_.throw_if_stopped();
    visit({values, weights, lines});
    values.clear();
    weights.clear();
    lines.clear();
  });
  if (!lines.empty()) visit({values, weights, lines});
  return total;
}

}  // namespace sepset

#include "compiler/api/case_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "compiler/api/column_values.hpp"
#include "compiler/api/default_targets.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/requests.hpp"
#include "compiler/diagnostics/costly_term.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset {
namespace {

std::size_t numbers_per_element(const TargetResult& target) {
  return target.form == TargetResult::Form::distribution ? target.domain->size()
         : target.form == TargetResult::Form::summary    ? kSummarySize
                                                         : 1;
}

bool is_same_target(const TargetResult& a, const TargetResult& b) {
  return a.range.first == b.range.first && a.form == b.form && a.name == b.name;
}

CaseTable::Status status_of(const Summary& summary) {
  using enum CaseTable::Status;
  return summary.unsettled() ? unsettled : summary.exact ? exact : approximate;
}

}  // namespace

class CaseTabulator::RowCells {
 public:
  RowCells(CaseTable& table, std::size_t row) : table_(table), row_(row) {}

  double& operator[](std::size_t column) const {
    return table_.numbers[column * table_.rows + row_];
  }
  void copy(const auto& values, std::size_t first) const {
    for (const double value : values) (*this)[first++] = value;
  }

 private:
  CaseTable& table_;
  std::size_t row_;
};

CaseTabulator::CaseTabulator(Program program, const std::vector<std::string>& queries,
                             const std::string& engine, std::vector<std::string> header,
                             const std::vector<std::string>& echo)
    : program_(std::move(program)) {
  const Model& model = program_.model();
  // The default queries leave out the numbers that the cases observe.
  const bool by_default = queries.empty() && model.queries.empty();
  if (!by_default) queries_ = select_queries(program_, queries, engine);
  program_.warn_of_overrides(queries_);
  warnings_ = program_.take_warnings();
  cases_.emplace(std::string(kCasesInMemory), std::move(header), model, queries_, warnings_, echo,
                 CaseColumns::Purpose::tabulating);
  const std::vector<VarId>& variables = cases_->variables();
  if (by_default) queries_ = select_queries(program_, queries, engine, variables);
  for (std::size_t c = 0; const bool echoes : cases_->find_columns(echo)) {
    if (echoes) echoed_.push_back(c);
    ++c;
  }

  // A default target is any that a row may leave open, but for a measurement.
  Evidence blanks;
  for (const VarId v : variables) {
    const Variable& variable = model.variable_of(v);
    position_of_.emplace(v, position_of_.size());
    std::ignore =
        variable.domain.finite() ? blanks.withdraw(variable, v) : blanks.observe(variable, v, 0);
  }
  for (const Query& query : queries_) {
    Evidence evidence = program_.evidence();
    evidence.overlay(blanks);
    evidence.overlay(query.evidence);
    lay_out(query, evidence);
  }
  std::set<std::string> names;
  for (Column& column : columns_) {
    const std::string stem = column.name;
    for (int n = 1; !names.insert(column.name).second; ++n)
      column.name = fmt::format("{}.{}", stem, n);
  }
  solver_.emplace(program_, queries_, variables);
}

bool CaseTabulator::draws() const {
  return std::ranges::count(queries_, Query::Kind::sample, &Query::kind) > 0;
}

void CaseTabulator::add_columns(const TargetResult& target, const std::string& prefix) {
  using Form = TargetResult::Form;
  for (VarId i = 0; i < target.range.count; ++i) {
    const std::string name = prefix + target.name_of(program_.model(), i);
    for (std::size_t k = 0; k < numbers_per_element(target); ++k) {
      columns_.push_back({target.form == Form::distribution
                              ? name + "=" + target.domain->text(static_cast<State>(k))
                          : target.form == Form::summary ? name + "." + statistic_name(k)
                                                         : name,
                          target.form == Form::state ? target.domain : nullptr});
    }
  }
}

void CaseTabulator::lay_out(const Query& query, const Evidence& evidence) {
  using Form = QueryKind::Form;
  constexpr double kBytesPerColumn = 256;
  const Model& model = program_.model();
  const QueryKind& kind = about(query.kind);
  const bool is_table = kind.form == Form::joint_table || kind.form == Form::matrix;
  if (!kind.task || query.count > 1 ||
      (is_table && query.targets.empty() && query.quantities.empty())) {
    throw InputError(error_at(
        query.span,
        fmt::format("the answer to '{}' is not the same columns for each case", query.name),
        !kind.task        ? fmt::format("'{}' does not depend on the cases: ask it once", kind.name)
        : query.count > 1 ? "leave out its 'count', or repeat the rows"
                          : "name its targets"));
  }
  Answer shape{.kind = query.kind, .quantities = query.quantities};
  if (query.quantities.empty()) shape.targets = targets_or_default(model, evidence, query);
  if (kind.form == Form::joint_table) shape.targets = single_variables(model, shape.targets);
  std::vector<TargetResult> targets = describe_targets(model, shape);
  const std::string prefix = queries_.size() > 1 ? query.name + "." : "";
  const auto require_columns = [&](double count) {
    program_.context().require_memory(
        kBytesPerColumn * (count + static_cast<double>(columns_.size())), "the table's header");
  };

  std::vector<Block>& blocks = blocks_.emplace_back();
  const auto is_number = [](const TargetResult& target) { return !target.domain->finite(); };
  if (std::optional<TargetResult::Form> form = form_by_target(query.kind)) {
    if (query.kind == Query::Kind::filtered && std::ranges::any_of(targets, is_number))
      form = TargetResult::Form::summary;
    for (TargetResult& target : targets) {
      const bool counts = form == TargetResult::Form::state && is_number(target);
      target.form = counts ? TargetResult::Form::number : *form;
      const std::size_t width = target.range.count * numbers_per_element(target);
      require_columns(static_cast<double>(width));
      blocks.push_back({target, columns_.size(), width});
      add_columns(target, prefix);
    }
    return;
  }
  const std::size_t first = columns_.size();
  if (kind.form == Form::matrix) {
    const std::vector<std::string> names = element_names(model, shape);
    require_columns(std::pow(names.size(), 2));
    for (std::size_t k = 0; k < names.size() * names.size(); ++k)
      columns_.push_back({prefix + names[k / names.size()] + "," + names[k % names.size()]});
  } else if (kind.form == Form::joint_table) {
    std::size_t size = 1;
    for (const TargetResult& target : targets) size *= target.domain->size();
    require_columns(static_cast<double>(size));
    for (std::size_t row = 0; row < size; ++row) {
      std::string name = prefix;
      for (std::size_t t = 0; const State state : joint_states(model, shape, row)) {
        name += (t > 0 ? "," : "") + targets[t].name + "=" + targets[t].domain->text(state);
        ++t;
      }
      columns_.push_back({std::move(name)});
    }
  } else {
    columns_.push_back({query.name});
  }
  blocks.push_back({std::nullopt, first, columns_.size() - first});
}

// An answer leaves out a default target that its case observes.
void CaseTabulator::fill_observed(const Block& block, std::span<const double> case_values,
                                  const RowCells& row) const {
  using Form = TargetResult::Form;
  const TargetResult& target = block.target.value();
  const std::size_t each = numbers_per_element(target);
  for (VarId i = 0; i < target.range.count && !target.is_expression; ++i) {
    const VarId v = target.range.first + i;
    const auto column = position_of_.find(v);
    const double value = column != position_of_.end()
                             ? case_values[column->second]
                             : program_.evidence().value(program_.model().variable_of(v), v);
    if (std::isnan(value)) continue;
    const double number =
        target.domain->finite() ? target.domain->number(static_cast<State>(value)) : value;
    for (std::size_t k = 0; k < each; ++k) {
      double& cell = row[block.first + i * each + k];
      cell = target.form == Form::state ? value : k == 1 ? 0 : number;
      if (target.form == Form::distribution) cell = static_cast<double>(k) == value ? 1 : 0;
    }
  }
}

void CaseTabulator::fill(std::size_t q, const Answer& answer, std::span<const double> case_values,
                         const RowCells& row) const {
  const std::vector<TargetResult> results = results_by_target(program_.model(), answer);
  auto next = results.begin();
  for (const Block& block : blocks_[q]) {
    if (!block.target) {
      row.copy(answer.numbers.empty() ? std::span(&answer.value, 1) : std::span(answer.numbers),
               block.first);
      continue;
    }
    const auto found = std::find_if(next, results.end(), [&](const TargetResult& result) {
      return is_same_target(result, *block.target);
    });
    if (found == results.end()) {
      fill_observed(block, case_values, row);
      // What is known has no entropy, and tells nothing.
      if (answer.kind == Query::Kind::information)
        row.copy(std::vector<double>(block.width), block.first);
      continue;
    }
    row.copy(found->numbers, block.first);
    row.copy(found->states, block.first);
    next = found + 1;
  }
}

CaseTable CaseTabulator::tabulate(std::span<const MemoryColumn> cells, std::size_t rows,
                                  std::size_t rows_before, bool keep_going) const {
  const Context& context = program_.context();
  const std::vector<VarId>& variables = cases_->variables();
  const auto has_all_rows = [&](const MemoryColumn& column) { return column.size() == rows; };
  if (cells.size() != variables.size() || !std::ranges::all_of(cells, has_all_rows))
    throw InputError("the columns of the cases differ in length, or from their header");
  std::vector<ColumnValues> readers;
  readers.reserve(cells.size());
  for (std::size_t i = 0; i < cells.size(); ++i)
    readers.emplace_back(program_.model().variable_of(variables[i]), cells[i], kCasesInMemory);
  context.require_memory(
      static_cast<double>(rows) * static_cast<double>(columns_.size() * sizeof(double)),
      "the table of answers");
  CaseTable table{rows, Buffer<double>(rows * columns_.size(), Evidence::kUnobserved),
                  std::vector<CaseTable::Status>(rows)};

  std::mutex guard;
  const auto answer_row = [&](std::size_t r, std::vector<double>& values) {
    const std::size_t line = rows_before + r + 1;
    const auto fail = [&](const Diagnostic& error) {
      const std::scoped_lock lock(guard);
      table.status[r] = CaseTable::Status::failed;
      table.errors.emplace(r, error.message + (error.hint.empty() ? "" : "; " + error.hint));
    };
    try {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = readers[i].at(r, line);
      for (std::size_t q = 0; const Answer& answer : solver_->solve(values, line)) {
        if (answer.failure && !keep_going) throw NoAnswer(answer.refusal, answer.failure->message);
        answer.failure ? fail(*answer.failure) : fill(q, answer, values, {table, r});
        table.status[r] = std::max(table.status[r], status_of(answer.summary));
        ++q;
      }
    } catch (const InputError& error) {
      if (keep_going) return fail(error.errors().front());
      Diagnostic placed = error.errors().front();
      if (placed.location.file != kCasesInMemory)
        placed.notes.push_back(fmt::format("in row {} of {}", line, kCasesInMemory));
      throw InputError(std::move(placed));
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::stopped) throw;
      const Diagnostic placed = error_at(Location{std::string(kCasesInMemory), line}, error.what());
      if (!keep_going) throw PlacedNoAnswer(error.reason(), placed);
      fail(placed);
    }
  };
  constexpr std::size_t kMostRows = 512;  // of a block
  constexpr std::size_t kBlocks = 16;
  const std::size_t grain =
      solver_->concurrent() ? std::min(kMostRows, rows / kBlocks + 1) : rows + 1;
  parallel_for(context, rows, grain, [&](std::size_t begin, std::size_t end) {
    std::vector<double> values(variables.size());
    for (std::size_t r = begin; r < end; ++r) {
      context.throw_if_stopped();
      answer_row(r, values);
    }
  });
  return table;
}

std::vector<MemoryColumn> read_columns(RecordReader reader, const Context& context) {
  std::vector<CellCoder> coders(reader.header().size());
  for (Record record; reader.next(record);) {
    reader.require_sound(record);
    context.throw_if_stopped();
    for (std::size_t c = 0; c < coders.size(); ++c) coders[c].add(record.cells[c]);
  }
  std::vector<MemoryColumn> columns;
  columns.reserve(coders.size());
  for (std::size_t c = 0; c < coders.size(); ++c)
    columns.push_back({reader.header()[c], std::move(coders[c].cells)});
  return columns;
}

}  // namespace sepset

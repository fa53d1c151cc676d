#include "compiler/api/cases.hpp"

#include <algorithm>

#include "compiler/api/writers/rows.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/support/parallel.hpp"

namespace sepset {
namespace {

// Rows go through in batches, so memory is constant and the output stays in order.
constexpr std::size_t kMostRows = 2048;
constexpr std::size_t kBatchBytes = std::size_t{4} << 20;
constexpr std::size_t kBlocksPerBatch = 16;

// Whether no row could change that the engines cannot answer these queries.
bool are_hopeless(std::span<const Query> queries) {
  return std::ranges::all_of(queries, [](const Query& query) {
    const std::optional<Task::Kind> kind = about(query.kind).task;
    return kind && !about(query.engine).answers.empty() && !can_answer(query.engine, *kind);
  });
}

class RowWriter {
 public:
  RowWriter(const RowFormat& format, const Program& program, std::span<const Query> queries,
            const CaseColumns& columns)
      : format_(format),
        model_(program.model()),
        columns_(columns),
        solver_(program, queries, columns.variables()),
        hopeless_(are_hopeless(queries)) {}

  [[nodiscard]] bool concurrent() const { return solver_.concurrent(); }

  [[nodiscard]] RowOutput solve(std::size_t row, const Record& record) const {
    std::vector<std::string> cells;
    for (const std::size_t c : columns_.echoed()) {
      cells.push_back(c < record.cells.size() ? record.cells[c].text : "");
    }
    try {
      return format_.answered(row, cells, model_, solver_.solve(columns_.values(record), row));
    } catch (const InputError& error) {
      return format_.failed(row, cells, error.errors().front(), true);
    } catch (const NoAnswer& error) {
      if (hopeless_ && error.reason() == NoAnswer::Reason::unsupported) throw;
      const Location place{.file = columns_.file(), .line = record.line};
      return format_.failed(row, cells, error_at(place, error.what()), false);
    }
  }

 private:
  const RowFormat& format_;
  const Model& model_;
  const CaseColumns& columns_;
  CaseSolver solver_;
  bool hopeless_;
};

}  // namespace

CaseTally write_cases(const Sink& sink, const Program& program, std::span<const Query> queries,
                      RecordReader& reader, const CaseColumns& columns, OutputFormat format,
                      const std::function<void()>& flush) {
  const RowFormat table(format, columns.header(), columns.echoed());
  const Context& context = program.context();
  const auto start = Context::Clock::now();
  const RowWriter writer(table, program, queries, columns);
  sink(table.heading());
  CaseTally tally;
  std::vector<Record> records(kMostRows);
  std::vector<RowOutput> outputs(kMostRows);
  for (std::size_t batch = 2;;) {
    std::size_t count = 0;
    while (count < batch && reader.next(records[count])) ++count;
    if (count == 0) break;
    const std::size_t grain = writer.concurrent() ? count / kBlocksPerBatch + 1 : count;
    parallel_for(context, count, grain, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) {
        outputs[i] =
            context.should_stop() ? RowOutput() : writer.solve(tally.rows + i + 1, records[i]);
      }
    });
    std::size_t bytes = 1;
    for (std::size_t i = 0; i < count; ++i) {
      const RowOutput output = std::move(outputs[i]);
      if (output.text.empty()) context.throw_if_stopped();
      sink(output.text);
      bytes += output.text.size();
      output.add_to(tally);
    }
    if (flush) flush();  // these rows stand, however the run ends
    batch = std::clamp<std::size_t>(std::min(2 * batch, kBatchBytes * count / bytes), 2, kMostRows);
  }
  tally.seconds = std::chrono::duration<double>(Context::Clock::now() - start).count();
  return tally;
}

}  // namespace sepset

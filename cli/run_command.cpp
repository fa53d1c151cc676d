#include <fmt/core.h>

#include <algorithm>

#include "cli/inputs.hpp"
#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/api/cases.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"

namespace sepset::cli {
namespace {

// Before the work, so that a wrong path does not cost it.
void prepare_folder(const std::filesystem::path& folder, const Program& program,
                    std::span<const Query> queries, const InputFiles& inputs) {
  std::error_code error;
  // `new/..` is a folder that is there, as soon as `new` has been made.
  const std::filesystem::path real = std::filesystem::weakly_canonical(folder, error);
  for (const Query& query : queries) {
    for (const std::string& name : array_file_names(program, query)) {
      inputs.refuse_report(folder / name);
      inputs.refuse_report(real / name);
    }
  }
  std::filesystem::create_directories(folder, error);
  if (!error) return;
  throw InputError(
      fmt::format("cannot make the folder '{}': {}", folder.string(), error.message()));
}

void print_answers(const Arguments& arguments, const Program& program,
                   std::span<const Answer> answers, std::span<const std::filesystem::path> files) {
  const Model& model = program.model();
  write_answers(print, model, answers,
                {arguments.format, !arguments.output.empty(),
                 arguments.stats ? &program.stats() : nullptr, program.fitted()});
  if (arguments.format != OutputFormat::text) return;
  const auto image = [&](const Answer& answer) { return shows_image(model, answer); };
  if (arguments.output.empty() && std::ranges::any_of(answers, image)) {
    print("\n--out DIR saves images as pictures\n");
  }
  const char* gap = "\n";
  for (const std::filesystem::path& file : files) {
    print(fmt::format("{}wrote {}\n", std::exchange(gap, ""), printable(file.string())));
  }
}

// Says on standard error what the chosen format has no place for, or a reader may miss.
void report_doubts(const Arguments& arguments, const Answer& answer) {
  const Summary& summary = answer.summary;
  const bool untold = arguments.format == OutputFormat::uai
                          ? !summary.exact
                          : arguments.format == OutputFormat::csv && summary.unsettled();
  if (!untold && !summary.stopped) return;
  report(warning_at(Span{}, fmt::format("query '{}' by {}: {}", answer.name, summary.engine,
                                        summary_text(summary))));
}

int run_cases(const Arguments& arguments, Program& program, std::span<const Query> queries) {
  if (arguments.format == OutputFormat::uai)
    throw InputError("--cases prints JSON or CSV, not the UAI formats");
  RecordReader reader = open_cases(arguments.cases, program.model());
  program.warn_of_overrides(queries);
  Warnings warnings = program.take_warnings();
  const CaseColumns columns(arguments.cases, reader.header(), program.model(), queries, warnings,
                            arguments.echo);
  report(warnings);
  fit_first(program);

  const OutputFormat format =
      arguments.format == OutputFormat::csv ? OutputFormat::csv : OutputFormat::json;
  const CaseTally tally =
      write_cases(print, program, queries, reader, columns, format, finish_output);
  finish_output();
  Stats stats = program.stats();
  stats.inference_seconds += tally.seconds;
  if (arguments.stats) report(counted(tally.rows, "row") + ": " + stats_text(stats));
  if (tally.unsettled > 0) {
    report(warning_at(Location{.file = arguments.cases},
                      fmt::format("in {} of {}, an engine stopped or did not converge",
                                  tally.unsettled, counted(tally.rows, "row"))));
  }
  if (tally.failed > 0) {
    report(error_at(Location{.file = arguments.cases},
                    fmt::format("{} of {} failed; each has its error in the output", tally.failed,
                                counted(tally.rows, "row"))));
  }
  return tally.wrong > 0 ? kWrongInput : tally.failed > 0 ? kNoAnswer : kDone;
}

}  // namespace

int run_command(const Arguments& arguments, const Context& context) {
  Program program = open_program(arguments, context);
  std::vector<Query> queries = select_queries(program, arguments.queries);
  std::optional<Engine> engine;
  if (!arguments.engine.empty()) engine = program.parse_engine(arguments.engine);
  for (Query& query : queries) {
    if (engine) query.engine = *engine;
    if (arguments.format == OutputFormat::uai) fit_to_uai(program.model(), query);
  }
  InputFiles inputs(arguments, program.model());
  for (const std::string& text : arguments.queries) {
    if (is_query_file(text)) inputs.add(text);
  }
  if (!arguments.cases.empty()) {
    inputs.add(arguments.cases);
    inputs.refuse_printing();
    return run_cases(arguments, program, queries);
  }
  if (!arguments.output.empty()) prepare_folder(arguments.output, program, queries, inputs);

  const auto numeric = [](const Query& query) { return about(query.kind).task.has_value(); };
  if (arguments.queries.empty() || std::ranges::any_of(queries, numeric)) {
    fit_first(program,
              arguments.format == OutputFormat::text || arguments.format == OutputFormat::json);
  }
  const std::vector<Answer> answers = program.ask(queries);
  keep_best_so_far(context.should_stop());
  report(program.take_warnings());
  std::vector<std::filesystem::path> files;
  std::size_t failures = 0;
  for (const Answer& answer : answers) {
    if (answer.failure) {
      report(*answer.failure);
      ++failures;
      continue;
    }
    report_doubts(arguments, answer);
    if (arguments.output.empty()) continue;
    const auto written = write_array_files(arguments.output, program.model(), answer);
    files.insert(files.end(), written.begin(), written.end());
  }
  if (failures == answers.size() && program.fitted() == nullptr) return kNoAnswer;
  if (!arguments.output.empty() && files.empty()) {
    report(warning_at(Span{}, "no result is an array, so --out has written nothing"));
  }

  print_answers(arguments, program, answers, files);
  finish_output();
  if (arguments.stats && arguments.format != OutputFormat::json)
    report(stats_text(program.stats()));
  return failures == 0 ? kDone : kNoAnswer;
}

}  // namespace sepset::cli

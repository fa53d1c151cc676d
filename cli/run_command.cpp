#include <fmt/core.h>

#include <algorithm>

#include "cli/inputs.hpp"
#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/api/cases.hpp"
#include "compiler/api/sweep.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/data/files.hpp"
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
  make_folder(folder);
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
void report_doubts(const Arguments& arguments, const Model& model, const Answer& answer) {
  const Summary& summary = answer.summary;
  const bool untold = arguments.format == OutputFormat::uai
                          ? !summary.exact
                          : arguments.format == OutputFormat::csv && summary.unsettled();
  if (!untold && !summary.stopped && !answer.continuous) return;
  Diagnostic warning = doubt_about(model, answer);
  if (arguments.format == OutputFormat::text) warning.notes.clear();
  if (untold || summary.stopped || !warning.notes.empty()) report(warning);
}

Diagnostic no_arrays() {
  return warning_at(Span{}, "no result is an array, so --out has written nothing");
}

OutputFormat row_format(const Arguments& arguments, std::string_view option) {
  if (arguments.format == OutputFormat::uai)
    throw InputError(fmt::format("{} prints JSON or CSV, not the UAI formats", option));
  return arguments.format == OutputFormat::csv ? OutputFormat::csv : OutputFormat::json;
}

// Sums up what went wrong in the rows, and returns the exit status.
int report_rows(const CaseTally& tally, const Location& place) {
  if (tally.unsettled > 0) {
    report(warning_at(place, fmt::format("in {} of {}, an engine stopped or did not converge",
                                         tally.unsettled, counted(tally.rows, "row"))));
  }
  if (tally.failed > 0) {
    report(error_at(place, fmt::format("{} of {} failed; each has its error in the output",
                                       tally.failed, counted(tally.rows, "row"))));
  }
  return tally.wrong > 0 ? kWrongInput : tally.failed > 0 ? kNoAnswer : kDone;
}

std::vector<Query> queries_to_run(const Program& program, const Arguments& arguments,
                                  std::span<const VarId> columns = {}) {
  std::vector<Query> queries =
      select_queries(program, arguments.queries, arguments.engine, columns);
  for (Query& query : queries) {
    if (arguments.format == OutputFormat::uai) fit_to_uai(program.model(), query);
  }
  return queries;
}

int run_sweep(const Arguments& arguments, const Context& context) {
  SweepOptions options{row_format(arguments, "--sweep"), arguments.output};
  if (std::error_code missing; std::filesystem::is_other(arguments.evidence_file, missing)) {
    throw InputError("with --sweep each run reads the --evidence, so it cannot be a pipe");
  }
  const Sweep sweep(arguments.model, sweep_axes(arguments), load_options(arguments), context);
  InputFiles inputs = inputs_of(arguments, Model());
  for (const std::string& path : sweep.files()) inputs.add(path);
  inputs.refuse_printing();
  if (!arguments.output.empty()) make_folder(arguments.output);

  options.prepare = [&](Program& program) {
    program = with_evidence(std::move(program), arguments);
    return queries_to_run(program, arguments);
  };
  options.notify = [&](const SweepNotice& notice) {
    report(notice.warnings);
    if (notice.outputs.empty()) return;
    for (const std::string& path : notice.inputs) inputs.add(path);
    for (const std::filesystem::path& path : notice.outputs) inputs.refuse_report(path);
  };
  options.flush = finish_output;
  const SweepTally tally = write_sweep(print, sweep, options);
  finish_output();
  if (arguments.stats) report(counted(tally.rows, "row") + ": " + stats_text(tally.stats));
  if (!arguments.output.empty() && tally.files == 0 && tally.failed == 0) report(no_arrays());
  const int status = report_rows(tally, {});
  return tally.refuted > 0 && status != kWrongInput ? kCheckFailed : status;
}

int run_cases(const Arguments& arguments, Program& program, std::vector<Query> queries) {
  const OutputFormat format = row_format(arguments, "--cases");
  RecordReader reader = open_cases(arguments.cases, program.model());
  program.warn_of_overrides(queries);
  Warnings warnings = program.take_warnings();
  // The default queries leave out the numbers that the cases observe.
  const bool by_default = arguments.queries.empty() && program.model().queries.empty();
  if (by_default) queries.clear();
  const CaseColumns columns(arguments.cases, reader.header(), program.model(), queries, warnings,
                            arguments.echo);
  if (by_default) queries = queries_to_run(program, arguments, columns.variables());
  report(warnings);
  fit_first(program);

  const CaseTally tally =
      write_cases(print, program, queries, reader, columns, format, finish_output);
  finish_output();
  Stats stats = program.stats();
  stats.inference_seconds += tally.seconds;
  if (arguments.stats) report(counted(tally.rows, "row") + ": " + stats_text(stats));
  return report_rows(tally, {.file = arguments.cases});
}

}  // namespace

int run_command(const Arguments& arguments, const Context& context) {
  if (!arguments.sweeps.empty()) return run_sweep(arguments, context);
  Program program = open_program(arguments, context);
  const std::vector<Query> queries = queries_to_run(program, arguments);
  check_assertions(program);
  InputFiles inputs = inputs_of(arguments, program.model());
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
    report_doubts(arguments, program.model(), answer);
    if (arguments.output.empty()) continue;
    const auto written = write_array_files(arguments.output, program.model(), answer);
    files.insert(files.end(), written.begin(), written.end());
  }
  if (failures == answers.size() && program.fitted() == nullptr) return kNoAnswer;
  if (!arguments.output.empty() && files.empty()) report(no_arrays());

  print_answers(arguments, program, answers, files);
  finish_output();
  if (arguments.stats && arguments.format != OutputFormat::json)
    report(stats_text(program.stats()));
  return failures == 0 ? kDone : kNoAnswer;
}

}  // namespace sepset::cli

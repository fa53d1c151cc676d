#include <fmt/core.h>

#include <exception>

#include "cli/inputs.hpp"
#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/api/analysis.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"

namespace sepset::cli {
namespace {

// The fit is the job. A query without an answer, as when it needs a case, only costs a warning.
std::vector<Answer> answer_after_fit(Program& program) {
  std::vector<Answer> answers;
  if (program.fitted()->estimate.stopped) return answers;
  Warnings warnings;
  try {
    answers = program.ask(program.model().queries);
  } catch (const InputError& error) {
    warnings = error.errors();
    warnings.back().notes.emplace_back("so the model's queries are left out");
  }
  for (const Answer& answer : answers) {
    if (answer.failure) warnings.push_back(*answer.failure);
  }
  for (Diagnostic& warning : warnings) warning.severity = Diagnostic::Severity::warning;
  report(warnings);
  return answers;
}

}  // namespace

int fit_command(const Arguments& arguments, const Context& context) {
  FitOptions options{.weights = arguments.weights,
                     .ignored = arguments.ignored,
                     .given = arguments.given,
                     .pseudocount = arguments.pseudocount,
                     .settings = arguments.fit};
  if (!arguments.cases.empty()) options.cases = std::filesystem::path(arguments.cases);
  Warnings found;
  Program program = with_evidence(
      load_for_fit(arguments.model, load_options(arguments), options, context, found), arguments);
  report(found);
  InputFiles inputs = inputs_of(arguments, program.model());
  // A sketch that has been given domains may hold the text of its imports in their place.
  for (const ImportedFile& file : imported_files(arguments.model, context)) inputs.add(file.path);
  if (!arguments.cases.empty()) inputs.add(arguments.cases);
  inputs.refuse_printing();
  const std::string& output = arguments.output;
  if (!output.empty()) {
    inputs.refuse_output(output);
    require_model_path(output);
  }

  try {
    program.fit(options);
  } catch (...) {  // a column that was left out may be the cause
    report(program.take_warnings());
    throw;
  }
  keep_best_so_far(true);
  std::exception_ptr unwritten;  // the fit is still worth printing
  try {
    if (!output.empty()) write_atomically(output, program.export_fitted(output));
  } catch (...) {
    unwritten = std::current_exception();
  }
  report(program.take_warnings());
  write_answers(print, program.model(), answer_after_fit(program),
                {.format = arguments.format,
                 .stats = arguments.stats ? &program.stats() : nullptr,
                 .fit = program.fitted()});
  const bool text = arguments.format == OutputFormat::text;
  if (text && !output.empty() && !unwritten) print(fmt::format("\nwrote {}\n", printable(output)));
  finish_output();
  if (text && arguments.stats) report(stats_text(program.stats()));
  if (unwritten) std::rethrow_exception(unwritten);
  return kDone;
}

}  // namespace sepset::cli

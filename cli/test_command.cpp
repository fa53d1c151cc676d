#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <sstream>

#include "cli/inputs.hpp"
#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/api/analysis.hpp"
#include "compiler/api/regression/expected_file.hpp"
#include "compiler/api/regression/junit.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/independence/overview.hpp"

namespace sepset::cli {
namespace {

using Outcome = TestResult::Outcome;

constexpr std::size_t kLinesShown = 100;

namespace fs = std::filesystem;

// No data file starts as a report or an expected file does.
bool may_be_data(const fs::path& path) {
  constexpr std::string_view kExpectedStart = "{\n  \"format\"";
  std::error_code missing;
  if (!fs::is_regular_file(path, missing) || fs::is_empty(path, missing)) return false;
  std::string start(kExpectedStart.size(), '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return !start.starts_with("<?xml") && start != kExpectedStart;
}

void add_data_files(InputFiles& inputs, const fs::path& model, const Context& context) {
  try {
    const Program program = Program::load(model, {}, context);
    for (const std::string& path : program.model().data_files) inputs.add(path);
    return;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): its own test will say why
  } catch (const NoAnswer&) {
    context.throw_if_stopped();
  }
  // A broken model cannot tell, so whatever it has in quotes may be a path.
  std::ifstream text(model);
  for (std::string piece; std::getline(text, piece, '"');) {
    std::error_code missing;
    if (const fs::path path = model.parent_path() / piece; fs::exists(path, missing))
      inputs.add(path);
  }
}

// Testing must not write over a model or its data, or put the report in an expected file's place.
void refuse_overwriting(const Arguments& arguments, std::span<const fs::path> models,
                        const Context& context) {
  InputFiles inputs;
  std::vector<fs::path> updated;
  for (const fs::path& model : models) {
    inputs.add(model);
    if (arguments.update) updated.push_back(expected_path(model));
  }
  // Only compiling finds a model's data, and an ordinary run should not pay for that twice.
  if (may_be_data(arguments.output) || std::ranges::any_of(updated, may_be_data)) {
    for (const fs::path& model : models) add_data_files(inputs, model, context);
  }
  for (const fs::path& path : updated) inputs.refuse_output(path);
  for (const fs::path& model : models) inputs.add(expected_path(model));
  if (!arguments.output.empty()) inputs.refuse_report(arguments.output);
  inputs.refuse_printing();
}

// A file that asks nothing and expects nothing is tested through the models that import it.
void leave_out_libraries(std::vector<fs::path>& models, const Context& context) {
  std::set<std::string> libraries;
  for (const fs::path& model : models) {
    for (const ImportedFile& file : imported_files(model, context)) {
      if (!file.asks) libraries.insert(file_identity(file.path));
    }
  }
  const auto is_library = [&](const fs::path& model) {
    std::error_code missing;
    return libraries.contains(file_identity(model)) && !fs::exists(expected_path(model), missing);
  };
  std::erase_if(models, is_library);
}

std::vector<Answer> answers_in_full(Program& program) {
  fit_first(program, true);
  if (program.fitted() != nullptr && program.fitted()->estimate.stopped) {
    program.context().throw_if_stopped();
  }
  check_assertions(program);
  const Model& model = program.model();
  if (model.queries.empty() && !overview_of(model).has_numbers)
    return {};  // its assertions are its test
  std::vector<Answer> answers = program.ask(program.queries());
  for (const Answer& answer : answers) {
    if (answer.failure) throw InputError(*answer.failure);
    // An answer cut short is nothing to compare with, or to store.
    if (answer.summary.stopped) program.context().throw_if_stopped();
  }
  return answers;
}

void mark_broken(TestResult& result, const std::string& errors) {
  result.outcome = Outcome::broken;
  std::istringstream text(errors);
  for (std::string line; std::getline(text, line);) result.lines.push_back(line);
}

void test_model(TestResult& result, bool update, const Context& context) {
  try {
    context.throw_if_stopped();
    keep_best_so_far(false);
    Program program = open_program({.model = result.model}, context);
    const std::vector<Answer> answers = answers_in_full(program);
    const ExpectedFile expected(result.model);
    result.lines = expected.differences(program, answers);
    const std::vector<std::string> unguarded = expected.unguarded_maps();
    if (result.lines.empty() && (!update || unguarded.empty())) {
      for (const std::string& name : unguarded) {
        report(warning_at(Location{.file = expected.path().string()},
                          fmt::format("only the energy of '{}' is stored", name),
                          "--update stores its states too"));
      }
      return;
    }
    if (update) expected.update(program.model(), answers, program.fitted());
    result.outcome = update ? Outcome::updated : Outcome::failed;
  } catch (const InputError& error) {
    mark_broken(result, error.what());
  } catch (const NoAnswer& error) {
    mark_broken(result, render(error_at(Location{.file = result.model}, error.what())));
  }
  if (result.lines.size() <= kLinesShown) return;
  const std::size_t more = result.lines.size() - kLinesShown;
  result.lines.resize(kLinesShown);
  result.lines.push_back("... and " + counted(more, "more difference"));
}

}  // namespace

int test_command(const Arguments& arguments, const Context& context) {
  // In the order of Outcome.
  constexpr std::array<const char*, 4> kLabels{"ok", "updated", "FAIL", "ERROR"};
  std::array<std::size_t, 4> counts{};
  std::vector<TestResult> results;
  std::vector<std::filesystem::path> models = find_models(arguments.models);
  refuse_overwriting(arguments, models, context);
  leave_out_libraries(models, context);
  for (const std::filesystem::path& model : models) {
    TestResult& result = results.emplace_back(TestResult{model.string()});
    const auto start = Context::Clock::now();
    test_model(result, arguments.update, context);
    result.seconds = std::chrono::duration<double>(Context::Clock::now() - start).count();
    const auto outcome = static_cast<std::size_t>(result.outcome);
    ++counts[outcome];
    print(fmt::format("{:8}{}\n", kLabels[outcome], printable(result.model)));
    for (const std::string& line : result.lines) {
      if (result.outcome != Outcome::updated) print("  " + printable(line) + "\n");
    }
    finish_output();
  }
  const auto [passed, updated, failed, broken] = counts;
  print(fmt::format("{} passed, {} failed{}\n", passed, failed + broken,
                    arguments.update ? fmt::format(", {} updated", updated) : ""));
  finish_output();  // the report may go to the same place
  if (!arguments.output.empty()) write_atomically(arguments.output, junit_xml(results));
  if (broken > 0 && context.should_stop()) return kNoAnswer;
  return failed + broken == 0 ? kDone : kCheckFailed;
}

}  // namespace sepset::cli

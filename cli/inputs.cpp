#include "cli/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"

namespace sepset::cli {
namespace {

namespace fs = std::filesystem;

template <class Value>
std::vector<std::pair<std::string, Value>> split_settings(const std::vector<std::string>& settings,
                                                          const char* option, const char* form) {
  std::vector<std::pair<std::string, Value>> pairs;
  for (const std::string& setting : settings) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw InputError(fmt::format("{} takes {}, not '{}'", option, form, setting));
    }
    std::string name = setting.substr(0, setting.find_last_not_of(' ', equals - 1) + 1);
    if (std::ranges::any_of(pairs, [&](const auto& p) { return p.first == name; })) {
      throw InputError(fmt::format("{} gives '{}' twice", option, name));
    }
    pairs.emplace_back(std::move(name), setting.substr(equals + 1));
  }
  return pairs;
}

std::vector<fs::path> models_below(const fs::path& folder) {
  std::vector<fs::path> found;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (lower_case(entry->path().extension().string()) == ".sep" && !entry->is_directory()) {
      found.push_back(entry->path());
    }
  }
  std::ranges::sort(found);
  return found;
}

bool is_model_or_expected(const std::filesystem::path& path) {
  std::error_code missing;
  if (!is_regular_file(path, missing) || is_empty(path, missing)) return false;
  std::string name = lower_case(path.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  if (!name.ends_with(".xml")) {
    return name.ends_with(".sep") || name.ends_with(".expected.json") || is_foreign_model(path);
  }
  // XMLBIF shares this extension with reports.
  constexpr std::size_t kSearchedBytes = 1U << 16;  // room for a DTD and comments before the root
  std::string start(kSearchedBytes, '\0');
  start.resize(ByteStream(path).read(start));
  std::erase(start, '\0');  // UTF-16
  return lower_case(start).find("<bif") != std::string::npos;
}

Query find_or_parse(const Program& program, const std::string& text) {
  if (is_query_file(text)) return read_query_file(text, program.model());
  if (text.find('(') != std::string::npos) return program.parse_query(text);
  std::vector<std::string> names;
  for (const Query& query : program.queries()) {
    if (query.name == text) return query;
    names.push_back(query.name);
  }
  const std::string hint = program.model().find(text) ? "" : spelling_hint(text, names);
  throw InputError(fmt::format("the model has no query called '{}'", text),
                   hint.empty() ? fmt::format("ask a new one, such as 'marginals({})'",
                                              program.model().find(text) ? text : "x")
                                : hint);
}

}  // namespace

InputFiles::InputFiles(const Arguments& arguments, const Model& model) {
  add(arguments.model);
  if (!arguments.evidence_file.empty()) add(arguments.evidence_file);
  for (const std::string& path : model.data_files) add(path);
}

void InputFiles::add(const std::filesystem::path& path) {
  if (std::string identity = file_identity(path); !identity.empty()) {
    names_.emplace(std::move(identity), path.string());
  }
}

void InputFiles::refuse_output(const std::filesystem::path& output) const {
  const auto input = names_.find(file_identity(output));
  if (input == names_.end()) return;
  throw InputError(
      fmt::format("writing '{}' would overwrite the input '{}'", output.string(), input->second),
      "give the output another name");
}

void InputFiles::refuse_report(const std::filesystem::path& output) const {
  refuse_output(output);
  std::error_code missing;
  if (is_model_or_expected(output) || is_model_or_expected(canonical(output, missing))) {
    throw InputError(
        fmt::format("writing '{}' would overwrite a model or an expected file", output.string()),
        "give the output another name");
  }
}

void InputFiles::refuse_printing() const {
  const auto input = names_.find(file_identity("/dev/stdout"));
  if (input == names_.end()) return;
  throw InputError(fmt::format("standard output goes to the input '{}'", input->second),
                   "redirect it to another file");
}

LoadOptions load_options(const Arguments& arguments) {
  return {split_settings<std::string>(arguments.constants, "--set", "NAME=EXPR"),
          split_settings<fs::path>(arguments.data, "--data", "NAME=PATH")};
}

std::vector<std::pair<std::string, std::string>> sweep_axes(const Arguments& arguments) {
  return split_settings<std::string>(arguments.sweeps, "--sweep", "NAME=LIST or NAME=PATTERN");
}

Program with_evidence(Program program, const Arguments& arguments) {
  const std::string& evidence = arguments.evidence_file;
  if (evidence.find('=') != std::string::npos && !fs::exists(evidence)) {
    throw InputError(fmt::format("there is no file '{}'", evidence), "give a value with --observe");
  }
  if (!evidence.empty()) program.observe_file(evidence);
  program.observe(arguments.observations, arguments.interventions);
  InputFiles(arguments, program.model()).refuse_printing();
  return program;
}

Program open_program(const Arguments& arguments, const Context& context) {
  Program program =
      with_evidence(Program::load(arguments.model, load_options(arguments), context), arguments);
  report(program.take_warnings());
  return program;
}

void check_assertions(Program& program) {
  program.check_numeric_assertions();
  report(program.take_warnings());
}

void fit_first(Program& program, bool shown) {
  program.fit_if_needed();
  keep_best_so_far(program.context().should_stop());
  report(program.take_warnings());
  const Fit* fit = program.fitted();
  if (shown || fit == nullptr || fit->estimate.exact) return;
  report(approximate_fit_warning(*fit));
}

std::vector<Query> select_queries(const Program& program, const std::vector<std::string>& texts) {
  if (texts.empty()) return program.queries();
  std::vector<Query> queries;
  for (const std::string& text : texts) {
    Query query = find_or_parse(program, text);
    if (std::ranges::count(queries, query.name, &Query::name) > 0) {
      throw InputError(error_at(query.span, fmt::format("two queries are called '{}'", query.name),
                                "name each one: --query 'NAME = ...'"));
    }
    queries.push_back(std::move(query));
  }
  return queries;
}

std::vector<fs::path> find_models(const std::vector<std::string>& paths) {
  std::vector<fs::path> models;
  for (const std::string& path : paths) {
    if (!fs::exists(path)) throw InputError(fmt::format("there is no file or folder '{}'", path));
    const std::vector<fs::path> found =
        fs::is_directory(path) ? models_below(path) : std::vector<fs::path>{path};
    if (found.empty()) throw InputError(fmt::format("there is no .sep file in '{}'", path));
    models.insert(models.end(), found.begin(), found.end());
  }
  return models;
}

}  // namespace sepset::cli

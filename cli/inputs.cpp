#include "cli/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/diagnostics/utf8.hpp"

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

}  // namespace

InputFiles inputs_of(const Arguments& arguments, const Model& model) {
  InputFiles inputs;
  inputs.add(arguments.model);
  if (!arguments.evidence_file.empty()) inputs.add(arguments.evidence_file);
  for (const std::string& path : model.data_files) inputs.add(path);
  return inputs;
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
  inputs_of(arguments, program.model()).refuse_printing();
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

std::vector<fs::path> models_below(const fs::path& folder, fs::directory_options options) {
  std::vector<fs::path> found;
  for (auto entry = fs::recursive_directory_iterator(folder, options); entry != fs::end(entry);
       ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (lower_case(entry->path().extension().string()) == ".sep" && !entry->is_directory()) {
      found.push_back(entry->path());
    }
  }
  std::ranges::sort(found);
  return found;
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

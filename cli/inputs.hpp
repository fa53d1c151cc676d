#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "compiler/api/program.hpp"

namespace sepset::cli {

// The files that a run reads, under whatever name, and so must not write.
class InputFiles {
 public:
  InputFiles() = default;
  // The model's file, its data and its evidence.
  InputFiles(const Arguments& arguments, const Model& model);

  void add(const std::filesystem::path& path);

  // Each throws InputError: if `output` is one of them, or standard output goes to one.
  void refuse_output(const std::filesystem::path& output) const;
  void refuse_printing() const;
  // As refuse_output, and also if a report or a picture would replace any model or expected file.
  void refuse_report(const std::filesystem::path& output) const;

 private:
  std::map<std::string, std::string> names_;  // by file_identity
};

// What --set and --data say.
LoadOptions load_options(const Arguments& arguments);
// What --sweep says.
std::vector<std::pair<std::string, std::string>> sweep_axes(const Arguments& arguments);
// Lays --evidence and --observe over the program.
Program with_evidence(Program program, const Arguments& arguments);
// Loads the model with all four, and prints its warnings.
Program open_program(const Arguments& arguments, const Context& context);

// Program::fit_if_needed, with its warnings printed. Unless the fit is to be `shown`, one of those
// says if it is approximate.
void fit_first(Program& program, bool shown = false);
// The numeric ones, which take inference: loading has checked the others.
void check_assertions(Program& program);

// The --query arguments if there are any, else the model's own.
std::vector<Query> select_queries(const Program& program, const std::vector<std::string>& texts);

// Each file named, and the .sep files in and below each folder (hidden folders left out), sorted.
// A path that is missing or holds no model is an error.
std::vector<std::filesystem::path> find_models(const std::vector<std::string>& paths);

}  // namespace sepset::cli

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "compiler/api/input_files.hpp"
#include "compiler/api/requests.hpp"

namespace sepset::cli {

// The model's file, its data and its evidence.
InputFiles inputs_of(const Arguments& arguments, const Model& model);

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

// The .sep files in and below a folder, hidden folders left out, sorted.
std::vector<std::filesystem::path> models_below(const std::filesystem::path& folder,
                                                std::filesystem::directory_options options = {});
// Each file named, and those of each folder.
// A path that is missing or holds no model is an error.
std::vector<std::filesystem::path> find_models(const std::vector<std::string>& paths);

}  // namespace sepset::cli

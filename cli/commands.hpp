#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/api/structure.hpp"
#include "compiler/api/writers.hpp"

// One function per command. A command returns the exit status,
// prints through cli/output.hpp, and leaves InputError and NoAnswer to main. "" means not given.
namespace sepset::cli {

inline constexpr int kDone = 0;
inline constexpr int kCheckFailed = 1;
inline constexpr int kWrongInput = 2;
inline constexpr int kNoAnswer = 3;
inline constexpr int kInternalError = 70;  // EX_SOFTWARE

// What the command line says. Each command sets only the fields that it has an option for.
struct Arguments {
  std::string model;
  std::vector<std::string> constants;  // NAME=EXPR
  std::vector<std::string> data;       // NAME=PATH
  std::string evidence_file;
  std::vector<std::string> observations;   // NAME=VALUE, or conditions
  std::vector<std::string> interventions;  // NAME=VALUE
  std::vector<std::string> queries;
  std::string engine;
  std::string output;  // a file or a folder
  OutputFormat format = OutputFormat::text;
  // run and compare
  std::string cases;
  std::vector<std::string> echo;    // columns of the cases
  std::vector<std::string> sweeps;  // NAME=LIST or NAME=PATTERN
  bool stats = false;
  std::vector<std::string> engines;
  // indep and graph, whose variables come in comma lists
  std::string left;
  std::string right;
  std::vector<std::string> given;
  std::string blanket;
  bool separator = false;
  std::vector<std::string> exclude;
  bool list = false;
  std::size_t limit = 8;                 // statements that --list shows for each array
  std::optional<std::size_t> set_limit;  // of effect, which also has the sides, `given`, `exclude`
  View view = View::model;
  bool posteriors = false;
  std::vector<std::string> path;  // empty, or its two ends
  std::vector<std::string> exposures;
  std::vector<std::string> outcomes;
  std::vector<std::string> adjusted;
  std::vector<std::string> latent;
  // fit, which also has `cases` and `given`
  std::string weights;
  std::vector<std::string> ignored;
  double pseudocount = 0;
  FitSettings fit;
  // learn, which also has `cases` and those of fit but the last
  std::vector<std::string> required;
  std::vector<std::string> forbidden;
  StructureSettings structure;
  // test and fmt
  std::vector<std::string> models;  // or folders of them
  bool update = false;
  bool check = false;
};

int run_command(const Arguments& arguments, const Context& context);
int fit_command(const Arguments& arguments, const Context& context);
int learn_command(const Arguments& arguments, const Context& context);
int check_command(const Arguments& arguments, const Context& context);
int indep_command(const Arguments& arguments, const Context& context);
int effect_command(const Arguments& arguments, const Context& context);
int graph_command(const Arguments& arguments, const Context& context);
int compare_command(const Arguments& arguments, const Context& context);
int test_command(const Arguments& arguments, const Context& context);
int convert_command(const Arguments& arguments, const Context& context);
int fmt_command(const Arguments& arguments, const Context& context);
int lsp_command(const Arguments& arguments, const Context& context);

// A parsed command line: the command with its arguments, and the limits to run it under.
struct Invocation {
  std::function<int(const Arguments&, const Context&)> command;
  Arguments arguments;
  Context context;
};

// Throws InputError. --help and --version are commands like any other.
Invocation parse_arguments(int argc, const char* const* argv);

}  // namespace sepset::cli

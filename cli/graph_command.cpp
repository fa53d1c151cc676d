#include <fmt/core.h>

#include <set>

#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"

namespace sepset::cli {
namespace {

// "dot", "json", or a format that Graphviz draws.
std::string find_format(const Arguments& arguments) {
  const std::filesystem::path output = arguments.output;
  std::string extension = lower_case(output.extension().string());
  // A stream has no extension to go by, and gets what would be printed.
  const bool stream = extension.empty() &&
                      (arguments.output.starts_with("/dev/") || std::filesystem::is_other(output));
  const bool json = arguments.format == OutputFormat::json;
  if (output.empty() || stream) return json ? "json" : "dot";
  if (extension == ".gv") extension = ".dot";
  if (!std::set<std::string>{".dot", ".json", ".svg", ".png", ".pdf"}.contains(extension)) {
    throw InputError(fmt::format("cannot tell what to write to '{}'", arguments.output),
                     "end the name in .svg, .png, .pdf, .dot or .json");
  }
  if (json && extension != ".json") {
    throw InputError(fmt::format("--json does not go with '{}'", arguments.output));
  }
  return extension.substr(1);
}

void check_arguments(const Arguments& arguments) {
  if (arguments.path.empty() && !arguments.given.empty()) {
    throw InputError("--given needs --path A B", "to shade a variable, use --observe NAME=VALUE");
  }
  if (!arguments.posteriors && !arguments.engine.empty()) {
    throw InputError("--engine needs --posteriors");
  }
}

}  // namespace

int graph_command(const Arguments& arguments, const Context& context) {
  const std::string format = find_format(arguments);
  check_arguments(arguments);

  Program program = open_program(arguments, context);
  const Model& model = program.model();
  if (!arguments.output.empty()) inputs_of(arguments, model).refuse_report(arguments.output);
  if (arguments.posteriors || arguments.view == View::junction_tree) fit_first(program);
  const std::string bytes = draw_as(
      format, program,
      {arguments.view, arguments.posteriors, arguments.engine, arguments.path, arguments.given,
       arguments.exposures, arguments.outcomes, arguments.adjusted, arguments.latent});
  if (arguments.output.empty()) {
    print(bytes);
  } else {
    write_atomically(arguments.output, bytes);
  }
  return kDone;
}

}  // namespace sepset::cli

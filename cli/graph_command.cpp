#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "compiler/api/writers.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "runtime/support/units.hpp"

namespace sepset::cli {
namespace {

// Past this many nodes and edges together, Graphviz takes minutes and the result cannot be read.
constexpr std::size_t kMaxRendered = 6'000;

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
  if (arguments.view == View::junction_tree && (arguments.posteriors || !arguments.path.empty())) {
    throw InputError(
        "the junction tree has no node for a variable, so it cannot show --posteriors "
        "or --path");
  }
  if (arguments.path.empty() && !arguments.given.empty()) {
    throw InputError("--given needs --path A B", "to shade a variable, use --observe NAME=VALUE");
  }
  if (!arguments.posteriors && !arguments.engine.empty()) {
    throw InputError("--engine needs --posteriors");
  }
}

// An option replaces the file's own list, and '' empties it.
CausalMarks marks_to_show(const Program& program, const Arguments& arguments) {
  CausalMarks marks = program.model().marks;
  const auto replace = [&](std::vector<VarId>& marked, const std::vector<std::string>& lists) {
    if (lists.empty()) return;
    if (arguments.view == View::junction_tree) {
      throw InputError("the junction tree has no node for a variable, so it cannot show marks");
    }
    marked.clear();
    for (const Target& target : program.parse_targets(lists)) {
      const VarRange range = program.model().range_of(target);
      for_each_variable({range}, [&](VarId v) { marked.push_back(v); });
    }
    std::ranges::sort(marked);
  };
  replace(marks.exposures, arguments.exposures);
  replace(marks.outcomes, arguments.outcomes);
  replace(marks.adjusted, arguments.adjusted);
  replace(marks.latent, arguments.latent);
  return marks;
}

void require_renderable(const Picture& picture) {
  const std::size_t size = picture.nodes.size() + picture.edges.size();
  if (size <= kMaxRendered) return;
  throw NoAnswer(NoAnswer::Reason::too_large,
                 fmt::format("this view is too large to render: it has {} nodes and edges, and the "
                             "limit is {}; it can still be written as .dot or .json",
                             format_count(size), format_count(kMaxRendered)));
}

}  // namespace

int graph_command(const Arguments& arguments, const Context& context) {
  const std::string format = find_format(arguments);
  check_arguments(arguments);
  const bool rendered = format != "dot" && format != "json";

  Program program = open_program(arguments, context);
  const Model& model = program.model();
  if (!arguments.output.empty()) InputFiles(arguments, model).refuse_report(arguments.output);
  if (arguments.posteriors || arguments.view == View::junction_tree) fit_first(program);
  Picture picture = draw(model, arguments.view, program.evidence(), context);
  show_marks(picture, marks_to_show(program, arguments));
  if (rendered) require_renderable(picture);
  if (arguments.posteriors) {
    show_posteriors(picture, program,
                    arguments.engine.empty() ? Engine() : program.parse_engine(arguments.engine));
  }
  if (!arguments.path.empty()) {
    const auto question =
        program.parse_question(arguments.path.at(0), arguments.path.at(1), arguments.given);
    show_separation(picture, model, question, program.evidence(), context);
  }

  std::string bytes = format == "json" ? to_json(picture) : to_dot(picture);
  if (rendered) bytes = run_graphviz(bytes, format, context);
  if (arguments.output.empty()) {
    print(bytes);
  } else {
    write_atomically(arguments.output, bytes);
  }
  return kDone;
}

}  // namespace sepset::cli

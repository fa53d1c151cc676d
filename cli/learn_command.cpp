#include "cli/inputs.hpp"
#include "cli/limits.hpp"
#include "cli/output.hpp"
#include "compiler/api/structure.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"

namespace sepset::cli {

int learn_command(const Arguments& arguments, const Context& context) {
  InputFiles inputs;
  inputs.add(arguments.cases);
  inputs.refuse_printing();
  const std::string& output = arguments.output;
  if (!output.empty()) {
    inputs.refuse_output(output);
    require_model_path(output);
  }
  const LearnOptions options{.cases = arguments.cases,
                             .weights = arguments.weights,
                             .ignored = arguments.ignored,
                             .required = arguments.required,
                             .forbidden = arguments.forbidden,
                             .settings = arguments.structure};
  const LearnedNetwork network = learn_network(options, context);
  keep_best_so_far(true);
  report(network.warnings);
  // The edges are worth having even if the file cannot be written.
  print(network_report(network, arguments.format));
  finish_output();
  if (output.empty()) return kDone;

  Program program = fit_network(network, options, arguments.pseudocount, context);
  write_atomically(output, program.export_fitted(output));
  report(warnings_of_fit(network, program));
  if (arguments.format == OutputFormat::text) print("wrote " + printable(output) + "\n");
  return kDone;
}

}  // namespace sepset::cli

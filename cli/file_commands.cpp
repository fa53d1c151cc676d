// The commands that write a model's file: convert and fmt.
#include <fmt/core.h>

#include <algorithm>

#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/syntax/format.hpp"

namespace sepset::cli {
namespace {

int format_file(const std::filesystem::path& path, bool check) {
  if (is_foreign_model(path)) {
    throw InputError(
        error_at(Location{.file = path.string()}, "only a .sep file has a standard layout"));
  }
  const auto source = std::make_shared<const Source>(Source{path.string(), read_bytes(path)});
  const std::string& before = source->text;
  const std::string after = format_source(source);
  if (after == before) return kDone;
  const std::string name = printable(source->name);
  if (check) {
    const auto same = std::mismatch(before.begin(), before.end(), after.begin(), after.end()).first;
    print(fmt::format("{}:{}: not in the standard layout\n", name,
                      1 + std::count(before.begin(), same, '\n')));
    return kCheckFailed;
  }
  write_atomically(path, after);
  print(fmt::format("formatted {}\n", name));
  return kDone;
}

}  // namespace

int convert_command(const Arguments& arguments, const Context& context) {
  Program program = open_program(arguments, context);
  inputs_of(arguments, program.model()).refuse_output(arguments.output);
  require_model_path(arguments.output);
  if (extension_of(arguments.output) != ".dagitty") fit_first(program);  // it holds no numbers
  Warnings warnings;
  write_model(program.model(), arguments.output, context, warnings);
  report(warnings);
  return kDone;
}

int fmt_command(const Arguments& arguments, const Context& context) {
  const std::vector<std::filesystem::path> models = find_models(arguments.models);
  InputFiles inputs;
  for (const std::filesystem::path& path : models) inputs.add(path);
  inputs.refuse_printing();
  int status = kDone;
  for (const std::filesystem::path& path : models) {
    context.throw_if_stopped();
    try {
      status = std::max(status, format_file(path, arguments.check));
    } catch (const InputError& error) {  // One bad file does not hold up the others.
      report(error.errors());
      status = kWrongInput;
    }
    finish_output();
  }
  return status;
}

}  // namespace sepset::cli

// Runs the transcripts in tests/diagnostics; its README gives their format.
#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "compiler/data/files.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/lowering/fitting.hpp"
#include "compiler/lowering/lower.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/support/no_answer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

using namespace sepset;

namespace {

struct Section {
  std::string head;  // what follows "=== " or "--- "
  std::string text;
};

// The first section is the title and the model.
using Case = std::vector<Section>;

std::vector<Case> read_cases(const std::string& transcript) {
  std::vector<Case> cases;
  std::istringstream lines(transcript);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("=== ")) cases.emplace_back();
    if (line.starts_with("=== ") || line.starts_with("--- ")) {
      cases.back().push_back({line.substr(4), ""});
    } else if (!line.empty()) {
      cases.back().back().text += line + "\n";
    }
  }
  return cases;
}

void compile_and_lower(const Case& sections, const CompileOptions& options, Warnings& warnings) {
  const Context context;
  const auto source = std::make_shared<const Source>(Source{"model.sep", sections[0].text});
  Model model = compile_model(parse_file(source), options, context, warnings);
  if (!model.parameters.empty()) {
    lower_for_fitting(model, model.evidence, {}, {}, context);
    check_unfitted(model, model.evidence, context);
  }
  for (const Section& section : sections) {
    if (section.head != "fitted") continue;
    std::istringstream numbers(section.text);
    for (double number = 0; numbers >> number;) model.fitted.push_back(number);
    check_count_ranges(model, model.evidence, context);
  }
  if (model.queries.empty()) lower(model, model.evidence, {}, context);
  for (const Query& query : model.queries) {
    Evidence evidence = model.evidence;
    evidence.overlay(query.evidence);
    lower(model, evidence, {.event = query.event.get()}, context);
  }
}

std::string output_of(const Case& sections) {
  test::Scratch scratch;
  LoadOptions options;
  for (const Section& section : sections) {
    const std::string rest = section.head.substr(section.head.find(' ') + 1);
    const std::string name = rest.substr(0, rest.find('='));
    const std::string value = rest.substr(rest.find('=') + 1);
    if (&section == sections.data()) continue;
    if (section.head.starts_with("file ")) scratch.write(rest, section.text);
    if (section.head.starts_with("set ")) options.constants.emplace_back(name, value);
    if (section.head.starts_with("data ")) options.data.emplace_back(name, scratch.path() / value);
  }
  std::string output;
  Warnings warnings;
  try {
    compile_and_lower(sections, {scratch.path(), &options}, warnings);
    for (const Diagnostic& warning : warnings) output += render(warning);
  } catch (const InputError& error) {
    output = error.what();
  } catch (const NoAnswer& refusal) {
    output = std::string("no answer: ") + refusal.what() + "\n";
  }
  const std::string folder = scratch.path().string() + "/";
  for (std::size_t at = 0; (at = output.find(folder)) != std::string::npos;)
    output.erase(at, folder.size());
  for (std::size_t at = 0; (at = output.find("\n\n")) != std::string::npos;) output.erase(at, 1);
  return output;
}

}  // namespace

TEST_CASE("every diagnostic reads as its transcript says") {
  const bool update = std::getenv("SEPSET_UPDATE") != nullptr;
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/diagnostics")) {
    if (entry.path().extension() != ".txt") continue;
    std::string updated;
    for (Case& sections : read_cases(test::slurp(entry.path()))) {
      if (sections.back().head != "output") sections.push_back({"output", ""});
      const std::string output = output_of(sections);
      INFO(entry.path().string() << ": " << sections[0].head);
      CHECK_FALSE(output.empty());
      if (!update) CHECK(output == sections.back().text);
      sections.back().text = output;
      for (const Section& section : sections) {
        const char* mark = &section != sections.data() ? "--- "
                           : updated.empty()           ? "=== "
                                                       : "\n=== ";
        updated += mark + section.head + "\n" + section.text;
      }
      ++count;
    }
    if (update) write_atomically(entry.path(), updated);
  }
  CHECK(count > 70);
}

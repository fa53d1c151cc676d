#include <array>

#include "compiler/api/program.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/pictures/picture.hpp"
#include "fuzz/targets.hpp"

namespace sepset::fuzz {
namespace {

// Whatever we write, we can read.
void read_back(const Model& model, Source written) {
  Warnings warnings;
  try {
    const Model again = parse_foreign_model(std::move(written), {}, warnings);
    require(again.variable_count() == model.variable_count(), "an export keeps the variables");
  } catch (const InputError& error) {
    require(false, error.what());
  }
}

Model model_of_every_kind() {
  const Domain answer = Domain::named({"no", "yes"});
  Model model;
  model.add_variable({.name = "a", .domain = answer});
  model.add_variable({.name = "b", .domain = Domain::boolean()});
  model.add_variable({.name = "r", .domain = Domain::real()});
  model.add_variable({.name = "n", .domain = Domain::integer(), .axes = {{.size = 2}}});
  model.add_variable({.name = "x", .domain = Domain::range(0, 3), .axes = {{2}, {2}}});
  model.add_variable({.name = "s", .domain = Domain::numeric({-1, 0.5}), .axes = {{2, answer}}});
  model.add_variable({.name = "e", .domain = answer, .axes = {{2}, {0}}});
  model.add_variable({.name = "u"});
  return model;
}

}  // namespace

void model_file(const std::string& bytes, const std::string& extension) {
  constexpr std::array kExports{"out.bif", "out.uai",  "out.fg", "out.net",
                                "out.xml", "out.xdsl", "out.sep"};
  constexpr std::size_t kMostNumbersExported = 1000;  // more only slow the search down

  const Context context = small_context();
  Warnings warnings;
  const Model model = parse_foreign_model({"in." + extension, bytes}, context, warnings);
  for (const Diagnostic& warning : warnings) render(warning);

  std::size_t numbers = 0;
  for (const Variable& variable : model.variables) numbers += variable.domain.size();
  for (const Term& term : model.terms) {
    if (!term.tables) return;  // a noisy-MAX that is too wide for one
    numbers += term.tables->values->size();
  }
  if (numbers > kMostNumbersExported) return;
  const char* name = kExports[bytes.size() % kExports.size()];
  Source written{name, export_model(model, name, context, warnings)};
  if (is_foreign_model(name)) read_back(model, std::move(written));
}

void diagram(const std::string& bytes) {
  const Context context = small_context();
  Warnings warnings;
  const Model model = parse_foreign_model({"in.dagitty", bytes}, context, warnings);
  for (const Diagnostic& warning : warnings) render(warning);
  implied_independencies(model, 1, context);
  to_dot(draw(model, View::model, {}, context));

  const std::string written = export_model(model, "out.dagitty", context, warnings);
  const std::string sketch = export_model(model, "out.sep", context, warnings);
  try {
    const Model again = parse_foreign_model({"out.dagitty", written}, {}, warnings);
    require(export_model(again, "out.dagitty", {}, warnings) == written, "a diagram is kept whole");
    require(Program::compile(sketch).model().terms.size() == model.terms.size(),
            "a sketch keeps the edges");
  } catch (const InputError& error) {
    require(false, error.what());
  }
}

void evidence(const std::string& bytes) {
  static const Model model = model_of_every_kind();
  const bool numbers = !bytes.empty() && bytes[0] >= '0' && bytes[0] <= '9';
  if (numbers && bytes.size() % 4 == 0) {
    for (const Target& target : parse_query_file({"in.query", bytes}, model).targets) {
      require(target.variable < model.variables.size(), "a target is in the model");
    }
    return;
  }
  Evidence layers;
  layers.overlay(parse_evidence({numbers ? "in.evid" : "in.json", bytes}, model));
  for (const Variable& variable : model.variables) {
    for (const double value : layers.values(variable)) {
      require(std::isnan(value) || !variable.domain.finite() ||
                  (value >= 0 && value < variable.domain.size()),
              "an observed state is in its domain");
    }
  }
}

}  // namespace sepset::fuzz

#include "compiler/api/continuous_query.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/data/files.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/lowering/lower.hpp"
#include "compiler/syntax/format.hpp"
#include "compiler/syntax/parse.hpp"
#include "fuzz/targets.hpp"

namespace sepset::fuzz {
namespace {

SharedSource source_of(const std::string& bytes) {
  require_utf8(bytes, "in.sep");
  return std::make_shared<const Source>(Source{"in.sep", bytes});
}

// A model may read the seeds as its data, and no other file.
bool may_name_another_folder(const std::string& text) {
  return text.find("\"/") != std::string::npos || text.find("../") != std::string::npos ||
         (text.find("\\u") != std::string::npos && text.find("data") != std::string::npos);
}

}  // namespace

void language(const std::string& bytes) {
  const SharedSource source = source_of(bytes);
  ast::File file = parse_file(source);
  if (may_name_another_folder(bytes)) return;

  const Context context = small_context();
  Warnings warnings;
  const Model model =
      compile_model(std::move(file), {.directory = SEPSET_SEEDS}, context, warnings);
  for (const Diagnostic& warning : warnings) render(warning);
  for (const Query& query : model.queries) {
    const Evidence evidence = evidence_for(model.evidence, query);
    if (!about(query.kind).task || !involves_numbers(model, evidence, query)) continue;
    const Route route = route_of({model, evidence, query, context});
    if (!route.part) plan_continuous({model, evidence, route.query, context});
  }
  lower(model, model.evidence, {.wide_tables = bytes.size() % 4 == 0}, context);
  for (const Query& query : model.queries)
    lower(model, evidence_for(model.evidence, query), {.event = query.event.get()}, context);
}

void formatter(const std::string& bytes) {
  const std::string once = format_source(source_of(bytes));
  std::string twice;
  try {
    twice = format_source(source_of(once));
  } catch (const InputError& error) {
    require(false, error.what());
  }
  require(twice == once, "formatting again changes nothing");
}

}  // namespace sepset::fuzz

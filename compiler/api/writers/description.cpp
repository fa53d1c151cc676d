#include <fmt/core.h>

#include <algorithm>

#include "compiler/api/answering.hpp"
#include "compiler/api/query_plan.hpp"
#include "compiler/api/writers/pieces.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/independence/overview.hpp"
#include "compiler/lowering/fitting.hpp"
#include "compiler/queries/kinds.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

struct Description {
  Overview overview;
  std::size_t observed = 0;
  std::optional<QueryPlan> whole;  // of every marginal, under the first numeric query's evidence
  std::vector<std::pair<const Query*, QueryPlan>> queries;

  // A sum over a grid's edges is one term as written, but the engines see its parts.
  [[nodiscard]] bool forest() const { return overview.forest && !(whole && whole->loops); }
};

// Impossible evidence is one query's fault, so the error says whose.
QueryPlan plan_named(const Program& program, const Query& query, std::span<const Query> all) {
  try {
    return plan_query(program, query, all);
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::impossible || query.evidence == Evidence()) throw;
    throw NoAnswer(error.reason(), failed_answer(query, error).failure->message);
  }
}

Description describe(const Program& program, std::span<const Query> queries) {
  Description found{overview_of(program.model()), count_variables(program.evidence().observed())};
  if (!found.overview.has_numbers) return found;
  if (const Model& model = program.model(); !model.parameters.empty() && model.fitted.empty()) {
    check_unfitted(model, program.evidence(), program.context());
    try {
      lower_for_fitting(model, program.evidence(), {}, {}, program.context());
    } catch (const NoAnswer& error) {  // the cases may observe what makes it too large
      if (error.reason() != NoAnswer::Reason::too_large) throw;
    }
    check_unfitted(model, program.evidence(), program.context());
    return found;
  }
  std::optional<Query> everything;
  const std::unordered_map<const Query*, QueryPlan> shared = plan_in_bulk(program, queries);
  for (const Query& query : queries) {
    if (!about(query.kind).task) continue;
    const auto known = shared.find(&query);
    found.queries.emplace_back(
        &query, known != shared.end() ? known->second : plan_named(program, query, queries));
    if (everything) continue;
    everything = Query{.evidence = query.evidence};
    if (query.kind == Query::Kind::marginals && query.targets.empty()) {
      found.whole = found.queries.back().second;
    }
  }
  const auto has_numbers = [](const auto& one) { return one.second.hidden_numbers.has_value(); };
  if (!found.whole && std::ranges::none_of(found.queries, has_numbers))
    found.whole = plan_query(program, everything.value_or(Query{}));
  if (found.whole && found.whole->hidden_numbers) found.whole.reset();
  return found;
}

std::string cost_text(const ExactCost& cost) {
  return fmt::format("{}width {}, {} clique entries, {}{}", cost.at_least ? "at least " : "",
                     cost.width, format_count(cost.entries), format_bytes(cost.bytes),
                     cost.fits ? "" : ": past the limit");
}

std::string plan_text(const QueryPlan& plan) {
  if (!plan.refusal.empty()) return "auto has no answer: " + plan.refusal;
  if (plan.hidden_numbers) {
    return fmt::format("auto picks {} for {}: {}", plan.engine,
                       counted(*plan.hidden_numbers, "hidden variable"), plan.why);
  }
  switch (plan.reason) {
    case PlanSummary::Reason::search_fits:
      return fmt::format("auto searches with {}, and may give up and approximate; each step: {}",
                         plan.engine, cost_text(plan.cost));
    case PlanSummary::Reason::some_parts_fit:
      return fmt::format("auto picks {}, and is exact on {} of {}; all at once: {}", plan.engine,
                         format_count(plan.exact_parts), counted(plan.parts, "needed part"),
                         cost_text(plan.cost));
    case PlanSummary::Reason::only_draws_fit:
      return fmt::format("auto estimates it from draws, by {}: {}", plan.engine,
                         cost_text(plan.cost));
    case PlanSummary::Reason::elimination_fits:
    case PlanSummary::Reason::rival_is_cheaper:
    case PlanSummary::Reason::too_large:
      break;
  }
  if (plan.rounding > 0) {
    return fmt::format("auto picks {}; approximate, with sums rounded by at most {:.2g}: {}",
                       plan.engine, plan.rounding, cost_text(plan.cost));
  }
  return fmt::format("auto picks {}{}; exact: {}", plan.engine,
                     plan.brief_search ? ", unless a brief search settles it" : "",
                     cost_text(plan.cost));
}

// What no query asks is worth a warning only if there is no query.
std::string costly_terms_text(const Description& found) {
  std::string text;
  const auto add = [&](const QueryPlan& plan) {
    for (const CostlyTerm& term : plan.costly_terms) {
      const std::string warning = "\n" + render(term.diagnostic);
      if (text.find(warning) == std::string::npos) text += warning;
    }
  };
  for (const auto& one : found.queries) add(one.second);
  if (found.queries.empty() && found.whole) add(*found.whole);
  return text;
}

std::string description_text(const Model& model, const Description& found) {
  const Overview& overview = found.overview;
  TextTable table;
  table.add(
      {"kind", std::string(overview.kind) + (overview.has_numbers ? "" : ", structure only")});
  table.add(
      {"size", fmt::format("{} ({} observed), {}", counted(model.variable_count(), "variable"),
                           format_count(found.observed), counted(overview.terms, "term"))});
  table.add({"graph", fmt::format("{}, {}", found.forest() ? "a forest" : "has loops",
                                  counted(overview.components, "connected part"))});
  if (!model.parameters.empty()) {
    const auto name = [&](std::size_t i) { return model.parameters[i].name; };
    table.add({"parameters",
               fmt::format("{} in {}", counted(model.parameters.back().block.end(), "number"),
                           list_some(model.parameters.size(), name))});
  }
  if (!model.assertions.empty()) {
    table.add({"assertions", fmt::format("{}, all true", model.assertions.size())});
  }
  if (found.whole) {
    std::string label = "recognized";
    for (const std::string& line : found.whole->structure)
      table.add({std::exchange(label, {}), line});
    table.add({"all marginals", cost_text(found.whole->cost)});
  }
  for (const auto& [query, one] : found.queries) {
    const bool automatic = std::holds_alternative<AutoOptions>(query->engine);
    const std::string chosen = automatic ? "" : fmt::format("uses {}; ", about(query->engine).name);
    table.add({"query " + query->name, chosen + plan_text(one)});
    if (!one.hidden_numbers) continue;
    for (const std::string& line : one.structure) table.add({"", line});
  }
  return printable(model.name) + "\n" + table.str() + costly_terms_text(found);
}

void write_costly_terms(JsonWriter& json, std::span<const CostlyTerm> terms) {
  json.key("costly_terms").begin_array();
  for (const CostlyTerm& term : terms) {
    const Location& place = term.diagnostic.location;
    json.begin_object().key("cause").string(term.cause).key("file").string(place.file);
    json.key("line").number(place.line).key("column").number(place.column);
    json.key("variables").number(term.variables).key("names").strings(term.names);
    json.key("states").number(std::min(term.states, std::numeric_limits<double>::max()));
    json.key("message").string(term.diagnostic.message).key("hint").string(term.diagnostic.hint);
    json.end();
  }
  json.end();
}

void write_plan(JsonWriter& json, const QueryPlan& plan) {
  if (plan.hidden_numbers) {
    json.key("hidden_numbers").number(*plan.hidden_numbers);
    if (!plan.refusal.empty()) {
      json.key("refusal").string(plan.refusal);
      return;
    }
    json.key("engine").string(plan.engine).key("why").string(plan.why);
    json.key("recognized").strings(plan.structure);
    return;
  }
  const ExactCost& cost = plan.cost;
  const auto finite = [](double x) { return std::min(x, std::numeric_limits<double>::max()); };
  json.key("engine").string(plan.engine).key("width").number(cost.width);
  json.key("clique_entries").number(finite(cost.entries)).key("bytes").number(finite(cost.bytes));
  json.key("at_least").boolean(cost.at_least).key("fits").boolean(cost.fits);
  json.key("searches").boolean(cost.searches);
  if (!plan.refusal.empty()) json.key("refusal").string(plan.refusal);
  if (plan.reason == PlanSummary::Reason::only_draws_fit) json.key("draws").boolean(true);
  if (plan.rounding > 0) json.key("rounding").number(plan.rounding);
  if (plan.brief_search) json.key("brief_search").boolean(true);
  if (!plan.costly_terms.empty()) write_costly_terms(json, plan.costly_terms);
  if (plan.parts == 0) return;
  json.key("parts").number(plan.parts);
  json.key("exact_parts").number(plan.exact_parts);
}

std::string description_json(const Model& model, const Description& found) {
  const Overview& overview = found.overview;
  JsonWriter json;
  json.begin_result();
  json.key("kind").string(overview.kind).key("has_numbers").boolean(overview.has_numbers);
  json.key("variables").number(model.variable_count()).key("observed").number(found.observed);
  json.key("terms").number(overview.terms).key("components").number(overview.components);
  json.key("assertions").number(model.assertions.size());
  if (!model.parameters.empty()) json.key("parameters").number(model.parameters.back().block.end());
  json.key("forest").boolean(found.forest());
  if (found.whole) {
    write_plan(json, *found.whole);
    json.key("recognized").begin_array(kLines);
    for (const std::string& line : found.whole->structure) json.string(line);
    json.end();
  }
  json.key("queries").begin_object(kLines);
  for (const auto& [query, one] : found.queries) {
    json.key(query->name).begin_object().key("using").string(about(query->engine).name);
    write_plan(json, one);
    json.end();
  }
  return json.end().end().finish();
}

}  // namespace

std::string model_report(const Program& program, std::span<const Query> queries,
                         OutputFormat format) {
  const auto write = is_json(format) ? description_json : description_text;
  return write(program.model(), describe(program, queries));
}

}  // namespace sepset

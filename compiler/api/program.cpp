#include "compiler/api/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/api/analysis.hpp"
#include "compiler/api/answering.hpp"
#include "compiler/api/default_targets.hpp"
#include "compiler/api/failed_assertions.hpp"
#include "compiler/api/settings.hpp"
#include "compiler/api/sketch.hpp"
#include "compiler/api/stopwatch.hpp"
#include "compiler/data/files.hpp"
#include "compiler/diagnostics/error.hpp"
#include "compiler/diagnostics/utf8.hpp"
#include "compiler/formats/formats.hpp"
#include "compiler/grounding/compile.hpp"
#include "compiler/independence/graph_questions.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/model/lookup.hpp"
#include "compiler/queries/time_axis.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

void check_assertions(const Model& model, const Context& context) {
  std::optional<GraphQuestions> graph;
  FailedAssertions failures;
  for (const Assertion& assertion : model.assertions) {
    if (assertion.numeric) continue;
    if (!graph) graph.emplace(model, model.evidence, context);
    if (graph->are_separated(assertion.question, assertion.span) == assertion.separated) continue;
    failures.add([&] {
      const Separation found = graph->explain(assertion.question, assertion.span);
      Diagnostic failure =
          error_at(assertion.span, fmt::format("assertion failed: the two sides are {}separated",
                                               found.separated ? "" : "not "));
      if (!found.separated) failure.notes.push_back("open path: " + describe_path(model, found));
      std::ranges::copy(found.explanation, std::back_inserter(failure.notes));
      return failure;
    });
  }
  failures.throw_if_any();
}

// Said at once, and not by each query or case that it would spoil.
void check_interventions(const Model& model, const Query& query) {
  try {
    std::ignore = Mutilation(model, query.evidence.intervened());
  } catch (const InputError& refusal) {
    Diagnostic error = refusal.errors().front();
    error.notes.push_back(fmt::format("for query '{}'", query.name));
    throw InputError(std::move(error));
  }
}

// A variable's own name may hold commas, so the whole list is tried as one name first.
std::vector<std::string> names_in(const Model& model, const std::string& list) {
  return model.find(list) ? std::vector{list} : split_names(list);
}

// What the evidence says of one variable, for comparing.
std::vector<double> finding(const Model& model, const Evidence& evidence, VarId v) {
  if (evidence.likelihoods().contains(v)) return evidence.likelihoods().at(v);
  const double value = evidence.value(model.variable_of(v), v);
  return std::isnan(value) ? std::vector<double>()
                           : std::vector{value, evidence.is_intervened(v) ? -1.0 : -2.0};
}

// A sketch is compiled again once it is complete. Any other model needs no copy of its data.
LoadOptions options_to_keep(const Model& model, const LoadOptions& options) {
  if (options.arrays.empty() && options.tables.empty()) return options;
  const std::vector<bool> bare = find_bare(model);
  const bool is_sketch = std::ranges::find(bare, true) != bare.end();
  LoadOptions kept{options.constants, options.data};
  for (const auto& [name, array] : options.arrays) {
    MemoryArray& own = kept.arrays.emplace_back(name, MemoryArray{array.shape}).second;
    if (is_sketch) own.values.assign(array.numbers().begin(), array.numbers().end());
  }
  for (const auto& [name, table] : options.tables)
    kept.tables.emplace_back(name, is_sketch ? table : std::vector<MemoryColumn>());
  return kept;
}

bool is_numeric(const Query& query) { return about(query.kind).task.has_value(); }

}  // namespace

Program Program::load(const std::filesystem::path& path, const LoadOptions& options,
                      const Context& context) {
  double seconds = 0;
  std::string bytes =
      timed(seconds, [&] { return is_foreign_model(path) ? read_bytes(path) : read_text(path); });
  Program program = parse({path.string(), std::move(bytes)}, options, context);
  program.stats_.load_seconds += seconds;
  return program;
}

Program Program::parse(Source file, const LoadOptions& options, const Context& context) {
  if (!is_foreign_model(file.name))
    return compile(std::move(file.text), file.name, options, context);
  const auto& [constants, data, arrays, tables] = options;
  if (!constants.empty() || !data.empty() || !arrays.empty() || !tables.empty()) {
    throw InputError(error_at(Location{.file = file.name},
                              "only a .sep model has constants and data files to replace"));
  }
  Program program(context);
  program.model_ = timed(program.stats_.load_seconds, [&] {
    return parse_foreign_model(std::move(file), context, program.warnings_);
  });
  program.evidence_ = program.model_.evidence;
  return program;
}

Program Program::under(Context context) const {
  Program copy = *this;
  copy.context_ = std::move(context);
  copy.warnings_.clear();
  return copy;
}

Program Program::compile(std::string text, const std::filesystem::path& name,
                         const LoadOptions& options, const Context& context) {
  Program program(context);
  program.compile_source(std::move(text), name, options, {});
  return program;
}

void Program::compile_source(std::string text, const std::filesystem::path& name,
                             const LoadOptions& options, const AnalysisOptions& editing) {
  const auto source = std::make_shared<const Source>(Source{name.string(), std::move(text)});
  ast::File file = timed(stats_.load_seconds, [&] { return parse_file(source); });
  double reading = 0;
  const Stopwatch watch(stats_.compile_seconds);
  model_ = compile_model(
      std::move(file),
      {name.parent_path(), &options, &reading, &environment_, editing.unsaved, editing.quick},
      context_, warnings_);
  if (editing.quick != nullptr && editing.quick->partial) return;
  for (const Query& query : model_.queries) check_interventions(model_, query);
  check_assertions(model_, context_);
  if (model_.variables.empty()) {
    throw InputError(error_at(Location{.file = name.string()}, "the model declares no variables"));
  }
  stats_.load_seconds += reading;
  stats_.compile_seconds -= reading;
  evidence_ = model_.evidence;
  options_ = std::make_shared<const LoadOptions>(options_to_keep(model_, options));
}

void Program::observe_layer(const Evidence& layer) {
  std::ignore = Mutilation(model_, layer.intervened());  // refuses what is undefined
  if (layer.has_interventions() && !factual_) factual_ = evidence_;
  if (factual_) factual_->overlay(layer.without_interventions());
  const VarRanges mentioned = layer.mentioned();
  given_.insert(given_.end(), mentioned.begin(), mentioned.end());
  evidence_.overlay(layer);
}

void Program::observe(const std::vector<std::string>& settings,
                      const std::vector<std::string>& interventions) {
  observe_layer(
      SettingReader(model_, environment_.get(), context_).evidence(settings, interventions));
}

void Program::observe_file(const std::filesystem::path& path) {
  const Stopwatch watch(stats_.load_seconds);
  observe_layer(read_evidence(path, model_));
}

Query Program::parse_query(std::string text) const {
  const auto source =
      std::make_shared<const Source>(Source{std::string(vocabulary().query), std::move(text)});
  Query query = compile_query(model_, environment_.get(), sepset::parse_query(*source), context_);
  query.source = source;
  check_interventions(model_, query);
  return query;
}

Engine Program::parse_engine(std::string text) const {
  const Source source{std::string(vocabulary().engine), std::move(text)};
  return compile_engine(model_, environment_.get(), sepset::parse_engine(source), context_);
}

std::vector<Target> Program::parse_targets(const std::vector<std::string>& lists) const {
  const SettingReader reader(model_, environment_.get(), context_);
  std::vector<Target> targets;
  for (const std::string& list : lists) {
    for (const std::string& name : names_in(model_, list)) reader.add_targets(name, targets);
  }
  return targets;
}

SeparationQuestion Program::parse_question(const std::string& left, const std::string& right,
                                           const std::vector<std::string>& given) const {
  SeparationQuestion question{parse_targets({left}), parse_targets({right})};
  if (question.left.empty() || question.right.empty()) {
    throw InputError("each side of the question needs a variable");
  }
  for (const std::string& list : given) {
    for (const std::string& name : names_in(model_, list)) {
      if (name == "observed" && !model_.find(name)) {
        question.given_observed = true;
        continue;
      }
      const bool cut = name.starts_with("do(") && name.ends_with(')') && !model_.find(name);
      const std::vector<Target> named =
          parse_targets({cut ? name.substr(3, name.size() - 4) : name});
      std::vector<Target>& into = cut ? question.intervened : question.given;
      into.insert(into.end(), named.begin(), named.end());
    }
  }
  return question;
}

std::vector<Query> Program::queries(std::span<const VarId> columns) const {
  if (!model_.queries.empty()) return model_.queries;
  Evidence evidence = evidence_;
  for (const VarId v : columns) {
    const Variable& variable = model_.variable_of(v);
    if (!variable.domain.finite()) std::ignore = evidence.observe(variable, v, 0);
  }
  return default_queries(model_, evidence);
}

void Program::warn_of_overrides(std::span<const Query> queries) {
  for (const Query& query : queries) {
    if ((given_.empty() && evidence_.conditions().empty()) || query.evidence == Evidence())
      continue;
    const Evidence merged = evidence_for(evidence_, query);
    for (const Condition& condition : evidence_.conditions()) {
      if (std::ranges::count(merged.conditions(), condition) > 0) continue;
      warnings_.push_back(warning_at(
          query.span, fmt::format("query '{}' withdraws the condition '{}' that was given",
                                  query.name, condition.text)));
    }
    std::optional<VarId> replaced;
    for_each_variable(given_, [&](VarId v) {
      if (!replaced && finding(model_, merged, v) != finding(model_, evidence_, v)) replaced = v;
    });
    if (!replaced) continue;
    warnings_.push_back(warning_at(
        query.span, fmt::format("query '{}' replaces the evidence that was given for '{}'",
                                query.name, model_.name_of(*replaced))));
  }
}

void Program::warn_of_time_axes(std::span<const Query> queries) {
  for (const Query& query : queries) {
    if (query.kind != Query::Kind::filtered) continue;
    semantics::ErrorList().run([&] {
      const auto doubt = TimeAxis(model_, query).doubt(evidence_for(evidence_, query), query);
      if (doubt) warnings_.push_back(*doubt);
    });
  }
}

Answer Program::ask(const std::string& query) {
  const Query parsed = parse_query(query);
  if (is_numeric(parsed)) fit_if_needed();
  warn_of_overrides({&parsed, 1});
  warn_of_time_axes({&parsed, 1});
  return answer_query(model_, evidence_, parsed, context_, stats_);
}

std::vector<Answer> Program::ask(std::span<const Query> queries) {
  if (std::ranges::any_of(queries, is_numeric)) fit_if_needed();
  warn_of_overrides(queries);
  warn_of_time_axes(queries);
  return answer_queries(model_, evidence_, queries, context_, stats_);
}

}  // namespace sepset

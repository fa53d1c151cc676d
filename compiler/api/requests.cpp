#include "compiler/api/requests.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/api/writers.hpp"
#include "compiler/data/files.hpp"
#include "compiler/formats/formats.hpp"
#include "runtime/support/units.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

// Past this many nodes and edges together, Graphviz takes minutes and the result cannot be read.
constexpr std::size_t kMaxRendered = 6'000;

Query find_or_parse(const Program& program, const std::string& text) {
  if (is_query_file(text)) return read_query_file(text, program.model());
  if (text.find('(') != std::string::npos) return program.parse_query(text);
  std::vector<std::string> names;
  for (const Query& query : program.queries()) {
    if (query.name == text) return query;
    names.push_back(query.name);
  }
  const std::string hint = program.model().find(text) ? "" : spelling_hint(text, names);
  throw InputError(fmt::format("the model has no query called '{}'", text),
                   hint.empty() ? fmt::format("ask a new one, such as 'marginals({})'",
                                              program.model().find(text) ? text : "x")
                                : hint);
}

CausalMarks marks_to_show(const Program& program, const Drawing& drawing) {
  CausalMarks marks = program.model().marks;
  const auto replace = [&](std::vector<VarId>& marked, const std::vector<std::string>& lists) {
    if (lists.empty()) return;
    if (drawing.view == View::junction_tree) {
      throw InputError("the junction tree has no node for a variable, so it cannot show marks");
    }
    marked.clear();
    for (const Target& target : program.parse_targets(lists)) {
      const VarRange range = program.model().range_of(target);
      for_each_variable({range}, [&](VarId v) { marked.push_back(v); });
    }
    std::ranges::sort(marked);
  };
  replace(marks.exposures, drawing.exposures);
  replace(marks.outcomes, drawing.outcomes);
  replace(marks.adjusted, drawing.adjusted);
  replace(marks.latent, drawing.latent);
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

std::vector<Query> select_queries(const Program& program, const std::vector<std::string>& texts,
                                  const std::string& engine, std::span<const VarId> columns) {
  std::vector<Query> queries;
  if (texts.empty()) queries = program.queries(columns);
  for (const std::string& text : texts) {
    Query query = find_or_parse(program, text);
    if (std::ranges::count(queries, query.name, &Query::name) > 0) {
      throw InputError(error_at(query.span, fmt::format("two queries are called '{}'", query.name),
                                fmt::format("name each one: {} 'NAME = ...'", vocabulary().query)));
    }
    queries.push_back(std::move(query));
  }
  if (engine.empty()) return queries;
  const Engine chosen = program.parse_engine(engine);
  for (Query& query : queries) query.engine = chosen;
  return queries;
}

Program load_for_fit(const std::filesystem::path& path, const LoadOptions& load,
                     FitOptions& options, const Context& context, Warnings& warnings) {
  try {
    return Program::load(path, load, context);
  } catch (const InputError&) {
    if (is_foreign_model(path) || !is_regular_file(path)) throw;
    const std::optional<std::string> text =
        declare_domains({path.string(), read_text(path)}, load, options, context, warnings);
    if (!text) throw;
    return Program::compile(*text, path, load, context);
  }
}

std::vector<Comparison> compare_named(const Program& program, std::span<const Query> queries,
                                      const std::vector<std::string>& engines) {
  if (engines.empty()) throw InputError("there is no engine to compare");
  std::vector<Engine> parsed;
  parsed.reserve(engines.size());
  for (const std::string& text : engines) parsed.push_back(program.parse_engine(text));
  std::vector<Comparison> comparisons = compare_engines(program, queries, parsed);
  if (comparisons.empty()) {
    throw InputError("there is no query whose answers can be compared",
                     fmt::format("add {} 'marginals()'", vocabulary().query));
  }
  const auto has_answer = [](const Comparison& comparison) {
    return std::ranges::any_of(comparison.trials,
                               [](const Trial& trial) { return trial.failure.empty(); });
  };
  if (std::ranges::none_of(comparisons, has_answer))
    throw NoAnswer(NoAnswer::Reason::unsupported, comparisons[0].trials[0].failure);
  return comparisons;
}

Diagnostic doubt_about(const Model& model, const Answer& answer) {
  Diagnostic warning =
      warning_at(Span{}, fmt::format("query '{}' by {}: {}", answer.name, answer.summary.engine,
                                     summary_text(answer.summary)));
  warning.notes = convergence_advice(model, answer);
  return warning;
}

std::string draw_as(const std::string& format, const Program& program, const Drawing& drawing) {
  if (drawing.view == View::junction_tree && (drawing.posteriors || !drawing.path.empty())) {
    throw InputError(
        "the junction tree has no node for a variable, so it cannot show posteriors or a path");
  }
  const Model& model = program.model();
  const Context& context = program.context();
  const bool rendered = format != "dot" && format != "json";
  Picture picture = draw(model, drawing.view, program.evidence(), context);
  show_marks(picture, marks_to_show(program, drawing));
  if (rendered) require_renderable(picture);
  if (drawing.posteriors) {
    show_posteriors(picture, program,
                    drawing.engine.empty() ? Engine() : program.parse_engine(drawing.engine));
  }
  if (!drawing.path.empty()) {
    const auto question =
        program.parse_question(drawing.path.at(0), drawing.path.at(1), drawing.given);
    show_separation(picture, model, question, program.evidence(), context);
  }
  if (format == "json") return to_json(picture);
  return rendered ? run_graphviz(to_dot(picture), format, context) : to_dot(picture);
}

}  // namespace sepset

#include "compiler/grounding/compile.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "compiler/checking/declarations.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/names.hpp"
#include "compiler/grounding/dependencies.hpp"
#include "compiler/grounding/evidence_builder.hpp"
#include "compiler/grounding/givens.hpp"
#include "compiler/grounding/imports.hpp"
#include "compiler/grounding/plates.hpp"
#include "compiler/grounding/potentials.hpp"
#include "compiler/grounding/priors.hpp"
#include "compiler/grounding/queries.hpp"
#include "compiler/grounding/start.hpp"
#include "compiler/grounding/terms.hpp"

namespace sepset {
namespace {

using namespace semantics;

// Grounds the statements that are not declarations. An error costs only its own statement.
class Grounder {
 public:
  Grounder(Session& session, Model& model)
      : session_(session), model_(model), evidence_(model), priors_(model) {}

  void run(const std::vector<ast::Statement>& statements) {
    ground_all(statements, {std::make_shared<const Frame>()}, false);
    model_.evidence = evidence_.finish();
    session_.attempt([&] { ask_for_defined_sums(session_, model_.queries); });
    for (std::size_t k = 0; k < queries_.size(); ++k)
      session_.attempt([&] { ground_start(session_, *queries_[k], model_.queries[k]); });
  }

 private:
  using Frames = std::vector<FramePtr>;

  struct Place {
    const Frames& frames;
    bool in_plate;
    Span span;
  };

  void ground_all(const std::vector<ast::Statement>& statements, const Frames& frames,
                  bool in_plate) {
    for (const ast::Statement& statement : statements) {
      const Place place{frames, in_plate, statement.span};
      session_.attempt(
          [&] { std::visit([&](const auto& node) { add(node, place); }, statement.node); });
    }
  }

  void for_each_part(const Place& place, FunctionRef<void(Specializer&)> action) {
    for (const FramePtr& frame : place.frames) specialize(session_, frame, action);
  }

  void add(const ast::Conditional& statement, const Place& place) {
    for_each_part(place, [&](Specializer& s) {
      if (!priors_.add(s, statement, place.span))
        model_.terms.push_back(ground(s, statement, place.span));
    });
  }

  void add(const ast::Definition& statement, const Place& place) {
    for_each_part(place, [&](Specializer& s) {
      for (Term& term : ground(s, statement, place.span)) model_.terms.push_back(std::move(term));
    });
  }

  void add(const ast::Potential& statement, const Place& place) {
    for (const FramePtr& frame : place.frames) {
      for (Term& term : ground_potential(session_, frame, statement, place.span))
        model_.terms.push_back(std::move(term));
    }
  }

  void add(const ast::Edges& edges, const Place& place) {
    for (std::size_t k = 0; k < edges.kinds.size(); ++k) {
      for_each_part(place, [&](Specializer& s) { model_.terms.push_back(ground(s, edges, k)); });
    }
  }

  void add(const ast::Observe& observe, const Place& place) {
    for_each_part(place, [&](Specializer& s) {
      evidence_.observe(s, observe.subject, observe.value, false);
    });
  }

  void add(const ast::Plate& plate, const Place& place) {
    Frames inner;
    for (const FramePtr& frame : place.frames) {
      for (FramePtr& part : enter_plate(session_, frame, plate.clauses, plate.head))
        inner.push_back(std::move(part));
    }
    ground_all(plate.body, inner, true);
  }

  void add(const ast::Query& query, const Place& place) {
    if (place.in_plate)
      fail(place.span, "a query cannot stand in a plate", "its target may be an array");
    const auto [first, fresh] = query_names_.try_emplace(query.name.text, query.name.span);
    if (!fresh) {
      fail(query.name.span, fmt::format("there is already a query '{}', on line {}",
                                        query.name.text, locate(first->second).line));
    }
    model_.queries.push_back(ground_query(session_, query));
    queries_.push_back(&query);
  }

  void add(const ast::Assert& assertion, const Place& place) {
    if (place.in_plate) fail(place.span, "an assertion cannot stand in a plate");
    model_.assertions.push_back(ground_assertion(session_, assertion, place.span));
  }

  void add(const ast::Import& import, const Place& place) {
    if (place.in_plate) fail(place.span, "an import cannot stand in a plate");
    if (!import.source) return;
    model_.sources.push_back(import.source);
    model_.data_files.push_back(import.source->name);
  }

  template <class Declaration>
  void add(const Declaration& /*resolved*/, const Place& /*place*/) {}

  Session& session_;
  Model& model_;
  EvidenceBuilder evidence_;
  PriorBuilder priors_;
  std::unordered_map<std::string_view, Span> query_names_;
  std::vector<const ast::Query*> queries_;  // as Model::queries
};

}  // namespace

Model compile_model(ast::File file, const CompileOptions& options, const Context& context,
                    Warnings& warnings) {
  Model model{.name = file.source->name, .sources = {file.source}};
  std::error_code gone;
  const auto environment = std::make_shared<Environment>(
      Environment{std::move(file), std::filesystem::current_path(gone)});
  if (options.environment != nullptr) *options.environment = environment;
  expand_imports(environment->file, options.directory, context, options.unsaved);
  Session session(model, environment.get(), context);
  const auto partial = [&] { return options.quick != nullptr && options.quick->partial; };
  session.run([&] {
    collect_declarations(session, *environment);
    const LooseNames loose = check_names(session, *environment);
    if (options.quick != nullptr) {
      constexpr std::size_t kStepsPerByte = 4;
      std::size_t bytes = 0;
      for (const ast::Statement& one : environment->file.statements)
        bytes += one.span.text().size();
      session.drop_long_statements(QuickCheck::kMostSteps + kStepsPerByte * bytes,
                                   options.quick->partial);
    }
    resolve_declarations(session, *environment, options, model);
    Grounder(session, model).run(environment->file.statements);
    check_loose_names(session, *environment, loose, partial());
    if (!partial()) check_dependencies(session);
    warn_of_unread_data(*environment, loose, warnings);
  });
  if (!partial()) warn_of_forgotten_priors(model, warnings);
  return model;
}

Query compile_query(const Model& model, const Environment* environment, const ast::Query& query,
                    const Context& context) {
  Session session(model, environment, context);
  Query result;
  session.run([&] {
    result = ground_query(session, query);
    ask_for_defined_sums(session, {&result, 1});
    ground_start(session, query, result);
  });
  return result;
}

Engine compile_engine(const Model& model, const Environment* environment,
                      const ast::EngineCall& call, const Context& context) {
  Session session(model, environment, context);
  Engine result;
  session.run([&] { result = ground_engine(session, call); });
  return result;
}

Evidence compile_evidence(const Model& model, const Environment* environment,
                          std::span<const Finding> findings, const Evidence& layer,
                          const Context& context) {
  Session session(model, environment, context);
  Evidence result;
  session.run([&] {
    Specializer s(session, std::make_shared<const Frame>());
    result = ground_evidence(s, findings, layer);
  });
  return result;
}

std::vector<Target> compile_targets(const Model& model, const Environment* environment,
                                    const ast::Expr& variables, const Context& context) {
  Session session(model, environment, context);
  std::vector<Target> result;
  session.run([&] { result = ground_targets(session, variables); });
  return result;
}

std::string compile_path(const Model& model, const Environment& environment, const ast::Expr& path,
                         const Context& context) {
  Session session(model, &environment, context);
  std::string result;
  session.run([&] {
    Specializer s(session, std::make_shared<const Frame>());
    result = evaluate(s, path, nullptr).as<Text>()->text;
  });
  return result;
}

}  // namespace sepset

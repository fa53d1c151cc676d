#include "compiler/api/cases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <mutex>

#include "compiler/api/answering.hpp"
#include "compiler/api/composite.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/lowering/filtering.hpp"
#include "compiler/model/quantity.hpp"
#include "runtime/dispatch/plan.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/parallel.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {

namespace {

// Whether the columns are the children of a plate over shared parents. With a row's evidence that
// is a few small tables, and without it a large one for each column.
bool needs_own_tables(const Model& model, std::span<const VarId> columns) {
  return std::ranges::any_of(model.terms, [&](const Term& term) {
    constexpr double kManyStates = 1U << 12;
    constexpr double kManyNumbers = 1U << 24;
    if (!term.expression || !term.has_child() || term.count == 1) return false;
    double shared = 1;
    for (const IndexColumn& column : term.scope)
      shared *= is_single(column) ? std::max(model.variable_of(column[0]).domain.size(), 1) : 1;
    const Variable& child = model.variable_of(term.scope.back()[0]);
    return shared > kManyStates &&
           shared * child.domain.size() * static_cast<double>(term.count) > kManyNumbers &&
           std::ranges::any_of(columns, [&](VarId v) { return &model.variable_of(v) == &child; });
  });
}

// Whether the columns are the findings of a wide plate of NoisyOr. One that is off ties no causes
// together, but only if it is lowered with its evidence.
bool has_noisy_findings(const Model& model, std::span<const VarId> columns) {
  return std::ranges::any_of(model.terms, [&](const Term& term) {
    constexpr std::size_t kMany = 16;
    if (!term.expression || !term.expression->off ||
        std::min(term.count, term.scope.size()) < kMany)
      return false;
    const VarRange findings = model.variable_of(term.scope.back()[0]).range;
    return std::ranges::any_of(columns, [&](VarId v) { return findings.contains(v); });
  });
}

}  // namespace

struct CaseSolver::Plan {
  Evidence evidence;  // with the columns unobserved
  Lowered lowered;
  std::optional<QueryTask> asked;
  std::optional<BatchSolver> solver;
  std::optional<RowPlan> composite;  // in place of the solver
  double bytes = 0;
  mutable std::mutex wide_row;  // such rows take turns, so that each finds the same memory
  std::vector<std::size_t> used_columns;  // those that the query's own evidence leaves alone
  // Default targets drop out when a row observes all that is left of them.
  std::vector<std::size_t> target_of_column;  // per used column
  std::vector<std::size_t> unobserved;        // per target; empty if the targets are explicit

  [[nodiscard]] Answer solve(std::span<const double> row, std::size_t number) const {
    std::vector<State> states(used_columns.size(), kFree);
    std::vector<std::size_t> left = unobserved;
    std::vector<bool> skipped(left.size());
    for (std::size_t i = 0; i < states.size(); ++i) {
      if (std::isnan(row[used_columns[i]])) continue;
      states[i] = static_cast<State>(row[used_columns[i]]);
      const std::size_t target = target_of_column[i];
      if (target < left.size()) skipped[target] = --left[target] == 0;
    }
    if (composite) return composite->solve(states, skipped);
    return asked->answer(std::move(solver->solve(states, number).front()), skipped);
  }
};

bool is_withheld(const Model& model, const Query& query, VarId v) {
  if (!about(query.kind).task) return false;
  if (query.event) return query.event->scope.size() == 1 && query.event->scope[0][0] == v;
  const auto is_target = [&](const Target& target) {
    const Variable& variable = model.variables[target.variable];
    return target.element ? target.element == v
                          : variable.axes.empty() && variable.range.first == v;
  };
  const auto is_renamed = [&](const std::shared_ptr<const Quantity>& quantity) {
    return quantity->axes.empty() && quantity->span.text() == model.name_of(v);
  };
  return std::ranges::any_of(query.targets, is_target) ||
         std::ranges::any_of(query.about, is_target) ||
         std::ranges::any_of(query.quantities, is_renamed);
}

CaseSolver::CaseSolver(const Program& program, std::span<const Query> queries,
                       std::vector<VarId> columns)
    : program_(&program), queries_(queries), columns_(std::move(columns)), shown_(queries.size()) {
  const Context& context = program.context();
  for (const VarId v : columns_) {
    if (!program.evidence().is_intervened(v)) continue;
    throw InputError(
        fmt::format("'{}' is intervened on, but the cases observe it", program.model().name_of(v)),
        fmt::format("keep its column out of the evidence by {}", vocabulary().echo));
  }
  for (std::size_t q = 0; q < queries.size(); ++q) {
    for (std::size_t c = 0; c < columns_.size(); ++c) {
      if (!is_withheld(program.model(), queries[q], columns_[c])) shown_[q].push_back(c);
    }
    const std::shared_ptr<const Plan>& made = plans_.emplace_back(plan(q));
    concurrent_ =
        concurrent_ && made && made->bytes * thread_count(context) <= memory_left(context);
  }
}

std::optional<double> CaseSolver::planned_bytes() const {
  double bytes = 0;
  for (const std::shared_ptr<const Plan>& made : plans_) {
    if (!made) return std::nullopt;
    bytes = std::max(bytes, made->bytes);
  }
  return bytes;
}

Evidence CaseSolver::evidence_of(std::size_t q, std::span<const double> row) const {
  Evidence layer;
  for (const std::size_t c : shown_[q]) {
    const Variable& variable = program_->model().variable_of(columns_[c]);
    const bool fresh = std::isnan(row[c]) ? layer.withdraw(variable, columns_[c])
                                          : layer.observe(variable, columns_[c], row[c]);
    if (!fresh) throw std::invalid_argument("two columns name one variable");
  }
  Evidence evidence = program_->evidence();
  // Blank cells withdraw no condition.
  for (const Condition& condition : evidence.conditions()) layer.require(condition);
  evidence.overlay(layer);
  return evidence;
}

std::shared_ptr<const CaseSolver::Plan> CaseSolver::plan(std::size_t q) const {
  const Query& query = queries_[q];
  const Model& model = program_->model();
  const Context& context = program_->context();
  const auto discrete = [&](std::size_t c) {
    return model.variable_of(columns_[c]).domain.finite();
  };
  const bool axes_vary =
      about(query.kind).form == QueryKind::Form::joint_table && query.targets.empty();
  if (!about(query.kind).task || !may_share_tree(query.engine) || axes_vary || !query.on.empty() ||
      !std::ranges::all_of(shown_[q], discrete)) {
    return nullptr;
  }

  if (has_noisy_findings(model, columns_)) return nullptr;

  auto made = std::make_shared<Plan>();
  const std::vector<double> blank(columns_.size(), Evidence::kUnobserved);
  made->evidence = evidence_for(evidence_of(q, blank), query);
  if (involves_numbers(model, made->evidence, query) || needs_own_tables(model, columns_))
    return nullptr;
  try {
    made->lowered = lower_query(model, made->evidence, query, context);
    const Question question{model, made->evidence, query, context};
    if (query.quantities.empty()) made->asked.emplace(question, made->lowered);
    const std::span<const Target> targets =
        made->asked ? made->asked->targets() : std::span<const Target>();

    std::vector<VarId> observable;
    for (const std::size_t c : shown_[q]) {
      const VarId v = columns_[c];
      if (query.evidence.mentions(model.variable_of(v), v)) continue;
      const std::size_t declaration = model.declaration_of(v);
      observable.push_back(*made->lowered.first[declaration] + v -
                           model.variables[declaration].range.first);
      made->used_columns.push_back(c);
      const auto target = std::ranges::find(targets, Target{declaration});
      made->target_of_column.push_back(static_cast<std::size_t>(target - targets.begin()));
    }
    for (std::size_t t = 0; t < targets.size() && query.targets.empty(); ++t) {
      const Variable& variable = model.variables[targets[t].variable];
      const std::span<const double> values = made->evidence.values(variable);
      const auto observed = std::ranges::count_if(values, [](double x) { return !std::isnan(x); });
      made->unobserved.push_back(variable.range.count - static_cast<std::size_t>(observed));
    }
    if (is_composite(query)) {
      made->composite = plan_composite(question, made->lowered, observable);
      if (!made->composite) return nullptr;
      made->bytes = made->composite->bytes;
      return made;
    }
    const Task& task = made->asked->task();
    const std::optional<ExactCost> cost = price_shared_tree(made->lowered.graph, task, context);
    if (!cost) return nullptr;
    made->bytes = cost->bytes;
    made->solver.emplace(made->lowered.graph, observable, std::span(&task, 1), context);
  } catch (const NoAnswer& error) {
    // What is too large with every column unobserved may be small under a row's evidence,
    // and what is impossible fails in each row, beside the other queries' answers.
    if (error.reason() == NoAnswer::Reason::stopped) throw;
    return nullptr;
  } catch (const InputError&) {
    // Likewise a wrong number may belong to a state that only some rows leave open.
    return nullptr;
  }
  return made;
}

Answer CaseSolver::answer(std::size_t q, std::span<const double> row, std::size_t number) const {
  const Query& query = queries_[q];
  const Context& context = program_->context();
  std::unique_lock<std::mutex> turn;
  try {
    if (plans_[q]) return plans_[q]->solve(row, number);
  } catch (const NoAnswer& error) {
    if (error.reason() == NoAnswer::Reason::impossible) {
      throw explain_impossible(program_->model(), evidence_for(evidence_of(q, row), query),
                               context);
    }
    // A row's evidence may tie together what the plan has pruned.
    if (error.reason() != NoAnswer::Reason::too_large) throw;
    turn = std::unique_lock(plans_[q]->wide_row);
  }
  // A row that has to be approximated gets a small share of a single run's work.
  constexpr double kEffortOfRow = 1.0 / 32;
  Query asked = query;
  auto* const automatic = std::get_if<AutoOptions>(&asked.engine);
  if (automatic != nullptr && about(query.kind).task != Task::Kind::map)
    automatic->effort *= kEffortOfRow;
  Stats unused;
  return answer_query(
      program_->model(), evidence_of(q, row), asked,
      about(query.kind).task == Task::Kind::sample ? context.keyed(number) : context, unused);
}

std::vector<Answer> CaseSolver::solve(std::span<const double> row, std::size_t number) const {
  std::vector<Answer> answers;
  answers.reserve(queries_.size());
  std::vector<std::string> causes;
  for (std::size_t q = 0; q < queries_.size(); ++q) {
    try {
      answers.push_back(answer(q, row, number));
    } catch (const NoAnswer& error) {
      causes.emplace_back(error.what());
      if (std::ranges::count(causes, causes[0]) == std::ssize(queries_)) throw;
      answers.push_back(failed_answer(queries_[q], error));
    }
  }
  return answers;
}

}  // namespace sepset

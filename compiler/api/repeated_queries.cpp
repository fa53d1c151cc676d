#include "compiler/api/repeated_queries.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/api/cases.hpp"
#include "compiler/api/column_values.hpp"
#include "compiler/api/requests.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

constexpr std::size_t kFewVariables = 500;
constexpr double kFewEntries = 1 << 16;  // of all terms
// Past this, a tree that is pruned for its evidence is the quicker, planning and all.
constexpr double kTreeBytesPerVariable = 2000;
constexpr std::size_t kPlansKept = 256;

bool is_small_tree(const CaseSolver& solver, const Model& model) {
  return solver.planned_bytes().value_or(kInfinity) <=
         kTreeBytesPerVariable * static_cast<double>(model.variable_count() + 32);
}

}  // namespace

struct RepeatedQueries::Plan {
  std::vector<Query> queries;
  std::vector<VarId> columns;  // ascending
  std::optional<CaseSolver> solver;
};

bool RepeatedQueries::is_small() {
  std::call_once(measured_, [&] {
    const Model& model = program_->model();
    const auto is_finite = [](const Variable& variable) { return variable.domain.finite(); };
    if (model.variable_count() > kFewVariables ||
        !std::ranges::all_of(model.variables, is_finite) || model.count_entries() > kFewEntries ||
        (!model.parameters.empty() && model.fitted.empty()))
      return;
    for (VarId v = 0; v < model.variable_count(); ++v) {
      if (!program_->evidence().mentions(model.variable_of(v), v)) open_.push_back(v);
    }
    const Query everything;
    small_ = is_small_tree(CaseSolver(*program_, {&everything, 1}, open_), model);
  });
  return small_;
}

std::shared_ptr<const RepeatedQueries::Plan> RepeatedQueries::plan(const std::string& text) const {
  const Model& model = program_->model();
  auto made = std::make_shared<Plan>();
  made->queries = select_queries(*program_, {text});
  const Query& query = made->queries[0];
  // The others draw by row, have warnings to give, or are several passes.
  constexpr std::array kKinds{Query::Kind::marginals, Query::Kind::joint,  Query::Kind::probability,
                              Query::Kind::log_z,     Query::Kind::map,    Query::Kind::mpm,
                              Query::Kind::mean,      Query::Kind::summary};
  if (std::ranges::count(kKinds, query.kind) == 0 || !query.quantities.empty() || query.count > 1 ||
      query.evidence != Evidence() || !std::holds_alternative<AutoOptions>(query.engine))
    return nullptr;
  std::ranges::copy_if(open_, std::back_inserter(made->columns),
                       [&](VarId v) { return !is_withheld(model, query, v); });
  return is_small_tree(made->solver.emplace(*program_, made->queries, made->columns), model)
             ? made
             : nullptr;
}

std::optional<Answer> RepeatedQueries::ask(const std::string& query, const Layer& layer) {
  if (!layer.has_only_observed() || query.ends_with(".query") || !is_small()) return std::nullopt;
  std::unique_lock lock(guard_);
  auto known = plans_.find(query);
  if (known == plans_.end()) {
    if (plans_.size() == kPlansKept) plans_.clear();
    known = plans_.emplace(query, plan(query)).first;
  }
  const std::shared_ptr<const Plan> planned = known->second;
  lock.unlock();
  if (!planned) return std::nullopt;

  const Model& model = program_->model();
  std::vector<double> row(planned->columns.size(), Evidence::kUnobserved);
  for (const Observation& given : layer.observed) {
    const std::optional<Target> target = find_target(model, given.values.name);
    if (!target || !given.shape.empty() || !given.weights.empty() || given.values.size() != 1)
      return std::nullopt;
    const Variable& variable = model.variables[target->variable];
    const VarId v = model.range_of(*target).first;
    const auto column = std::ranges::lower_bound(planned->columns, v);
    if (column == planned->columns.end() || *column != v ||
        !(target->element || variable.axes.empty()))
      return std::nullopt;
    const ColumnValues values(variable, given.values, vocabulary().observe);
    double& value = row[column - planned->columns.begin()];
    if (!std::isnan(value) || values.withdraws(0)) return std::nullopt;
    value = values.at(0);
  }
  return std::move(planned->solver->solve(row, 0).front());
}

}  // namespace sepset

#include "compiler/api/bulk_answers.hpp"

#include <cmath>
#include <numeric>
#include <unordered_set>

#include "compiler/api/composite.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/api/routing.hpp"
#include "compiler/evaluation/term_values.hpp"
#include "compiler/model/quantity.hpp"
#include "runtime/dispatch/huge_terms.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

constexpr std::size_t kMostInJoint = 8;   // variables that a query asks about, and that it observes
constexpr double kLargestJoint = 1024;    // entries
constexpr double kEntriesPerPlace = 500;  // that cost what it takes to lower and plan one factor

// From the numbers of its quantities, or the mean of its event.
Answer answer_with(const Query& query, const Summary& summary, Buffer<double> numbers) {
  Answer answer{
      .name = query.name, .kind = query.kind, .summary = summary, .quantities = query.quantities};
  if (query.event) {
    answer.value = std::min(numbers[0], 1.0);
  } else {
    answer.numbers = std::move(numbers);
  }
  return answer;
}

// The one formula that the query asks for the mean of, if that is all.
const Term* sole_formula(const Query& query) {
  if (query.event) return query.event.get();
  if (query.kind != Query::Kind::mean || query.quantities.size() != 1) return nullptr;
  const Quantity& quantity = *query.quantities[0];
  return quantity.size() == 1 && quantity.sums.empty() ? &quantity.elements[0].term : nullptr;
}

// Whether its answer follows from the joint of a few variables and those that it observes.
bool suits_joints(const Model& model, const Evidence& base, const Query& query) {
  const Evidence& own = query.evidence;
  const std::optional<Task::Kind> task = about(query.kind).task;
  const bool plain = !query.targets.empty() && !is_composite(query) && query.on.empty() &&
                     (task == Task::Kind::marginals || task == Task::Kind::joint);
  if ((!plain && sole_formula(query) == nullptr) || own.has_interventions() ||
      !own.conditions().empty() || !own.likelihoods().empty() ||
      (query.engine != Engine(AutoOptions{}) && query.engine != Engine(JtOptions{}))) {
    return false;
  }
  const VarRanges given = own.mentioned();
  bool fresh = !given.empty() && count_variables(given) <= kMostInJoint;
  for_each_variable(fresh ? given : VarRanges(), [&](VarId v) {
    const Variable& variable = model.variable_of(v);
    fresh = fresh && variable.domain.finite() && !base.mentions(variable, v) &&
            !std::isnan(own.value(variable, v));
  });
  return fresh;
}

// The tasks of one query. The variables that it observes are the first axes of each.
struct Conditioning {
  const Query* query;
  std::size_t first_task = 0;
  std::size_t tasks = 0;
  std::size_t row = 0;   // the observed joint state
  std::size_t rows = 1;  // of all that there are
};

class JointConditioner {
 public:
  JointConditioner(const Model& model, const Evidence& base, const Context& context)
      : model_(model), base_(base), context_(context), lowered_(lower(model, base, {}, context)) {}

  void add(const Query& query) {
    Conditioning made{&query, tasks_.size()};
    VarRanges given;
    for_each_variable(query.evidence.observed(), [&](VarId v) {
      const Variable& variable = model_.variable_of(v);
      given.push_back({*place_of(v), 1});
      made.rows *= variable.domain.size();
      made.row = made.row * variable.domain.size() +
                 static_cast<std::size_t>(query.evidence.value(variable, v));
    });
    std::vector<Task> own;
    for (const VarRanges& asked : scopes_of(query)) {
      Task& task = own.emplace_back(Task{.kind = Task::Kind::joint, .targets = given});
      task.targets.insert(task.targets.end(), asked.begin(), asked.end());
      if (!is_small(task.targets)) return;
    }
    if (own.empty()) return;
    made.tasks = own.size();
    std::ranges::move(own, std::back_inserter(tasks_));
    members_.push_back(made);
  }

  std::optional<ExactCost> answer(KeepAnswer keep) const {
    if (members_.size() < kManyQueries || has_huge_terms(lowered_.graph)) return std::nullopt;
    // A query's own evidence may make the model far easier.
    const double alone = kEntriesPerPlace * static_cast<double>(lowered_.graph.factor_count());
    if (estimate_exact(lowered_.graph, std::span(tasks_).last(1), context_).entries > alone)
      return std::nullopt;
    const Elimination planned(lowered_.graph, tasks_, context_);
    const ExactCost& cost = planned.cost();
    if (!cost.fits || cost.entries > alone * static_cast<double>(members_.size()))
      return std::nullopt;
    const std::vector<Solution> joints = planned.solve(context_);
    for (const Conditioning& member : members_) {
      std::optional<Solution> solution = condition(member, joints);
      if (!solution) continue;
      if (std::optional<Answer> found = finish(*member.query, std::move(*solution)))
        keep(member.query, std::move(*found));
    }
    return cost;
  }

 private:
  [[nodiscard]] std::optional<VarId> place_of(VarId v) const {
    const std::size_t d = model_.declaration_of(v);
    if (!lowered_.first[d]) return std::nullopt;
    return *lowered_.first[d] + v - model_.variables[d].range.first;
  }

  [[nodiscard]] QueryTask task_of(const Query& query) const {
    return {{model_, base_, query, context_}, lowered_};
  }

  // In the graph. None if the query does not suit.
  [[nodiscard]] std::vector<VarRanges> scopes_of(const Query& query) const {
    if (const Term* const formula = sole_formula(query)) {
      VarRanges scope;
      for (const IndexColumn& column : formula->scope) {
        const std::optional<VarId> place = place_of(column[0]);
        if (!place) return {};
        scope.push_back({*place, 1});
      }
      return {scope};
    }
    std::size_t count = 0;
    for (const Target& target : query.targets) count += model_.range_of(target).count;
    if (count > kMostInJoint) return {};
    const Task task = task_of(query).task();
    if (task.kind == Task::Kind::joint) return {task.targets};
    std::vector<VarRanges> scopes;
    for_each_variable(task.targets, [&](VarId v) { scopes.push_back({{v, 1}}); });
    return scopes;
  }

  [[nodiscard]] bool is_small(const VarRanges& scope) const {
    std::unordered_set<VarId> seen;
    double entries = 1;
    for_each_variable(scope, [&](VarId v) {
      entries *= seen.insert(v).second ? lowered_.graph.block_of(v).cardinality : kInfinity;
    });
    return entries <= kLargestJoint;
  }

  // Nothing where a small probability may have been lost in the joint.
  static std::optional<Solution> condition(const Conditioning& member,
                                           std::span<const Solution> joints) {
    constexpr double kCommon = 1e-6;
    constexpr double kSmallest = 1e-290;
    Solution result{joints[member.first_task].summary};
    for (const Solution& joint : joints.subspan(member.first_task, member.tasks)) {
      const std::size_t size = joint.probabilities.size() / member.rows;
      const auto row = std::span(joint.probabilities).subspan(member.row * size, size);
      const double total = std::accumulate(row.begin(), row.end(), 0.0);
      if (total < kCommon && std::ranges::min(row) < kSmallest) return std::nullopt;
      for (const double p : row) result.probabilities.push_back(p / total);
    }
    return result;
  }

  [[nodiscard]] std::optional<Answer> finish(const Query& query, Solution solution) const {
    const Term* const formula = sole_formula(query);
    if (formula == nullptr) return task_of(query).answer(std::move(solution));
    const Buffer<double> values = values_by_state(model_, *formula, context_);
    double mean = 0;
    double size = 0;
    for (std::size_t k = 0; k < values.size(); ++k) {
      mean += solution.probabilities[k] * values[k];
      size += solution.probabilities[k] * std::abs(values[k]);
    }
    constexpr double kCancelled = 1e-12;
    if (!std::isfinite(size) || std::abs(mean) < kCancelled * size) return std::nullopt;
    return answer_with(query, solution.summary, Buffer<double>(1, mean));
  }

  const Model& model_;
  const Evidence& base_;
  const Context& context_;
  Lowered lowered_;
  std::vector<Task> tasks_;
  std::vector<Conditioning> members_;
};

// The answer to one of the merged queries, from the estimates of its own quantities.
std::optional<Answer> gather_exact(const Query& query,
                                   std::span<const std::optional<Estimates>> own) {
  Buffer<double> numbers;
  for (const std::optional<Estimates>& found : own) {
    if (!found) return std::nullopt;
    numbers.insert(numbers.end(), found->numbers.begin(), found->numbers.end());
  }
  return answer_with(query, own.front()->summary, std::move(numbers));
}

}  // namespace

bool asks_for_quantities(const Query& query) {
  return (query.event || !query.quantities.empty()) && query.kind != Query::Kind::covariance &&
         query.engine == Engine(AutoOptions{});
}

Query merge_quantities(const QueryGroup& queries, Query::Kind kind) {
  Query all{.kind = kind, .evidence = queries.front()->evidence};
  for (const Query* query : queries) {
    const auto own = query->event ? as_mean_of_event(*query).quantities : query->quantities;
    all.quantities.insert(all.quantities.end(), own.begin(), own.end());
  }
  return all;
}

void answer_as_quantities(const Model& model, const Evidence& evidence, QueryGroup& queries,
                          std::size_t fewest, const Context& context, KeepAnswer keep) {
  std::unordered_set<const Query*> answered;
  for (const Query::Kind kind : {Query::Kind::mean, Query::Kind::summary}) {
    QueryGroup members;
    std::ranges::copy_if(queries, std::back_inserter(members), [&](const Query* query) {
      return asks_for_quantities(*query) &&
             (query->event ? Query::Kind::mean : query->kind) == kind;
    });
    if (members.size() < fewest) continue;
    try {
      const Query all = merge_quantities(members, kind);
      const std::vector<std::optional<Estimates>> found = within_limit(context, [&] {
        return exact_estimates({model, evidence, all, context},
                               lower(model, evidence, {}, context));
      });
      std::span<const std::optional<Estimates>> rest = found;
      for (const Query* query : members) {
        const std::size_t count = std::max<std::size_t>(query->quantities.size(), 1);
        if (std::optional<Answer> answer = gather_exact(*query, rest.first(count))) {
          keep(query, std::move(*answer));
          answered.insert(query);
        }
        rest = rest.subspan(count);
      }
    } catch (const NoAnswer&) {  // each will say why when it is asked alone
      continue;
    }
  }
  std::erase_if(queries, [&](const Query* query) { return answered.contains(query); });
}

std::optional<ExactCost> answer_from_joints(const Model& model, const Evidence& base,
                                            std::vector<QueryGroup>& by_evidence,
                                            const Context& context, KeepAnswer keep) {
  if (by_evidence.size() < kManyQueries) return std::nullopt;
  const NumberTest numbers(model, base);
  QueryGroup members;
  for (const QueryGroup& group : by_evidence) {
    std::ranges::copy_if(group, std::back_inserter(members), [&](const Query* query) {
      return suits_joints(model, base, *query) && !numbers.involved_in(*query);
    });
  }
  if (members.size() < kManyQueries) return std::nullopt;
  std::unordered_set<const Query*> answered;
  std::optional<ExactCost> cost;
  try {
    cost = within_limit(context, [&] {
      JointConditioner conditioner(model, base, context);
      for (const Query* query : members) conditioner.add(*query);
      return conditioner.answer([&](const Query* query, Answer answer) {
        keep(query, std::move(answer));
        answered.insert(query);
      });
    });
  } catch (const NoAnswer&) {
    cost.reset();
  } catch (const InputError&) {  // their own evidence may rule the wrong number out
    cost.reset();
  }
  for (QueryGroup& group : by_evidence)
    std::erase_if(group, [&](const Query* query) { return answered.contains(query); });
  std::erase_if(by_evidence, [](const QueryGroup& group) { return group.empty(); });
  return cost;
}

}  // namespace sepset

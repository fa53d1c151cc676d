#include "compiler/api/query_task.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "compiler/api/default_targets.hpp"
#include "compiler/api/query_groups.hpp"
#include "compiler/limits.hpp"
#include "runtime/dispatch/engines.hpp"
#include "runtime/support/no_answer.hpp"
#include "runtime/support/random.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

std::vector<Target> resolve_targets(const Model& model, const Evidence& evidence,
                                    const Query& query) {
  const std::vector<Target> targets = targets_or_default(model, evidence, query);
  return about(query.kind).task == Task::Kind::joint ? single_variables(model, targets) : targets;
}

}  // namespace

std::vector<Target> single_variables(const Model& model, const std::vector<Target>& targets) {
  std::vector<Target> singles;
  std::set<VarId> seen;
  double rows = 1;
  for (const Target& target : targets) {
    for_each_variable({model.range_of(target)}, [&](VarId v) {
      if (!seen.insert(v).second) return;
      singles.push_back({target.variable, v});
      rows *= model.variables[target.variable].domain.size();
      if (rows <= limits::kTableEntries) return;
      throw NoAnswer(NoAnswer::Reason::too_large,
                     fmt::format("the joint table has more than {} rows; ask for fewer targets, "
                                 "or for marginals",
                                 format_count(limits::kTableEntries)));
    });
  }
  return singles;
}

std::uint64_t stream_of(const Query& query) {
  std::uint64_t stream = 0;
  for (const char c : query.name) stream = mix_bits(stream + static_cast<unsigned char>(c));
  return stream;
}

void require_ability(const Engine& engine, const FactorGraph& graph, const Task& task) {
  if (can_answer(engine, task.kind)) return;
  std::vector<std::string_view> names = query_kind_names(task.kind);
  const std::string_view filtered = about(Query::Kind::filtered).name;
  std::erase_if(names, [&](std::string_view name) {
    return (name == filtered) != (task.timeline != nullptr);
  });
  require_ability(engine, graph, task, one_of(names));
}

QueryTask::QueryTask(const Question& question, const Lowered& lowered)
    : question_(question),
      targets_(resolve_targets(question.model, question.evidence, question.query)),
      task_{.kind = about(question.query.kind).task.value()} {
  if (task_.kind == Task::Kind::sample) {
    task_.count = question.query.count;
    task_.stream = stream_of(question.query);
  }
  task_.timeline = lowered.timeline;
  place_targets(lowered);
  if (task_.kind == Task::Kind::map && question.query.count > 1) {
    // A count beyond the number of states costs nothing. It stays above 1, so that the task ranks.
    double states = 2;
    for (const Place& place : places_) states *= std::pow(place.states, place.count);
    task_.count = static_cast<std::size_t>(std::min<double>(question.query.count, states));
  }
  if (lowered.event) task_.targets = {{*lowered.event, 1}};

  double bytes = task_.kind == Task::Kind::joint ? sizeof(double) : 0;
  for (const Place& place : places_) {
    const auto count = static_cast<double>(place.count);
    if (task_.kind == Task::Kind::joint) {
      bytes *= place.states;
    } else if (task_.kind == Task::Kind::marginals) {
      bytes += count * place.states * sizeof(double);
    } else {
      bytes += count * static_cast<double>(task_.count) * sizeof(State);
    }
  }
  question.context.require_memory(bytes, "the answer");
}

// The task names each variable once, in the graph's order; a joint keeps the order of its axes.
void QueryTask::place_targets(const Lowered& lowered) {
  places_.resize(targets_.size());
  std::vector<std::pair<VarRange, std::size_t>> in_graph;
  in_graph.reserve(targets_.size());
  for (std::size_t t = 0; t < targets_.size(); ++t) {
    const Variable& variable = question_.model.variables[targets_[t].variable];
    const VarRange range = question_.model.range_of(targets_[t]);
    const VarId offset = range.first - variable.range.first;
    places_[t] = {.count = range.count, .states = variable.domain.size()};
    if (range.count == 0) continue;
    if (const std::optional<VarId> first = lowered.first[targets_[t].variable]) {
      in_graph.push_back({{*first + offset, range.count}, t});
    } else {
      places_[t].observed = question_.evidence.values(variable).subspan(offset, range.count);
    }
  }
  if (task_.kind != Task::Kind::joint) {
    std::ranges::sort(in_graph, [](const auto& a, const auto& b) {
      return std::pair(a.first.first, b.first.count) < std::pair(b.first.first, a.first.count);
    });
  }
  std::size_t variables = 0;
  std::size_t probabilities = 0;
  for (const auto& [range, t] : in_graph) {
    Place& place = places_[t];
    if (task_.targets.empty() || !task_.targets.back().contains(range.first)) {
      task_.targets.push_back(range);
      variables += range.count;
      probabilities += place.count * place.states;
    }
    const std::size_t from_end = task_.targets.back().end() - range.first;
    place.first_variable = variables - from_end;
    place.first_probability = probabilities - from_end * place.states;
  }
}

bool QueryTask::in_order(std::span<const Place> places) const {
  std::size_t next = 0;
  for (const Place& place : places) {
    if (!place.observed.empty() || place.first_variable != next) return false;
    next += place.count;
  }
  return next == count_variables(task_.targets);
}

Buffer<double> QueryTask::gather_marginals(Buffer<double> solved,
                                           std::span<const Place> places) const {
  if (in_order(places)) return solved;
  Buffer<double> result;
  for (const Place& place : places) {
    const std::size_t start = result.size();
    result.resize(start + place.count * place.states, 0.0);
    if (place.observed.empty()) {
      std::copy_n(solved.begin() + place.first_probability, result.size() - start,
                  result.begin() + start);
    }
    for (std::size_t i = 0; i < place.observed.size(); ++i) {
      result[start + i * place.states + static_cast<State>(place.observed[i])] = 1;
    }
  }
  return result;
}

std::vector<State> QueryTask::gather_states(std::vector<State> solved, std::size_t rows,
                                            std::span<const Place> places) const {
  if (in_order(places)) return solved;
  std::vector<State> result;
  const std::size_t width = count_variables(task_.targets);
  for (std::size_t row = 0; row < rows; ++row) {
    for (const Place& place : places) {
      for (const double state : place.observed) result.push_back(static_cast<State>(state));
      if (!place.observed.empty()) continue;
      const auto first = solved.begin() + row * width + place.first_variable;
      result.insert(result.end(), first, first + place.count);
    }
  }
  return result;
}

// The solved table is the slice of the whole one at the observed axes' states.
Buffer<double> QueryTask::gather_joint(const Buffer<double>& solved) const {
  std::size_t size = 1;
  for (const Place& place : places_) size *= place.states;
  Buffer<double> table(size, 0.0);
  for (std::size_t entry = 0; entry < solved.size(); ++entry) {
    std::size_t rest = entry;
    std::size_t stride = 1;
    std::size_t at = 0;
    for (std::size_t axis = places_.size(); axis-- > 0;) {
      const Place& place = places_[axis];
      const bool free = place.observed.empty();
      at += stride * (free ? rest % place.states : static_cast<std::size_t>(place.observed[0]));
      if (free) rest /= place.states;
      stride *= place.states;
    }
    table[at] = solved[entry];
  }
  return table;
}

Answer QueryTask::answer(Solution solution, const std::vector<bool>& skipped) const {
  Answer answer{
      .name = question_.query.name, .kind = question_.query.kind, .summary = solution.summary};
  std::vector<Place> places;
  places.reserve(places_.size());
  answer.targets.reserve(places_.size());
  for (std::size_t t = 0; t < targets_.size(); ++t) {
    if (!skipped.empty() && skipped[t]) continue;
    answer.targets.push_back(targets_[t]);
    places.push_back(places_[t]);
  }

  switch (task_.kind) {
    case Task::Kind::marginals:
      answer.numbers = gather_marginals(std::move(solution.probabilities), places);
      break;
    case Task::Kind::joint:
      answer.numbers = question_.query.event ? std::move(solution.probabilities)
                                             : gather_joint(solution.probabilities);
      break;
    case Task::Kind::log_z:
      answer.value = solution.log_z;
      answer.lower_bound = solution.lower_bound;
      answer.upper_bound = solution.upper_bound;
      break;
    case Task::Kind::map:
    case Task::Kind::sample:
      const std::size_t width = count_variables(task_.targets);
      answer.count = width == 0 ? task_.count : solution.states.size() / width;
      if (task_.ranks()) answer.count = solution.energies.size();
      answer.energies = std::move(solution.energies);
      answer.states = gather_states(std::move(solution.states), answer.count, places);
      answer.value = solution.energy;
      answer.lower_bound = solution.lower_bound;
      break;
  }
  about(answer.kind).finish(question_, answer);
  return answer;
}

std::vector<std::vector<std::size_t>> group_by_task(std::span<const QueryTask> asked) {
  std::vector<std::size_t> positions(asked.size());
  std::iota(positions.begin(), positions.end(), 0);
  const auto hash = [&](std::size_t i) {
    std::uint64_t own = asked[i].task().stream + asked[i].task().count;
    for (const VarRange range : asked[i].task().targets)
      own = mix_bits(mix_bits(own + range.first) + range.count);
    return own;
  };
  return group_alike(positions, hash, [&](std::size_t a, std::size_t b) {
    return asked[a].task() == asked[b].task();
  });
}

}  // namespace sepset

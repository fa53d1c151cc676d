#include "compiler/queries/kinds.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sepset {
namespace {

// Probabilities closer than this, in ratio, differ only by rounding.
constexpr double kTie = 1e-12;

void as_solved(const Question& /*question*/, Answer& /*answer*/) {}

// The table is over false and true.
void take_probability(const Question& /*question*/, Answer& answer) {
  answer.value = std::exchange(answer.numbers, {})[1];
}

// Replaces the marginals in `answer` by statistic(domain, marginal) of each variable, in `results`.
template <class Results, class Statistic>
void summarize(const Model& model, Answer& answer, Results& results, Statistic statistic) {
  const Buffer<double> marginals = std::exchange(answer.numbers, {});
  std::size_t total = 0;
  for (const Target& target : answer.targets) total += model.range_of(target).count;
  results.reserve(total);
  const double* p = marginals.data();
  for (const Target& target : answer.targets) {
    const Domain& domain = model.variables[target.variable].domain;
    for (VarId left = model.range_of(target).count; left > 0; --left, p += domain.size()) {
      results.push_back(statistic(domain, p));
    }
  }
}

void take_modes(const Question& question, Answer& answer) {
  summarize(question.model, answer, answer.states, [](const Domain& domain, const double* p) {
    State best = 0;
    for (State s = 1; s < domain.size(); ++s) best = p[s] > p[best] * (1 + kTie) ? s : best;
    return best;
  });
}

// Errors are in proportion to standard deviations, so a mean's follows from that of the most
// uncertain state. Where one state is certain, the error is that of a step to the farthest.
void take_means(const Question& question, Answer& answer) {
  std::optional<double>& error = answer.summary.standard_error;
  double scale = 0;
  summarize(question.model, answer, answer.numbers, [&](const Domain& domain, const double* p) {
    double mean = 0;
    for (State s = 0; s < domain.size(); ++s) mean += p[s] * domain.number(s);
    if (!error) return mean;
    double variance = 0;
    double of_state = 0;
    double farthest = 0;
    for (State s = 0; s < domain.size(); ++s) {
      variance += p[s] * std::pow(domain.number(s) - mean, 2);
      of_state = std::max(of_state, p[s] * (1 - p[s]));
      farthest = std::max(farthest, std::abs(domain.number(s) - mean));
    }
    scale = std::max(scale, of_state > 0 ? std::sqrt(variance / of_state) : farthest);
    return mean;
  });
  if (error) *error *= scale;
}

void find_separation(const Question& question, Answer& answer) {
  const auto& [model, evidence, query, context] = question;
  answer.separation = test_separation(model, query.separation, evidence, query.span, context);
}

void find_blanket(const Question& question, Answer& answer) {
  for (const VarId v : markov_blanket(question.model, question.query.targets, question.context)) {
    answer.targets.push_back({question.model.declaration_of(v), v});
  }
}

// The table. It is a switch so that a kind without a row does not compile.
std::optional<QueryKind> row_of(Query::Kind kind) {
  using Kind = Query::Kind;
  using Takes = QueryKind::Arguments;
  using Needs = Task::Kind;
  using Form = QueryKind::Form;
  switch (kind) {
    case Kind::marginals:
      return {{kind, "marginals", Takes::targets, Needs::marginals, Form::distributions,
               "marginals", "the posterior of each target", as_solved}};
    case Kind::joint:
      return {{kind, "joint", Takes::targets, Needs::joint, Form::joint_table, "rows",
               "the posterior of the targets together", as_solved}};
    case Kind::probability:
      return {{kind, "probability", Takes::event, Needs::joint, Form::probability, "value",
               "the posterior probability of an event", take_probability}};
    case Kind::log_z:
      return {{kind, "log_z", Takes::none, Needs::log_z, Form::number, "value",
               "ln of the sum of the product of terms", as_solved}};
    case Kind::map:
      return {{kind, "map", Takes::targets, Needs::map, Form::optimum, "assignment",
               "the most probable state of the targets together", as_solved}};
    case Kind::mpm:
      return {{kind, "mpm", Takes::targets, Needs::marginals, Form::states, "assignment",
               "the most probable state of each target, taken alone", take_modes}};
    case Kind::mean:
      return {{kind, "mean", Takes::numeric_targets, Needs::marginals, Form::numbers, "mean",
               "the posterior mean of each target", take_means}};
    case Kind::sample:
      return {{kind, "sample", Takes::targets_and_count, Needs::sample, Form::draws, "samples",
               "joint draws from the posterior", as_solved}};
    case Kind::separated:
      return {{kind, "separated", Takes::two_sides, std::nullopt, Form::separation, "value",
               "whether the graph makes two sets of variables independent", find_separation}};
    case Kind::blanket:
      return {{kind, "blanket", Takes::variables, std::nullopt, Form::variables, "variables",
               "the Markov blanket", find_blanket}};
  }
  return std::nullopt;
}

}  // namespace

std::span<const QueryKind> query_kinds() {
  static const std::vector<QueryKind> table = [] {
    std::vector<QueryKind> rows;
    while (const auto row = row_of(static_cast<Query::Kind>(rows.size()))) rows.push_back(*row);
    return rows;
  }();
  return table;
}

const QueryKind& about(Query::Kind kind) { return query_kinds()[static_cast<std::size_t>(kind)]; }

const QueryKind* find_query_kind(std::string_view name) {
  const auto found = std::ranges::find(query_kinds(), name, &QueryKind::name);
  return found == query_kinds().end() ? nullptr : &*found;
}

std::vector<std::string_view> query_kind_names(std::optional<Task::Kind> task) {
  std::vector<std::string_view> names;
  for (const QueryKind& kind : query_kinds()) {
    if (!task || kind.task == task) names.push_back(kind.name);
  }
  return names;
}

}  // namespace sepset

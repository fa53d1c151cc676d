#include "compiler/queries/kinds.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/queries/statistics.hpp"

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

// Replaces the marginals by the first `size` numbers of each variable's summary.
void take_statistics(const Question& question, Answer& answer, std::size_t size) {
  const Buffer<double> marginals = std::exchange(answer.numbers, {});
  const double* p = marginals.data();
  std::vector<PointMass> outcomes;
  for (const Target& target : answer.targets) {
    const Domain& domain = question.model.variables[target.variable].domain;
    const VarRange range = question.model.range_of(target);
    outcomes.resize(domain.size());
    for (VarId v = range.first; v < range.end(); ++v) {
      double mean = 0;
      for (State s = 0; s < domain.size(); ++s, ++p) {
        outcomes[s] = {domain.number(s), *p};
        mean += *p * domain.number(s);
      }
      std::array<double, kSummarySize> summary{mean};
      if (size > 1) describe_distribution(outcomes, summary.data());
      answer.numbers.insert(answer.numbers.end(), summary.begin(), summary.begin() + size);
      if (const std::optional<double> error = error_of_mean(outcomes, answer.summary)) {
        const double seen = question.evidence.value(question.model.variables[target.variable], v);
        answer.errors.push_back(std::isnan(seen) ? *error : 0);
      }
    }
  }
  if (!answer.errors.empty()) answer.summary.standard_error = std::ranges::max(answer.errors);
}

void take_means(const Question& question, Answer& answer) { take_statistics(question, answer, 1); }

void take_summaries(const Question& question, Answer& answer) {
  take_statistics(question, answer, kSummarySize);
}

void take_entropies(const Question& question, Answer& answer) {
  summarize(question.model, answer, answer.numbers, [](const Domain& domain, const double* p) {
    return entropy({p, static_cast<std::size_t>(domain.size())});
  });
  answer.summary.standard_error.reset();  // it was that of a probability
}

// The table. It is a switch so that a kind without a row does not compile.
std::optional<QueryKind> row_of(Query::Kind kind) {
  using Kind = Query::Kind;
  using Takes = QueryKind::Arguments;
  using Has = QueryKind::Setting;
  using Needs = Task::Kind;
  using Form = QueryKind::Form;
  switch (kind) {
    case Kind::marginals:
      return {{kind, "marginals", Takes::targets, Has::none, Needs::marginals, Form::distributions,
               "marginals", "the posterior of each target", as_solved}};
    case Kind::filtered:
      return {{kind, "filtered", Takes::targets, Has::on, Needs::marginals, Form::distributions,
               "marginals", "the posterior of each step, given a series up to that step",
               as_solved}};
    case Kind::joint:
      return {{kind, "joint", Takes::targets, Has::none, Needs::joint, Form::joint_table, "rows",
               "the posterior of the targets together", as_solved}};
    case Kind::probability:
      return {{kind, "probability", Takes::event, Has::none, Needs::joint, Form::probability,
               "value", "the posterior probability of an event", take_probability}};
    case Kind::log_z:
      return {{kind, "log_z", Takes::none, Has::none, Needs::log_z, Form::number, "value",
               "ln of the sum of the product of terms", as_solved}};
    case Kind::map:
      return {{kind, "map", Takes::targets, Has::count, Needs::map, Form::optimum, "assignment",
               "the most probable state of the targets together", as_solved}};
    case Kind::mpm:
      return {{kind, "mpm", Takes::targets, Has::none, Needs::marginals, Form::states, "assignment",
               "the most probable state of each target, taken alone", take_modes}};
    case Kind::mean:
      return {{kind, "mean", Takes::numeric_targets, Has::none, Needs::marginals, Form::numbers,
               "mean", "the posterior mean of each target", take_means}};
    case Kind::summary:
      return {{kind, "summary", Takes::numeric_targets, Has::none, Needs::marginals,
               Form::summaries, "summary",
               "the posterior mean, spread and quantiles of each target", take_summaries}};
    case Kind::covariance:
      return {{kind, "covariance", Takes::numeric_targets, Has::none, Needs::marginals,
               Form::matrix, "covariance", "the posterior covariance matrix of the targets",
               as_solved}};
    case Kind::information:
      return {{kind, "information", Takes::targets, Has::about, Needs::marginals, Form::numbers,
               "information", "what each target tells about a variable, or its entropy, in bits",
               take_entropies}};
    case Kind::sample:
      return {{kind, "sample", Takes::targets, Has::count, Needs::sample, Form::draws, "samples",
               "joint draws from the posterior", as_solved}};
    case Kind::separated:
      return {{kind, "separated", Takes::two_sides, Has::none, std::nullopt, Form::separation,
               "value", "whether the graph makes two sets of variables independent", as_solved}};
    case Kind::blanket:
      return {{kind, "blanket", Takes::variables, Has::none, std::nullopt, Form::variables,
               "variables", "the Markov blanket", as_solved}};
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

const QueryKind& about(const Answer& answer) {
  static const QueryKind filtered_numbers = [] {
    QueryKind row = about(Query::Kind::filtered);
    row.form = QueryKind::Form::summaries;
    row.key = about(Query::Kind::summary).key;
    return row;
  }();
  return answer.continuous && answer.kind == Query::Kind::filtered ? filtered_numbers
                                                                   : about(answer.kind);
}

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

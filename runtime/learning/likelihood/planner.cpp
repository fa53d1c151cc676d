#include "runtime/learning/likelihood/planner.hpp"

#include <algorithm>

#include "runtime/learning/fit.hpp"
#include "runtime/learning/likelihood/components.hpp"
#include "runtime/learning/likelihood/integral_packer.hpp"
#include "runtime/learning/likelihood/relevance.hpp"
#include "runtime/support/memory.hpp"

namespace sepset::learning {
namespace {

using Normalizer = PlanSettings::Normalizer;

class CasePlanner {
 public:
  CasePlanner(const Problem& problem, const Cases& cases, const PlanSettings& settings,
              ComponentPacker& packer, Plan& plan, const Context& context)
      : problem_(problem),
        columns_(cases.columns),
        settings_(settings),
        packer_(packer),
        plan_(plan),
        context_(context),
        unrolled_(problem, context),
        values_(evidence_of(problem, false)),
        givens_(evidence_of(problem, true)),
        observed_(problem, unrolled_),
        given_(problem, unrolled_),
        varies_(given_varies(problem, cases)),
        leader_(values_.size()) {
    if (!varies_) find_relevant(given_, givens_, 0);
    if (settings.normalizer == Normalizer::pseudo)
      factors_of_ = unrolled_.scopes.inverse(values_.size());
  }

  // How many distinct cases to plan together.
  [[nodiscard]] std::size_t window() const {
    constexpr std::size_t kPlaces = 1U << 22;
    constexpr std::size_t kMostCases = 1U << 16;
    return std::min(kMostCases, 1 + kPlaces / (1 + values_.size() + unrolled_.scopes.total()));
  }

  void add_case(std::span<const double> row, double weight, Index line) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      const VarId v = columns_[c];
      if (problem_.cardinality[v] == 1) continue;
      values_[v] = std::isnan(row[c]) ? problem_.evidence[v] : row[c];
      if (problem_.given[v]) givens_[v] = values_[v];
    }
    plan_.cases += weight;
    find_relevant(observed_, values_, line);
    if (varies_) find_relevant(given_, givens_, line);
    plan_.constant += weight * (observed_.log_free_states() - given_.log_free_states());
    if (settings_.normalizer == Normalizer::pseudo) return add_conditionals(weight, line);
    if (!settings_.samples_hidden) add_components(observed_.factors(), values_, weight, line);
    if (varies_) add_components(given_.factors(), givens_, -weight, line);
  }

  void finish() {
    if (!varies_ && settings_.normalizer == Normalizer::exact && plan_.cases > 0)
      add_components(given_.factors(), givens_, -plan_.cases, 0);
    if (integrals_) integrals_->finish();
  }

 private:
  // A predictor that no factor weighs cannot be summed over, and only a real number is integrated.
  [[nodiscard]] std::vector<bool> find_needed() const {
    std::vector<bool> needed(values_.size());
    for (VarId v = 0; v < needed.size(); ++v)
      needed[v] =
          problem_.given[v] && unrolled_.conditional[v] == kNone && problem_.cardinality[v] != 1;
    for (const Index f : unrolled_.undirected) {
      // One over given variables alone is their distribution.
      const std::span<const VarId> scope = unrolled_.scopes[f];
      if (!std::ranges::all_of(scope, [&](VarId v) { return problem_.given[v]; })) continue;
      for (const VarId v : scope) needed[v] = false;
    }
    const bool integrates = settings_.normalizer == Normalizer::exact && !settings_.samples_hidden;
    for (VarId v = 0; v < needed.size(); ++v)
      needed[v] =
          needed[v] || (problem_.cardinality[v] == 0 && !(integrates && problem_.is_real(v)));
    return needed;
  }

  // A MultiNormal integrates the blanks in its own row.
  [[nodiscard]] std::span<const VarId> without_row(Index f) const {
    const Factors& group = problem_.factors[unrolled_.group[f]];
    return unrolled_.scopes[f].first(group.scope.size() -
                                     (group.multi_normal ? group.children : 0));
  }

  [[nodiscard]] bool has_hidden_number(Index f, std::span<const double> values) const {
    return std::ranges::any_of(without_row(f), [&](VarId v) {
      return problem_.cardinality[v] == 0 && std::isnan(values[v]);
    });
  }

  void find_relevant(Relevance& relevance, std::span<const double> values, Index line) const {
    relevance.find(values);
    if (!has_needs_) return;
    for (const Index f : relevance.factors()) {
      const Factors& group = problem_.factors[unrolled_.group[f]];
      const std::span<const VarId> scope = without_row(f);
      const auto is_missing = [&](VarId v) { return std::isnan(values[v]) && needed_[v]; };
      const auto missing = std::ranges::find_if(scope, is_missing);
      // A definition has a density only if it holds hidden numbers together.
      const bool is_bare =
          group.is_definition && (is_missing(scope.back()) || !has_hidden_number(f, values));
      if (missing == scope.end() && !is_bare) continue;
      using enum FitFailure::Cause;
      const VarId v = is_bare ? scope.back() : *missing;
      const bool is_case = &relevance == &observed_ || problem_.given[v];
      FitFailure failure(is_bare ? defined : is_case ? unobserved : integral);
      if (line > 0) failure.line = line;
      failure.factors = unrolled_.group[f];
      failure.variable = v;
      throw FitFailure(failure);
    }
  }

  void add_factor(Index f, std::span<const double> values) {
    const Index group = unrolled_.group[f];
    packer_.add_factor({group, f - unrolled_.first[group], unrolled_.scopes[f]}, values);
  }

  VarId leader_of(VarId v) {
    while (leader_[v] != v) v = leader_[v] = leader_[leader_[v]];
    return v;
  }

  void add_component(std::span<double> values, double weight, Index line) {
    if (std::ranges::none_of(component_, [&](Index f) { return has_hidden_number(f, values); })) {
      for (const Index f : component_) add_factor(f, values);
      packer_.end_component(weight, line);
    } else if (!settings_.omits_integrals) {
      if (!integrals_) integrals_.emplace(problem_, unrolled_, plan_, context_);
      integrals_->add(component_, values, weight, line);
    }
  }

  void add_components(std::span<const Index> factors, std::span<double> values, double weight,
                      Index line) {
    open_.clear();
    for (const Index f : factors) {
      VarId hidden = kNone;
      for (const VarId v : unrolled_.scopes[f]) {
        if (std::isnan(values[v])) hidden = leader_[v] = v;
      }
      if (hidden != kNone) {
        open_.emplace_back(hidden, f);
        continue;
      }
      add_factor(f, values);
      packer_.end_component(weight, line);
    }
    for (const auto& [hidden, f] : open_) {
      for (const VarId v : unrolled_.scopes[f]) {
        if (!std::isnan(values[v])) continue;
        const auto [low, high] = std::minmax({leader_of(v), leader_of(hidden)});
        leader_[high] = low;
      }
    }
    for (auto& [hidden, f] : open_) hidden = leader_of(hidden);
    if (!std::ranges::is_sorted(open_)) std::ranges::stable_sort(open_);
    for (std::size_t k = 0; k < open_.size(); ++k) {
      component_.push_back(open_[k].second);
      if (k + 1 < open_.size() && open_[k + 1].first == open_[k].first) continue;
      add_component(values, weight, line);
      component_.clear();
    }
  }

  // What the normalizer does not hold is explained exactly, given the rest.
  void add_conditionals(double weight, Index line) {
    std::vector<Index> rest;
    std::ranges::set_difference(observed_.factors(), given_.factors(), std::back_inserter(rest));
    add_components(rest, values_, weight, line);
    std::vector<bool> in_normalizer(unrolled_.group.size());
    for (const Index f : given_.factors()) {
      in_normalizer[f] = true;
      double free = 0;
      for (const VarId v : unrolled_.scopes[f]) {
        free += std::isnan(givens_[v]) ? 1 : 0;
        if (!std::isnan(values_[v])) continue;
        throw NoAnswer(NoAnswer::Reason::unsupported,
                       "pseudolikelihood needs every variable of an undirected term observed; the "
                       "method 'stochastic' does not");
      }
      if (free == 0) continue;
      add_factor(f, values_);
      packer_.end_component(free * weight, line);
    }
    for (VarId v = 0; v < values_.size(); ++v) {
      const auto counts = [&](Index f) { return in_normalizer[f]; };
      if (!std::isnan(givens_[v]) || std::ranges::none_of(factors_of_[v], counts)) continue;
      if (v % 4096 == 0) context_.throw_if_stopped();
      const double state = std::exchange(values_[v], formula::kNaN);
      for (const Index f : factors_of_[v]) {
        if (counts(f)) add_factor(f, values_);
      }
      packer_.end_component(-weight, line);
      values_[v] = state;
    }
  }

  const Problem& problem_;
  std::span<const VarId> columns_;
  const PlanSettings& settings_;
  ComponentPacker& packer_;
  Plan& plan_;
  const Context& context_;
  Unrolled unrolled_;
  Buffer<double> values_;  // of the case in hand
  Buffer<double> givens_;
  Relevance observed_;
  Relevance given_;
  bool varies_;
  std::vector<bool> needed_ = find_needed();
  bool has_needs_ = std::ranges::count(needed_, true) > 0 ||
                    std::ranges::any_of(problem_.factors, &Factors::is_definition);
  std::optional<IntegralPacker> integrals_;
  std::vector<Index> component_;
  Lists factors_of_;
  Buffer<VarId> leader_;                       // union-find, valid for the hidden variables in hand
  std::vector<std::pair<VarId, Index>> open_;  // the factors that have one
};

void add_cases(const Cases& cases, CasePlanner& planner, ComponentPacker& packer,
               const Context& context) {
  DistinctLists<double> rows;
  std::vector<std::pair<double, Index>> tallies;  // weight and first line
  const auto plan_window = [&] {
    for (Index r = 0; r < rows.size(); ++r) {
      if (r % 256 == 0) context.throw_if_stopped();
      planner.add_case(rows[r], tallies[r].first, tallies[r].second);
    }
    rows = {};
    tallies.clear();
  };
  const std::size_t width = cases.columns.size();
  const std::size_t window = planner.window();
  cases.read([&](const CaseBlock& block) {
    for (std::size_t i = 0; i < block.weights.size(); ++i) {
      if (block.weights[i] == 0) continue;
      const Index r = rows.add(block.values.subspan(i * width, width));
      if (r == tallies.size()) tallies.emplace_back(0, static_cast<Index>(block.lines[i]));
      tallies[r].first += block.weights[i];
      if (rows.size() < window) continue;
      plan_window();
      packer.pack();
    }
  });
  plan_window();
}

}  // namespace

bool given_varies(const Problem& problem, const Cases& cases) {
  return std::ranges::any_of(cases.columns, [&](VarId v) { return problem.given[v]; });
}

bool has_normalizer(const Problem& problem, const Cases& cases, const Context& context) {
  const Unrolled unrolled(problem, context);
  Buffer<double> givens = evidence_of(problem, true);
  for (const VarId v : cases.columns) {
    if (problem.given[v]) givens[v] = 0;
  }
  Relevance relevance(problem, unrolled);
  relevance.find(givens);
  return !relevance.factors().empty();
}

void make_plan(const Problem& problem, const Cases& cases, const PlanSettings& settings,
               std::span<const double> probe, Plan& plan, const Context& context) {
  constexpr double kMostKept = 128 << 20;
  const double bytes = cases.read ? std::min(kMostKept, memory_left(context) / 4) : kInfinity;
  ComponentPacker packer(problem, false, probe, {settings.most_entries, bytes}, plan, context);
  CasePlanner planner(problem, cases, settings, packer, plan, context);
  cases.read ? add_cases(cases, planner, packer, context) : planner.add_case({}, 1, 0);
  planner.finish();
  packer.pack();
  if (settings.is_shard) return;

  ComponentPacker priors(problem, true, probe, {0, kInfinity}, plan, context);
  for (Index g = 0; g < problem.priors.size(); ++g) {
    for (Index i = 0; i < problem.priors[g].count; ++i) {
      priors.add_factor({g, i, {}}, {});
      priors.end_component(1, 0);
    }
  }
  priors.pack();
}

}  // namespace sepset::learning

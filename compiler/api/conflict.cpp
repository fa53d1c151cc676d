#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/api/answering.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/lowering/graph_builder.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/dispatch/feasibility.hpp"

namespace sepset {
namespace {

// With more observations, it pays to look only at those near the terms that conflict.
constexpr std::size_t kFewObservations = 64;
constexpr std::size_t kMostNamed = 30;
constexpr VarId kHelper = std::numeric_limits<VarId>::max();

// For one of up to three steps. A large model needs more, since every trial lowers it again.
Context for_one_step(const Model& model, Context context) {
  using namespace std::chrono_literals;
  std::chrono::microseconds time = 2s;
  for (const Term& term : model.terms) time += 2us * term.count;
  const Context::Clock::time_point end = Context::Clock::now() + std::min<decltype(time)>(time, 6s);
  context.deadline = std::min(context.deadline.value_or(end), end);
  context.progress = nullptr;
  return context;
}

// Where a conflict lies in one term.
struct Suspect {
  std::set<VarId> variables;
  std::optional<std::size_t> instance;  // if that one has weight 0 by itself
  bool anywhere = false;                // neither tells which instances are involved
};

// Terms that leave no state between them, and all the evidence that they can see.
struct Blame {
  std::map<std::size_t, Suspect> terms;
  std::set<VarId> observed;
  std::vector<std::string> conditions;
};

class Explainer {
 public:
  Explainer(const Model& model, const Evidence& evidence, const Context& context)
      : model_(model), evidence_(evidence), context_(context) {
    // A model cannot do without a real or int variable that other variables depend on.
    std::vector<bool> is_input(model.variables.size());
    for (const Term& term : model.terms) {
      const std::size_t parents =
          term.scope.size() - (term.kind == Term::Kind::conditional ? term.row : 0);
      for (std::size_t c = 0; c < parents; ++c) {
        const std::size_t d = model.declaration_of(term.scope[c][0]);
        is_input[d] = !model.variables[d].domain.finite();
      }
    }
    for (std::size_t d = 0; d < is_input.size(); ++d) {
      if (!is_input[d]) continue;
      const std::span<const double> values = evidence.values(model.variables[d]);
      std::ignore = inputs_.observe_all(model.variables[d], {values.begin(), values.end()});
    }
    for_each_variable(evidence.mentioned(), [&](VarId v) {
      const Variable& variable = model.variable_of(v);
      // Without an intervention it would be another model.
      if (evidence.is_intervened(v)) {
        std::ignore = inputs_.intervene(variable, v, evidence.value(variable, v));
      } else if (!is_input[model.declaration_of(v)]) {
        observations_.push_back(v);
      }
    });
  }

  std::string explain() {
    const bool many = observations_.size() > kFewObservations;
    if (const std::optional<Blame> blame = many ? find_blame(evidence_) : std::nullopt) {
      if (blame->observed.empty() && blame->conditions.empty()) return describe(*blame);
      std::erase_if(observations_, [&](VarId v) { return !blame->observed.contains(v); });
    }
    const Context step = for_one_step(model_, context_);
    const Conflict conflict =
        quick_xplain(observations_.size() + evidence_.conditions().size(),
                     [&](auto kept) { return decide(evidence_of(kept), step); });
    const std::vector<std::size_t>& members = conflict.members;
    if (conflict.minimal && !members.empty()) return describe(members);

    if (members.empty() || !many) {
      const std::optional<Blame> blame = find_blame(evidence_of(conflict.members));
      if (blame && (members.empty() || blame->observed.empty())) return describe(*blame);
    }
    if (members.empty()) return NoAnswer::impossible().what();
    return describe(members) + "; the search could not tell whether fewer would do";
  }

 private:
  // The observations are numbered first, and then the conditions.
  [[nodiscard]] Evidence evidence_of(std::span<const std::size_t> kept) const {
    Evidence evidence = inputs_;
    for (const std::size_t i : kept) {
      if (i >= observations_.size()) {
        evidence.require(evidence_.conditions()[i - observations_.size()]);
        continue;
      }
      const VarId v = observations_[i];
      const Variable& variable = model_.variable_of(v);
      const double value = evidence_.value(variable, v);
      std::ignore = std::isnan(value)
                        ? evidence.set_likelihood(variable, v, evidence_.likelihoods().at(v))
                        : evidence.observe(variable, v, value);
    }
    return evidence;
  }

  [[nodiscard]] Verdict decide(const Evidence& evidence, const Context& step) const {
    step.throw_if_stopped();
    try {
      return decide_feasibility(lower(model_, evidence, {}, step).graph, kBriefElimination, step);
    } catch (const NoAnswer& error) {
      if (error.reason() == NoAnswer::Reason::stopped) throw;
      return error.reason() == NoAnswer::Reason::impossible ? Verdict::impossible
                                                            : Verdict::unknown;
    } catch (const InputError&) {
      return Verdict::unknown;  // a wrong number, in a state that the rest of the evidence hid
    }
  }

  [[nodiscard]] std::optional<Blame> find_blame(const Evidence& evidence) const {
    const Context step = for_one_step(model_, context_);
    Blame blame;
    try {
      blame_factors(lower(model_, evidence, {}, step), step, blame);
    } catch (const semantics::ImpossibleTerm& zero) {
      if (zero.term) blame.terms[*zero.term] = {{}, zero.instance, !zero.instance};
    } catch (const NoAnswer&) {
      return std::nullopt;
    }
    if (blame.terms.empty()) return std::nullopt;
    for (const auto& [t, suspect] : blame.terms) {
      const Condition* const condition =
          t < model_.terms.size() ? nullptr : &evidence.conditions()[t - model_.terms.size()];
      if (condition != nullptr) blame.conditions.push_back(condition->text);
      add_observed(condition != nullptr ? *condition->term : model_.terms[t],
                   condition != nullptr ? Suspect{.anywhere = true} : suspect, evidence,
                   blame.observed);
    }
    blame.terms.erase(blame.terms.lower_bound(model_.terms.size()), blame.terms.end());
    return blame;
  }

  void blame_factors(const Lowered& lowered, const Context& step, Blame& blame) const {
    Buffer<VarId> original(lowered.graph.variable_count(), kHelper);
    for (std::size_t d = 0; d < model_.variables.size(); ++d) {
      const std::optional<VarId> first = lowered.first[d];
      const VarRange range = model_.variables[d].range;
      for (VarId i = 0; first && i < range.count; ++i) original[*first + i] = range.first + i;
    }
    for (const auto [g, i] : conflicting_factors(lowered.graph, step)) {
      std::vector<VarId> scope;
      for (const IndexColumn& column : lowered.graph.groups[g].scope) {
        if (const VarId v = original[column[i]]; v != kHelper) scope.push_back(v);
      }
      if (const std::optional<std::size_t> term = lowered.origins[g]) {
        blame.terms[*term].variables.insert(scope.begin(), scope.end());
        blame.terms[*term].anywhere |= scope.empty();
      } else {
        blame.observed.insert(scope.begin(), scope.end());  // a likelihood
      }
    }
  }

  void add_observed(const Term& term, const Suspect& suspect, const Evidence& evidence,
                    std::set<VarId>& observed) const {
    const auto involved = [&](VarId v) { return suspect.variables.contains(v); };
    for_each_scope(term.scope, term.count, [&](std::size_t i, std::span<const VarId> scope) {
      if (!suspect.anywhere && suspect.instance != i && std::ranges::none_of(scope, involved))
        return;
      for (const VarId v : scope) {
        if (!std::isnan(evidence.value(model_.variable_of(v), v)) && !evidence.is_intervened(v))
          observed.insert(v);
      }
    });
  }

  // A minimal set is of use only in full, so this list is longer than most.
  static std::string list_findings(std::span<const std::string> findings) {
    std::string text;
    for (std::size_t i = 0; i < std::min(findings.size(), kMostNamed); ++i) {
      if (i > 0) text += i + 1 == findings.size() ? " and " : ", ";
      text += findings[i];
    }
    if (findings.size() <= kMostNamed) return text;
    return text + " and " + counted(findings.size() - kMostNamed, "other");
  }

  static std::string condition_text(const std::string& text) {
    return fmt::format("the condition '{}'", text);
  }

  [[nodiscard]] std::string term_text(const Term& term, const Suspect& suspect) const {
    const Location place = locate(term.span);
    std::string text =
        place.line == 0 ? "the table"
                        : fmt::format("the term at {}:{}:{}", place.file, place.line, place.column);
    std::vector<VarId> variables(suspect.variables.begin(), suspect.variables.end());
    if (suspect.instance && term.expression && !term.plates.empty()) {
      text += " " + term.expression->describe(*suspect.instance);
    } else if (suspect.instance) {
      for (const IndexColumn& column : term.scope) variables.push_back(column[*suspect.instance]);
    }
    if (variables.empty()) return text;
    const auto name = [&](std::size_t i) { return model_.name_of(variables[i]); };
    return fmt::format("{} (over {})", text, list_some(variables.size(), name));
  }

  static std::string describe_findings(std::span<const std::string> findings) {
    return fmt::format("the evidence has probability 0: {} {}", list_findings(findings),
                       findings.size() == 1 ? "is impossible" : "cannot hold together");
  }

  [[nodiscard]] std::string describe(std::span<const std::size_t> members) const {
    std::vector<std::string> findings;
    for (const std::size_t i : members) {
      findings.push_back(
          i < observations_.size()
              ? describe_observation(model_, evidence_, observations_[i])
              : condition_text(evidence_.conditions()[i - observations_.size()].text));
    }
    return describe_findings(findings);
  }

  [[nodiscard]] std::string describe(const Blame& blame) const {
    std::vector<std::string> findings;
    findings.reserve(blame.observed.size() + blame.conditions.size());
    for (const VarId v : blame.observed)
      findings.push_back(describe_observation(model_, evidence_, v));
    for (const std::string& text : blame.conditions) findings.push_back(condition_text(text));
    if (blame.terms.empty()) return describe_findings(findings);
    const std::vector<std::pair<std::size_t, Suspect>> suspects(blame.terms.begin(),
                                                                blame.terms.end());
    const std::string terms = list_some(suspects.size(), [&](std::size_t i) {
      return term_text(model_.terms[suspects[i].first], suspects[i].second);
    });
    const std::string cause =
        fmt::format("{} give{} every state weight 0", terms, suspects.size() == 1 ? "s" : "");
    if (findings.empty()) {
      return "the model is impossible, so any evidence has probability 0: " + cause;
    }
    return fmt::format("the evidence has probability 0: given {}, {}", list_findings(findings),
                       cause);
  }

  const Model& model_;
  const Evidence& evidence_;
  const Context& context_;
  Evidence inputs_;
  std::vector<VarId> observations_;  // the rest of the evidence, likelihoods too
};

}  // namespace

NoAnswer explain_impossible(const Model& model, const Evidence& evidence, const Context& context) {
  try {
    const std::string setting = evidence.has_interventions()
                                    ? "under " + describe_interventions(model, evidence) + ", "
                                    : "";
    return {NoAnswer::Reason::impossible, setting + Explainer(model, evidence, context).explain()};
  } catch (const std::bad_alloc&) {
    return NoAnswer::impossible();
  }
}

}  // namespace sepset

#include "compiler/independence/separation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "compiler/diagnostics/phrases.hpp"
#include "compiler/independence/graph_questions.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/independence/searches.hpp"
#include "compiler/model/lookup.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using namespace structure;

constexpr std::size_t kMaxSentences = 4;  // about single variables of one kind

std::string list_names(const Model& model, std::span<const VarId> variables) {
  return list_some(variables.size(), [&](std::size_t i) { return model.name_of(variables[i]); });
}

bool points_forward(Step step) { return step == Step::to_child || step == Step::confounded; }
bool points_back(Step step) { return step == Step::to_parent || step == Step::confounded; }

std::string explain_neighbours(const std::string& a, Step step, const std::string& b) {
  if (step == Step::undirected) return fmt::format("{} and {} share an undirected term", a, b);
  if (step == Step::confounded) return fmt::format("{} and {} have a hidden common cause", a, b);
  return step == Step::to_child ? fmt::format("{} is a parent of {}", a, b)
                                : fmt::format("{} is a parent of {}", b, a);
}

// A few sentences, however long the path.
class PathExplainer {
 public:
  PathExplainer(const Model& model, const Dag& dag, const Roles& roles, const Separation& found)
      : model_(model), dag_(dag), roles_(roles), path_(found.path), steps_(found.steps) {}

  [[nodiscard]] std::vector<std::string> sentences() const {
    if (steps_.size() == 1) return {explain_neighbours(name(0), steps_[0], name(1))};
    std::vector<VarId> colliders;
    std::vector<VarId> others;
    for (std::size_t i = 1; i < steps_.size(); ++i) {
      (is_collider(i) ? colliders : others).push_back(path_[i]);
    }
    std::vector<std::string> lines;
    std::size_t told = 0;
    for (std::size_t i = 1; i < steps_.size(); ++i) {
      if (!is_collider(i)) {
        if (others.size() <= kMaxSentences) lines.push_back(explain_passage(i));
      } else if (told++ < kMaxSentences) {
        lines.push_back(explain_collider(i));
      }
    }
    if (told > kMaxSentences) {
      lines.push_back(fmt::format("evidence also opens the path at {}",
                                  list_names(model_, std::span(colliders).subspan(kMaxSentences))));
    }
    if (others.size() > kMaxSentences) {
      lines.push_back(
          fmt::format("{} are not given, so each passes influence on", list_names(model_, others)));
    }
    return lines;
  }

 private:
  [[nodiscard]] std::string name(std::size_t i) const { return model_.name_of(path_[i]); }
  [[nodiscard]] bool is_collider(std::size_t i) const {
    return points_forward(steps_[i - 1]) && points_back(steps_[i]);
  }

  [[nodiscard]] std::string explain_passage(std::size_t i) const {
    const bool fork = steps_[i - 1] == Step::to_parent && steps_[i] == Step::to_child;
    return fmt::format("{} is not given, and {} {} and {}", name(i),
                       fork ? "is a common cause of" : "passes influence between", name(i - 1),
                       name(i + 1));
  }

  [[nodiscard]] std::string explain_collider(std::size_t i) const {
    const auto cause = [&](std::size_t neighbour, Step step) {
      return (step == Step::confounded ? "a hidden cause of " : "") + name(neighbour);
    };
    const std::string effect = fmt::format("is a common effect of {} and {}",
                                           cause(i - 1, steps_[i - 1]), cause(i + 1, steps_[i]));
    if ((roles_[path_[i]] & role::kGiven) != 0) {
      return fmt::format("{} is observed, and {}", name(i), effect);
    }
    return fmt::format("{} {}, and {}", name(i), effect, evidence_below(path_[i]));
  }

  // The nearest evidence on `collider` or on a descendant; there is some, since it is open.
  [[nodiscard]] std::string evidence_below(VarId collider) const {
    std::vector<VarId> queue{collider};
    std::vector<bool> queued(dag_.variables());
    for (std::size_t head = 0;; ++head) {
      const VarId v = queue.at(head);
      const auto say = [&](std::string_view what) {
        return v == collider ? std::string(what)
                             : fmt::format("its descendant {} {}", model_.name_of(v), what);
      };
      if ((roles_[v] & role::kGiven) != 0) return say("is observed");
      if ((roles_[v] & role::kLikelihood) != 0) return say("has a likelihood as evidence");
      for (const Node child : dag_.children(v)) {
        if (dag_.is_term(child)) return say("is in an undirected term, which acts as evidence");
        if (!queued[child]) queue.push_back(child);
        queued[child] = true;
      }
    }
  }

  const Model& model_;
  const Dag& dag_;
  const Roles& roles_;
  std::span<const VarId> path_;
  std::span<const Step> steps_;
};

// How each variable of `path`, which has its hidden and term nodes, is joined to the next.
std::vector<Step> steps_along(const Dag& dag, std::span<const Node> path) {
  std::vector<Step> steps;
  for (std::size_t i = 0; i + 1 < path.size(); ++i) {
    if (!dag.is_variable(path[i])) continue;
    const Node next = path[i + 1];
    if (dag.is_variable(next)) {
      const auto parents = dag.parents(next);
      const bool down = std::ranges::find(parents, path[i]) != parents.end();
      steps.push_back(down ? Step::to_child : Step::to_parent);
    } else {
      steps.push_back(dag.is_term(next) ? Step::undirected : Step::confounded);
    }
  }
  return steps;
}

std::vector<std::string> explain_blocked(const Model& model, const Roles& roles,
                                         std::span<const VarId> blockers) {
  if (blockers.empty()) return {"no path joins the two sides"};
  std::vector<VarId> given;
  std::vector<VarId> colliders;
  for (const VarId v : blockers) ((roles[v] & role::kGiven) != 0 ? given : colliders).push_back(v);
  std::vector<std::string> lines;
  const auto say = [&](std::span<const VarId> group, std::string_view one, std::string_view many) {
    if (group.empty()) return;
    lines.push_back(fmt::format("{} {}", list_names(model, group), group.size() == 1 ? one : many));
  };
  say(given, "is given, and blocks the way through it",
      "are given, and block the ways through them");
  say(colliders, "is a common effect, and blocks because neither it nor a descendant is given",
      "are common effects, and block because neither they nor their descendants are given");
  return lines;
}

}  // namespace

Separation structure::explain_separation(const Model& model, const Dag& dag, Roles roles) {
  mark_ancestors(dag, role::kEvidence, roles);
  const Reach reach = find_open_path(dag, roles);

  Separation result{.separated = reach.path.empty()};
  std::ranges::copy_if(reach.path, std::back_inserter(result.path),
                       [&](Node n) { return dag.is_variable(n); });
  result.steps = steps_along(dag, reach.path);
  result.explanation = result.separated ? explain_blocked(model, roles, reach.blockers)
                                        : PathExplainer(model, dag, roles, result).sentences();
  return result;
}

Separation test_separation(const Model& model, const SeparationQuestion& question,
                           const Evidence& evidence, Span span, const Context& context) {
  const std::optional<Model> changed = model_in_question(model, question, evidence);
  return test_separation_in(model, Dag(changed ? *changed : model, context), question, evidence,
                            span);
}

Separation structure::test_separation_in(const Model& model, const Dag& dag,
                                         const SeparationQuestion& question,
                                         const Evidence& evidence, Span span) {
  const Roles roles = assign_roles(model, dag, question, evidence, span);
  Separation result = explain_separation(model, dag, roles);
  if (question.given_observed) {
    for (const Condition& condition : evidence.conditions()) {
      result.explanation.push_back(
          fmt::format("the condition '{}' counts as an undirected term", condition.text));
    }
    if (evidence.has_interventions()) {
      result.explanation.push_back("no arrow leads into " +
                                   describe_interventions(model, evidence));
    }
    std::vector<VarId> asked;
    for_each_variable(evidence.observed(), [&](VarId v) {
      if ((roles[v] & role::kSide) != 0) asked.push_back(v);
    });
    if (!asked.empty()) {
      result.explanation.push_back(fmt::format(
          "'observed' leaves out {}, which the question is about", list_names(model, asked)));
    }
  }
  return result;
}

std::string describe_path(const Model& model, const Separation& separation) {
  constexpr std::array<std::string_view, 4> kSigns{" -> ", " <- ", " -- ", " <-> "};
  constexpr std::size_t kEnds = 5;  // variables shown at each end of a long path
  const std::vector<VarId>& path = separation.path;
  std::string text;
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (i > 0) text += kSigns[static_cast<std::size_t>(separation.steps[i - 1])];
    if (i == kEnds && path.size() > 3 * kEnds) {
      text += fmt::format("({} more)", format_count(path.size() - 2 * kEnds));
      i = path.size() - kEnds - 1;
    } else {
      text += model.name_of(path[i]);
    }
  }
  return text;
}

std::vector<VarId> markov_blanket(const Model& model, const std::vector<Target>& targets,
                                  const Context& context) {
  return GraphQuestions(model, Evidence(), context).blanket(targets);
}

std::optional<std::vector<VarId>> smallest_separator(const Model& model,
                                                     const SeparationQuestion& question,
                                                     const std::vector<Target>& excluded,
                                                     const Evidence& evidence,
                                                     const Context& context) {
  const std::optional<Model> changed = model_in_question(model, question, evidence);
  const Dag dag(changed ? *changed : model, context);
  Roles roles = assign_roles(model, dag, question, evidence, {});
  for_each_variable(ranges_of(model, excluded), [&](VarId v) { roles[v] |= role::kExcluded; });
  for (const VarId v : model.marks.latent) roles[v] |= role::kExcluded;
  return minimum_vertex_cut(dag, std::move(roles), context);
}

}  // namespace sepset

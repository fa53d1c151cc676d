// A statement is a suspect by its shape, and is blamed if the graph without it is cheap.
#include "compiler/api/costly_terms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/api/composite.hpp"
#include "compiler/api/query_task.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/lowering/costly_tables.hpp"
#include "runtime/engines/exact/exact.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace {

using semantics::costly_term, semantics::list_variables;

// The factors of one statement that tie variables together.
struct Ties {
  const Term* term = nullptr;
  std::vector<std::size_t> groups;
};

struct Culprit {
  CostlyTerm term;
  std::vector<std::size_t> groups;  // to be left out,
  std::vector<VarId> shared;        // or variables of the graph to be held
};

class CostFinder {
 public:
  CostFinder(const Question& question, const Lowered& lowered)
      : question_(question), model_(question.model), lowered_(lowered), graph_(lowered.graph) {
    for (std::size_t d = 0; d < lowered.first.size(); ++d) {
      if (!lowered.first[d] || model_.variables[d].range.count == 0) continue;
      declarations_.emplace(*lowered.first[d], d);
      declared_ = *lowered.first[d] + model_.variables[d].range.count;
    }
    task_.targets = {{0, declared_}};
    if (!is_composite(question.query) && !lacks_event(question.query, lowered)) {
      task_ = QueryTask(question, lowered).task();
      task_.timeline = nullptr;
    }
  }

  [[nodiscard]] std::vector<CostlyTerm> find() const {
    constexpr std::size_t kMostTried = 8;
    std::vector<Culprit> suspects;
    for (const auto& [place, ties] : statements()) {
      question_.context.throw_if_stopped();
      if (std::optional<Culprit> suspect = suspect_in(ties))
        suspects.push_back(std::move(*suspect));
    }
    if (suspects.empty()) return {};
    const ExactCost whole = cost_without({});
    if (!is_costly(whole)) return {};
    std::ranges::stable_sort(suspects, std::greater(),
                             [](const Culprit& c) { return c.term.states; });
    const auto is_cure = [&](std::span<const Culprit> some) {
      const ExactCost rest = cost_without(some);
      return !is_costly(rest) && (!whole.fits || 10 * rest.entries < whole.entries);
    };
    if (!is_cure(suspects)) return {};
    for (std::size_t k = 0; k < std::min(suspects.size(), kMostTried); ++k) {
      if (suspects.size() == 1 || is_cure({&suspects[k], 1})) return {suspects[k].term};
    }
    if (suspects.size() > kMostTried) return {};
    for (std::size_t k = suspects.size(); k-- > 0;) {
      std::vector<Culprit> others = suspects;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(k));
      if (is_cure(others)) suspects = std::move(others);
    }
    std::vector<CostlyTerm> terms;
    terms.reserve(suspects.size());
    for (Culprit& culprit : suspects) terms.push_back(std::move(culprit.term));
    return terms;
  }

 private:
  // By where they are written. Another tool's file has no statements to rewrite.
  [[nodiscard]] std::map<std::pair<std::size_t, std::size_t>, Ties> statements() const {
    std::map<std::pair<std::size_t, std::size_t>, Ties> found;
    for (std::size_t g = 0; g < graph_.groups.size(); ++g) {
      if (graph_.groups[g].arity() < 2 || !lowered_.origins[g]) continue;
      const std::size_t t = *lowered_.origins[g];
      const Term& term = t < model_.terms.size()
                             ? model_.terms[t]
                             : *question_.evidence.conditions()[t - model_.terms.size()].term;
      if (!term.expression) continue;
      const auto source = std::ranges::find(model_.sources, term.span.source, &SharedSource::get);
      Ties& ties = found[{source - model_.sources.begin(), term.span.begin}];
      ties.term = &term;
      ties.groups.push_back(g);
    }
    return found;
  }

  [[nodiscard]] std::vector<VarId> in_model(std::span<const VarId> variables) const {
    std::vector<VarId> found;
    for (const VarId v : variables) {
      const auto [first, d] = *std::prev(declarations_.upper_bound(v));
      found.push_back(model_.variables[d].range.first + v - first);
    }
    return found;
  }

  [[nodiscard]] std::optional<Culprit> suspect_in(const Ties& ties) const {
    constexpr double kWideTable = 1U << 20;
    constexpr std::size_t kMany = 8;
    std::vector<VarId> mentions;  // of declared variables, once for each factor
    std::vector<VarId> widest;
    double largest = 0;
    std::size_t pairs = 0;
    bool helpers = false;
    for (const std::size_t g : ties.groups) {
      const FactorGroup& group = graph_.groups[g];
      if (on_edges(group.scope[0])) return std::nullopt;
      for_each_scope(group.scope, group.count, [&](std::size_t, std::span<const VarId> scope) {
        const std::size_t before = mentions.size();
        std::ranges::copy_if(scope, std::back_inserter(mentions),
                             [&](VarId v) { return v < declared_; });
        const bool own = mentions.size() - before == scope.size();
        helpers = helpers || !own;
        pairs += own && scope.size() == 2 ? 1 : 0;
        if (!own || static_cast<double>(group.tables.size) <= largest) return;
        largest = static_cast<double>(group.tables.size);
        widest.assign(scope.begin(), scope.end());
      });
    }
    std::ranges::sort(mentions);
    std::vector<VarId> variables;
    std::ranges::unique_copy(mentions, std::back_inserter(variables));
    const std::size_t count = variables.size();
    if (largest >= kWideTable && widest.size() >= 3)
      return Culprit{semantics::costly_table(model_, *ties.term, in_model(widest)), ties.groups};
    if (count < kMany) return std::nullopt;
    if (helpers && ties.term->scope.size() >= kMany) return as_sum(ties, variables);
    if (4 * pairs > count * (count - 1) * 3 / 2) return as_pairs(ties, variables, pairs);
    return as_shared(ties, mentions, variables);
  }

  [[nodiscard]] Culprit as_sum(const Ties& ties, std::span<const VarId> variables) const {
    CostlyTerm term = costly_term("sum", model_, *ties.term, in_model(variables));
    term.diagnostic.message =
        fmt::format("this term gathers {} into a running value, which adds loops to the model",
                    list_variables(term));
    term.diagnostic.hint =
        "give each variable a term of its own, as in 'energy w * x[i]', with w chosen for the "
        "total that is wanted; or add up only a few neighbours in each term";
    return {term, ties.groups};
  }

  [[nodiscard]] Culprit as_pairs(const Ties& ties, std::span<const VarId> variables,
                                 std::size_t pairs) const {
    CostlyTerm term = costly_term("pairs", model_, *ties.term, in_model(variables));
    term.diagnostic.message =
        fmt::format("this statement ties {} in {}, so all of them are in one clique",
                    list_variables(term), counted(static_cast<double>(pairs), "pair"));
    term.diagnostic.hint =
        ties.term->expression->meaning == TermExpression::Meaning::condition
            ? "state it only for the pairs that can conflict; if the variables are "
              "interchangeable, order them to count each set once, as in 'require x[i - 1] < x[i]'"
            : "keep only the pairs that matter; if all pairs have one weight, write it by their "
              "sum, as in 'energy w * (sum(x)^2 - sum(x^2)) / 2' for 'w * x[i] * x[j]'";
    return {term, ties.groups};
  }

  // Variables that all the rows of a plate read, beside their own.
  [[nodiscard]] std::optional<Culprit> as_shared(const Ties& ties, std::span<const VarId> mentions,
                                                 std::span<const VarId> variables) const {
    std::vector<VarId> shared;
    const auto uses = [&](VarId v) { return std::ranges::equal_range(mentions, v).size(); };
    std::ranges::copy_if(variables, std::back_inserter(shared),
                         [&](VarId v) { return 2 * uses(v) >= variables.size(); });
    // A row's own variable is in a factor for each branch.
    std::erase_if(shared, [&](VarId v) {
      const VarId own = in_model({&v, 1})[0];
      return std::ranges::none_of(ties.term->scope, [&](const IndexColumn& column) {
        return is_single(column) && column.first == own;
      });
    });
    if (shared.empty() || ties.term->count == 1) return std::nullopt;
    CostlyTerm term = costly_term("shared", model_, *ties.term, in_model(shared));
    term.diagnostic.message = fmt::format(
        "all instances of this term share {}, so the rest of the model is summed for each of {}",
        list_variables(term), counted(term.states, shared.size() == 1 ? "state" : "joint state"));
    term.diagnostic.hint =
        "give what is shared fewer states; or, if it is a number that no index or comparison "
        "reads, make it a 'param' and fit it";
    return Culprit{term, {}, shared};
  }

  [[nodiscard]] ExactCost cost_without(std::span<const Culprit> culprits) const {
    FactorGraph rest = graph_;
    std::set<std::size_t> dropped;
    std::set<VarId> held;
    for (const Culprit& culprit : culprits) {
      dropped.insert(culprit.groups.begin(), culprit.groups.end());
      held.insert(culprit.shared.begin(), culprit.shared.end());
    }
    for (const VarId v : held) {
      if (rest.clamp_of(v) == kFree) rest.clamp(v, 0);
    }
    rest.groups.clear();
    for (std::size_t g = 0; g < graph_.groups.size(); ++g) {
      if (dropped.contains(g)) continue;
      FactorGroup& group = rest.groups.emplace_back(graph_.groups[g]);
      const auto is_held = [&](const IndexColumn& column) { return held.contains(column[0]); };
      // The states that they are held at may be forbidden, so only the shape of these is kept.
      if (std::ranges::none_of(group.scope, is_held)) continue;
      Buffer<double> table(group.tables.size);
      for (std::size_t k = 0; k < table.size(); ++k) table[k] = 1 + static_cast<double>(k);
      group.tables = Tables::shared(Tables::Scale::weight, std::move(table));
    }
    return estimate_exact(rest, {&task_, 1}, question_.context);
  }

  const Question& question_;
  const Model& model_;
  const Lowered& lowered_;
  const FactorGraph& graph_;
  std::map<VarId, std::size_t> declarations_;  // by where they start in the graph
  VarId declared_ = 0;                         // the helpers come after
  Task task_;
};

}  // namespace

bool is_costly(const ExactCost& cost) {
  constexpr double kSeconds = 2e9;  // clique entries
  return !cost.fits || cost.entries > kSeconds;
}

std::vector<CostlyTerm> find_costly_terms(const Question& question, const Lowered& lowered) {
  try {
    return within_limit(question.context, [&] { return CostFinder(question, lowered).find(); });
  } catch (const NoAnswer&) {
    return {};
  }
}

}  // namespace sepset

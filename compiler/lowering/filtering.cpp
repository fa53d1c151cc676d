// Until a variable or one of its descendants is observed, asked about or in an undirected term, it
// sums out to 1. So its `~` arrives at the first step that needs it, and evidence that arrives no
// later is folded into the tables as usual. Other evidence becomes a factor that arrives by itself.
#include "compiler/lowering/filtering.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "compiler/diagnostics/error.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/density.hpp"
#include "compiler/lowering/large_normals.hpp"
#include "compiler/queries/time_axis.hpp"
#include "runtime/graph/columns.hpp"
#include "runtime/graph/timeline.hpp"
#include "runtime/support/memory.hpp"

namespace sepset {
namespace {

class Needs {
 public:
  Needs(const Model& model, const Evidence& evidence, const Query& query, const TimeAxis& time)
      : model_(model),
        evidence_(evidence),
        never_(time.steps()),
        observed_at_(model.variable_count(), 0),
        needed_at_(model.variable_count(), never_) {
    for (const Target& target : query.on) {
      time.for_each_row(target, [&](VarRange row, Index step) {
        std::fill_n(&observed_at_[row.first], row.count, step);
      });
    }
    for (const Target& target : query.targets) {
      time.for_each_row(target, [&](VarRange row, Index step) {
        for (VarId v = row.first; v < row.end(); ++v) need(v, step);
      });
    }
    for_each_variable(evidence.mentioned(), [&](VarId v) { need(v, observed_at_[v]); });
    for (const Condition& condition : evidence.conditions())
      need_scope(*condition.term, arrival_of(condition));
    for (const Term& term : model.terms) {
      if (term.kind == Term::Kind::undirected) need_scope(term, 0);
    }
    if (!parents_are_needed()) need_ancestors();
  }

  [[nodiscard]] Index observed_at(VarId v) const { return observed_at_[v]; }
  [[nodiscard]] Index needed_at(VarId v) const { return needed_at_[v]; }
  // A condition stands until all its variables are withdrawn.
  [[nodiscard]] Index arrival_of(const Condition& condition) const {
    Index step = condition.term->scope.empty() ? 0 : never_;
    for (const IndexColumn& column : condition.term->scope)
      step = std::min(step, observed_at_[column[0]]);
    return step;
  }

 private:
  struct Definition {
    Index term = kNone;
    Index instance = 0;
  };

  void need(VarId v, Index step) { needed_at_[v] = std::min(needed_at_[v], step); }

  void need_scope(const Term& term, Index step) {
    for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
      for (const VarId v : scope) need(v, step);
    });
  }

  // They are, where every hidden variable is a target.
  [[nodiscard]] bool parents_are_needed() const {
    bool all = true;
    for (const Term& term : model_.terms) {
      if (!all || !term.has_child()) continue;
      for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
        const Index step = needed_at_[scope.back()];
        for (const VarId v : scope) all = all && needed_at_[v] <= step;
        for (const VarId v : scope.last(term.row)) all = all && needed_at_[v] == step;
      });
    }
    return all;
  }

  [[nodiscard]] std::vector<Definition> find_definitions() const {
    std::vector<Definition> definitions(model_.variable_count());
    for (Index t = 0; t < model_.terms.size(); ++t) {
      const Term& term = model_.terms[t];
      if (!term.has_child() || term.kind == Term::Kind::arrow) continue;
      for_each_scope(std::span(term.scope).last(term.row), term.count,
                     [&](std::size_t i, std::span<const VarId> children) {
                       for (const VarId v : children) definitions[v] = {t, static_cast<Index>(i)};
                     });
    }
    for_each_variable(evidence_.intervened(), [&](VarId v) {
      if (definitions[v].term != kNone && model_.terms[definitions[v].term].row == 1)
        definitions[v] = {};
    });
    return definitions;
  }

  // Step by step, so that each variable is reached once.
  void need_ancestors() {
    const std::vector<Definition> definitions = find_definitions();
    const Lists by_step = Lists::by_key(needed_at_, never_ + 1);
    std::vector<VarId> open;
    for (Index step = 0; step < never_; ++step) {
      for (const VarId v : by_step[step]) {
        if (needed_at_[v] == step) open.push_back(v);
      }
      while (!open.empty()) {
        const auto [term, instance] = definitions[open.back()];
        open.pop_back();
        if (term == kNone) continue;
        for (const IndexColumn& column : model_.terms[term].scope) {
          const VarId v = column[instance];
          if (needed_at_[v] <= step) continue;
          needed_at_[v] = step;
          open.push_back(v);
        }
      }
    }
  }

  const Model& model_;
  const Evidence& evidence_;
  Index never_;
  Buffer<Index> observed_at_;  // 0 outside `on`
  Buffer<Index> needed_at_;
};

// The elements of one array whose evidence cannot be folded.
struct LateEvidence {
  std::size_t declaration;
  Buffer<VarId> elements;
};

std::vector<LateEvidence> find_late_evidence(const Model& model, const Evidence& evidence,
                                             const Query& query, const Needs& needs) {
  std::vector<bool> in_series(model.variables.size());
  for (const Target& target : query.on) in_series[target.variable] = true;
  std::vector<LateEvidence> late;
  for (std::size_t d = 0; d < in_series.size(); ++d) {
    if (!in_series[d]) continue;
    const Variable& variable = model.variables[d];
    const std::span<const double> values = evidence.values(variable);
    Buffer<VarId> elements;
    for (VarId v = variable.range.first; v < variable.range.end(); ++v) {
      if (values.empty() || std::isnan(values[v - variable.range.first])) {
        if (needs.observed_at(v) > 0 && evidence.likelihoods().contains(v)) elements.push_back(v);
        continue;
      }
      if (needs.needed_at(v) == needs.observed_at(v)) continue;
      if (!variable.domain.finite() || evidence.is_intervened(v)) {
        throw InputError(error_at(
            query.span,
            fmt::format("'{}' is {}, so it cannot be summed out before its step, but an earlier "
                        "step, other evidence or an undirected term depends on it",
                        model.name_of(v),
                        variable.domain.finite() ? "set by do()" : variable.domain.describe()),
            variable.domain.finite()
                ? "observe it, or leave it out of 'on'"
                : "give it a finite domain, or list that evidence in 'on' too"));
      }
      elements.push_back(v);
    }
    if (!elements.empty()) late.push_back({d, std::move(elements)});
  }
  return late;
}

Evidence without_late(const Model& model, const Evidence& evidence,
                      std::span<const LateEvidence> late) {
  Evidence rest = evidence;
  if (late.empty()) return rest;
  Evidence withdrawn;
  for (const auto& [declaration, elements] : late) {
    for (const VarId v : elements)
      std::ignore = withdrawn.withdraw(model.variables[declaration], v);
  }
  rest.overlay(withdrawn);
  for (const Condition& condition : evidence.conditions()) rest.require(condition);
  return rest;
}

void add_late(const Model& model, const Evidence& evidence, const LateEvidence& late,
              Lowered& lowered, const Context& context) {
  const Variable& variable = model.variables[late.declaration];
  const std::size_t states = variable.domain.size();
  const std::size_t count = late.elements.size();
  context.require_memory(static_cast<double>(count * states * sizeof(double)), "the evidence");
  Buffer<double> weights(count * states, 0.0);
  Buffer<VarId> offsets(count);
  for (std::size_t i = 0; i < count; ++i) {
    const VarId v = late.elements[i];
    offsets[i] = v - variable.range.first;
    if (const double value = evidence.value(variable, v); std::isnan(value)) {
      std::ranges::copy(evidence.likelihoods().at(v), &weights[i * states]);
    } else {
      weights[i * states + static_cast<std::size_t>(value)] = 1;
    }
  }
  lowered.graph.groups.push_back(
      {.count = count,
       .scope = {compact_column(lowered.first[late.declaration].value(), std::move(offsets))},
       .shape = {variable.domain.size()},
       .tables = Tables::packed(Tables::Scale::weight, states, std::move(weights))});
  lowered.origins.emplace_back();
}

Buffer<Index> find_arrivals(const Model& model, const Evidence& evidence, const Lowered& lowered,
                            const Needs& needs) {
  Buffer<Index> arrivals;
  arrivals.reserve(lowered.graph.factor_count());
  for (std::size_t g = 0; g < lowered.graph.groups.size(); ++g) {
    const std::size_t count = lowered.graph.groups[g].count;
    const std::size_t origin = lowered.origins[g].value_or(0);
    if (const std::optional<IndexColumn>& children = lowered.children[g]) {
      for_each_scope({&*children, 1}, count, [&](std::size_t, std::span<const VarId> child) {
        arrivals.push_back(needs.needed_at(child[0]));
      });
    } else if (lowered.origins[g] && origin >= model.terms.size()) {
      const Condition& condition = evidence.conditions()[origin - model.terms.size()];
      arrivals.insert(arrivals.end(), count, needs.arrival_of(condition));
    } else {
      arrivals.insert(arrivals.end(), count, 0);
    }
  }
  return arrivals;
}

TimeAxis time_axis_of(const Model& model, const Query& query, const Context& context) {
  constexpr double kBytesPerVariable = 32;
  context.require_memory(kBytesPerVariable * model.variable_count(), "ordering the steps");
  std::optional<TimeAxis> time;
  semantics::ErrorList().run([&] { time.emplace(model, query); });
  return time.value();
}

Lowered lower_filtered(const Model& model, const Evidence& evidence, const Query& query,
                       const Context& context) {
  const MemoryAccount account;
  const TimeAxis time = time_axis_of(model, query, context);
  const Needs needs(model, evidence, query, time);
  const std::vector<LateEvidence> late = find_late_evidence(model, evidence, query, needs);
  const Evidence rest = without_late(model, evidence, late);
  Lowered lowered = lower(model, rest, {.note_children = true}, context);

  Timeline timeline{time.steps(), find_arrivals(model, rest, lowered, needs),
                    Buffer<Index>(lowered.graph.variable_count(), 0)};
  lowered.children = {};
  for (const LateEvidence& one : late) {
    add_late(model, evidence, one, lowered, context);
    for (const VarId v : one.elements) timeline.arrivals.push_back(needs.observed_at(v));
  }
  std::ranges::replace(timeline.arrivals, time.steps(), kNone);
  for (const Target& target : query.targets) {
    const std::optional<VarId> first = lowered.first[target.variable];
    if (!first) continue;
    time.for_each_row(target, [&](VarRange row, Index step) {
      const VarId offset = row.first - model.variables[target.variable].range.first;
      std::fill_n(&timeline.asked_at[*first + offset], row.count, step);
    });
  }
  lowered.timeline = std::make_shared<const Timeline>(std::move(timeline));
  return lowered;
}

}  // namespace

Lowered lower_query(const Model& model, const Evidence& evidence, const Query& query,
                    const Context& context) {
  if (query.kind == Query::Kind::filtered) return lower_filtered(model, evidence, query, context);
  return lower(model, evidence, {.event = query.event.get()}, context);
}

std::shared_ptr<const Timeline> timeline_of(const Model& model, const Evidence& evidence,
                                            const Query& query, const LoweredDensity& lowered,
                                            const Context& context) {
  const TimeAxis time = time_axis_of(model, query, context);
  const Needs needs(model, evidence, query, time);
  if (const auto late = find_late_evidence(model, evidence, query, needs); !late.empty()) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("with hidden numbers, filtered cannot sum out '{}' before its step; "
                               "leave it out of 'on'",
                               model.name_of(late.front().elements.front())));
  }
  // Its energies do not say which row they belong to.
  if (std::ranges::any_of(model.terms, semantics::is_large_normal)) {
    throw NoAnswer(NoAnswer::Reason::unsupported,
                   fmt::format("with hidden numbers, filtered takes a MultiNormal of at most {} "
                               "dimensions; ask for a summary instead",
                               limits::kNormalDimensions));
  }
  const continuous::Density& density = lowered.density;
  Timeline timeline{time.steps(), {}, Buffer<Index>(density.variable_count(), 0)};
  for (const auto* groups : {&density.terms, &density.definitions, &density.outputs}) {
    for (const continuous::Terms& terms : *groups) {
      const Term& term = lowered.origins[terms.origin];
      for (std::size_t i = 0; i < terms.count; ++i) {
        const Index step = term.has_child() ? needs.needed_at(term.scope.back()[i]) : 0;
        timeline.arrivals.push_back(step == time.steps() ? kNone : step);
      }
    }
  }
  for (const Target& target : query.targets) {
    time.for_each_row(target, [&](VarRange row, Index step) {
      std::fill_n(&timeline.asked_at[row.first], row.count, step);
    });
  }
  return std::make_shared<const Timeline>(std::move(timeline));
}

}  // namespace sepset

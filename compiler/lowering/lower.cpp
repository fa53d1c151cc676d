#include "compiler/lowering/lower.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "compiler/diagnostics/error.hpp"
#include "compiler/diagnostics/phrases.hpp"
#include "compiler/evaluation/term_expression.hpp"
#include "compiler/grounding/dependencies.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/lowering/censoring.hpp"
#include "compiler/lowering/compact_terms.hpp"
#include "compiler/lowering/costly_tables.hpp"
#include "compiler/lowering/finite_part.hpp"
#include "compiler/lowering/formula_terms.hpp"
#include "compiler/lowering/gaussian_kernels.hpp"
#include "compiler/lowering/graph_builder.hpp"
#include "compiler/lowering/idle_operands.hpp"
#include "compiler/lowering/slices.hpp"
#include "compiler/lowering/springs.hpp"
#include "runtime/distributions/vectors.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset {
namespace {

using namespace semantics;

bool has_numbers(const Term& term) { return term.tables || term.expression; }

void report_missing_numbers(const Model& model, const Context& context, ErrorList& errors) {
  std::vector<const Variable*> bare;
  for (const Variable& variable : model.variables) {
    if (variable.domain.kind() == Domain::Kind::unspecified) bare.push_back(&variable);
  }
  if (!bare.empty()) {
    fail(bare[0]->span,
         fmt::format(
             "a numeric query needs domains and numbers, but {} {} no domain",
             list_some(bare.size(), [&](std::size_t i) { return "'" + bare[i]->name + "'"; }),
             bare.size() == 1 ? "has" : "have"),
         "without them, a model can be checked, drawn and asked about independence");
  }
  if (std::ranges::all_of(model.terms, has_numbers)) return;
  for (const auto& [term, i] : edges_without_numbers(model, context)) {
    const std::string from = model.name_of(term->scope[0][i]);
    const std::string to = model.name_of(term->scope[1][i]);
    errors.report(error_at(
        term->span, "a numeric query needs numbers, but this edge has none",
        term->kind == Term::Kind::arrow
            ? fmt::format("give '{}' a '~' or ':=' that mentions '{}'", to, from)
            : fmt::format("add a 'factor' or an 'energy' that mentions '{}' and '{}'", from, to)));
  }
  for (const Term& term : model.terms) {
    if (term.kind != Term::Kind::confounded) continue;
    errors.report(error_at(term.span,
                           "a numeric query needs numbers, but this hidden cause has none",
                           "declare the cause as a variable, and make it a parent of both"));
  }
}

// Evidence comes an element at a time, so a row is known only now.
void require_simplexes(const Model& model, const Evidence& evidence) {
  for (const Variable& variable : model.variables) {
    if (variable.domain.simplex_parts() == nullptr) continue;
    const std::span<const double> values = evidence.values(variable);
    const std::size_t size = variable.axes.back().size;
    for (std::size_t begin = 0; begin < values.size(); begin += size) {
      double sum = 0;
      bool whole = true;
      for (const double value : values.subspan(begin, size)) {
        whole = whole && !std::isnan(value);
        if (!std::isnan(value)) sum += value;
      }
      if ((whole ? std::abs(sum - 1) : sum - 1) <= distributions::kSimplexTolerance) continue;
      const VarId first = variable.range.first + static_cast<VarId>(begin);
      fail(variable.span,
           fmt::format("the proportions observed in '{}' to '{}' sum to {:.9g}, not 1",
                       model.name_of(first), model.name_of(first + static_cast<VarId>(size - 1)),
                       sum),
           "normalize(...) scales a row to sum to 1");
    }
  }
}

void add_statement(const Term& term, bool wide_tables, GraphBuilder& builder) {
  const std::vector<Term> parts = without_idle_operands(
      term, [&](VarId v) { return std::isnan(builder.value_of(v)); }, builder.context());
  if (parts.empty()) add_formula_term(term, wide_tables, builder);
  for (const Term& part : parts) add_formula_term(part, wide_tables, builder);
}

void add_condition(const Term& term, std::string_view text, bool wide_tables,
                   GraphBuilder& builder) {
  try {
    add_formula_term(term, wide_tables, builder);
  } catch (const NoAnswer& error) {
    if (error.reason() != NoAnswer::Reason::too_large || term.scope.size() < 2) throw;
    throw NoAnswer(error.reason(),
                   fmt::format("{0}. Or do without it as evidence: the mean of y given it is "
                               "mean(y * ({1})) divided by probability({1})",
                               error.what(), text));
  }
}

}  // namespace

void require_numbers(const Model& model, const Evidence& evidence, const Context& context) {
  ErrorList errors;
  errors.run([&] { report_missing_numbers(model, context, errors); });
  errors.run([&] { require_simplexes(model, evidence); });
}

void require_fitted(const Model& model) {
  const std::vector<Parameter>& all = model.parameters;
  if (all.empty() || model.fitted.size() == all.back().block.end()) return;
  throw InputError(error_at(
      all[0].span,
      fmt::format("this needs numbers, but the {} {} not been fitted",
                  (all.size() == 1 ? "parameter " : "parameters ") +
                      list_some(all.size(), [&](std::size_t i) { return "'" + all[i].name + "'"; }),
                  all.size() == 1 ? "has" : "have"),
      fmt::format("fit the model first, or give each parameter a value with {}",
                  vocabulary().constants)));
}

Lowered lower(const Model& model, const Evidence& evidence, const LoweringOptions& options,
              const Context& context) {
  const MemoryAccount account;
  require_numbers(model, evidence, context);
  require_fitted(model);

  if (std::ranges::any_of(model.terms, defines_number)) {
    const FinitePart part(model, evidence);
    Lowered lowered = lower(part.model(), part.evidence(), options, context);
    const std::vector<std::size_t>& origins = part.origins();
    const auto origin_of = [&](std::size_t t) {
      return t < origins.size() ? origins[t] : t - origins.size() + model.terms.size();
    };
    for (std::optional<std::size_t>& t : lowered.origins) {
      if (t) t = origin_of(*t);
    }
    for (const auto& [t, bound] : std::exchange(lowered.roundings, {})) {
      double& most = lowered.roundings[origin_of(t)];
      most = std::max(most, bound);
    }
    return lowered;
  }

  const Mutilation mutilation(model, evidence.intervened());
  ErrorList errors;
  GraphBuilder builder(model, evidence, context);
  if (!options.wide_tables) builder.start_making_sparse_tables();
  if (options.note_children) builder.start_noting_children();
  builder.rounds_sums = options.rounds_sums;
  Springs springs;
  builder.springs = &springs;
  std::vector<GaussianPairs> gaussian_pairs;
  std::optional<VarId> event;
  errors.run([&] {
    std::vector<std::size_t> order(model.terms.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order, [&](std::size_t t) {
      return options.wide_tables || !profits_from_waiting(model.terms[t], builder);
    });
    for (const std::size_t t : order) {
      const Term* const remainder = mutilation.remainder(t);
      if (remainder == nullptr) continue;
      const Term& term = *remainder;
      builder.set_origin(t);
      if (term.tables) {
        add_tables(term.scope, term.count, *term.tables, term.has_child(), builder);
      } else if (term.expression) {
        context.report("building tables",
                       static_cast<double>(t) / static_cast<double>(model.terms.size()));
        errors.attempt([&] {
          if (take_gaussian_pairs(term, options.filters_pairs, builder, gaussian_pairs)) return;
          blaming(term, builder, [&] { add_statement(term, options.wide_tables, builder); });
        });
      }
    }
    const std::vector<std::shared_ptr<const Term>> conditions = terms_of_conditions(
        model, evidence.conditions(), [&](VarId v) { return !std::isnan(builder.value_of(v)); });
    for (std::size_t c = 0; c < conditions.size(); ++c) {
      if (!conditions[c]) continue;
      builder.set_origin(model.terms.size() + c);
      errors.attempt([&] {
        blaming(*conditions[c], builder, [&] {
          add_condition(*conditions[c], evidence.conditions()[c].text, options.wide_tables,
                        builder);
        });
      });
    }
    std::exchange(builder.springs, nullptr)->flush(builder);
    builder.set_origin(std::nullopt);
    builder.rounds_sums = false;  // an event can be had from draws instead
    if (options.event != nullptr) event = add_event(*options.event, options.wide_tables, builder);
  });
  Lowered lowered = builder.finish();
  lowered.event = event;
  lowered.gaussian_pairs = std::move(gaussian_pairs);
  return lowered;
}

}  // namespace sepset

#include "compiler/lowering/density.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compiler/evaluation/tabulate.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/lowering/density_statements.hpp"
#include "compiler/lowering/density_terms.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/large_normals.hpp"
#include "compiler/lowering/lower.hpp"
#include "compiler/lowering/relevance.hpp"
#include "runtime/distributions/laws.hpp"
#include "runtime/support/memory.hpp"
#include "runtime/support/small_pages.hpp"

namespace sepset {
namespace semantics {
namespace {

using continuous::Role, continuous::Support, continuous::Terms;
using Level = Relevance::Level;

bool is_definition(const Term& term) {
  return term.expression->meaning == TermExpression::Meaning::value;
}

class DensityAssembler {
 public:
  DensityAssembler(const Model& model, const Evidence& evidence, const DensityTargets& targets,
                   const Context& context)
      : model_(model),
        context_(context),
        centre_(targets.centre),
        density_(made_.density),
        statements_(density_statements(model, evidence, targets, made_)),
        relevance_(statements_.terms, observations(evidence)),
        translator_(model, evidence, density_, context) {
    find_relevance(targets.infer_all);
    find_roles();
  }

  LoweredDensity assemble() {
    ErrorList errors;
    errors.run([&] {
      for (const Term& term : statements_.terms) errors.attempt([&] { add(term); });
      for (const Term& term : statements_.sums) {
        density_.outputs.push_back(from(term, translator_.definition(term)));
        density_.outputs.back().adds = true;
      }
    });
    if (density_.constant == kInfinity) throw NoAnswer::impossible();
    return std::move(made_);
  }

 private:
  std::span<const double> observations(const Evidence& evidence) {
    const VarId count = density_.arrays.empty() ? 0 : density_.arrays.back().range.end();
    context_.require_memory(static_cast<double>(count) * 20, "listing the variables");
    density_.values.assign(count, kNaN);
    for (const Variable& variable : model_.variables)
      std::ranges::copy(evidence.values(variable), density_.values.begin() + variable.range.first);
    return density_.values;
  }

  // Whether its child can be drawn from its parents.
  [[nodiscard]] bool can_predict(const Term& term) const {
    if (is_definition(term)) return true;
    const Domain& domain = model_.variable_of(term.scope.back()[0]).domain;
    const auto fits = [&](const TermExpression::Option& option) {
      return option.law != nullptr && option.law->support.high <= domain.high() &&
             (option.law->support.low >= 0 || domain.low() < 0);
    };
    const auto& options = term.expression->options;
    return domain.finite() || (!options.empty() && std::ranges::all_of(options, fits));
  }

  void find_relevance(bool infer_all) {
    const auto ask = [&](VarId v) { relevance_.raise(v, Level::asked); };
    for_each_variable(made_.targets, ask);
    for (const Term& term : statements_.sums) {
      for_each_scope(term.scope, term.count, [&](std::size_t, std::span<const VarId> scope) {
        std::ranges::for_each(scope, ask);
      });
    }
    for (const Term& term : statements_.terms) {
      if (!term.has_child() || is_definition(term) || (!infer_all && can_predict(term))) continue;
      for (std::size_t i = 0; i < term.count; ++i) {
        const VarId v = term.scope.back()[i];
        if (relevance_[v] == Level::asked) relevance_.raise(v, Level::posterior);
      }
    }
  }

  // What has a `~` or a `:=` may get another role with its term.
  void find_roles() {
    density_.roles.resize(density_.values.size());
    for (const continuous::Array& array : density_.arrays) {
      for (VarId v = array.range.first; v < array.range.end(); ++v) {
        Role& role = density_.roles[v];
        role = !std::isnan(density_.values[v]) ? Role::observed
               : relevance_[v] == Level::none  ? Role::unused
               : v >= model_.variable_count()  ? Role::defined
                                               : Role::hidden;
        if (role == Role::unused && array.support == Support::finite &&
            !relevance_.has_distribution(v)) {
          density_.constant -= std::log(array.size);
        }
      }
    }
  }

  Terms from(const Term& term, Terms terms) {
    terms.origin = made_.origins.size();
    made_.origins.push_back(term);
    return terms;
  }

  // The instances apart, by their child's relevance and by whether it is observed.
  [[nodiscard]] std::vector<Term> by_kind_of_child(const Term& term) const {
    const auto kind_of = [&, &children = term.scope.back()](std::size_t i) {
      const VarId v = children[i];
      const bool observed = term.row == 1 && density_.roles[v] == Role::observed;
      return 2 * static_cast<std::size_t>(relevance_[v]) + (observed ? 1 : 0);
    };
    std::array<Selection, 2 * static_cast<std::size_t>(Level::posterior) + 2> kinds;
    for (std::uint32_t begin = 0, end = 0; begin < term.count; begin = end) {
      const std::size_t kind = kind_of(begin);
      for (++end; end < term.count && kind_of(end) == kind;) ++end;
      if (end - begin == term.count) return {term};
      Selection& rows = kinds[kind];
      rows.resize(rows.size() + (end - begin));
      std::iota(rows.end() - (end - begin), rows.end(), begin);
    }
    std::vector<Term> parts;
    for (const Selection& rows : kinds) {
      if (!rows.empty()) parts.push_back(select_instances(term, rows));
    }
    return parts;
  }

  void add(const Term& term) {
    context_.throw_if_stopped();
    if (!term.has_child()) return add_undirected(term);
    for (const Term& part : by_kind_of_child(term)) {
      const IndexColumn& child = part.scope.back();
      const Level level = relevance_[child[0]];
      if (level == Level::none) continue;
      if (is_definition(part)) {
        (level == Level::asked ? density_.outputs : density_.definitions)
            .push_back(from(part, translator_.definition(part)));
      } else if (is_large_normal(part)) {
        add_large_normal(part);
      } else {
        add_energy(part, part.expression->formula,
                   level == Level::asked ? density_.predictions : density_.terms);
      }
      if (density_.roles[child[0]] == Role::observed ||
          (!is_definition(part) && level == Level::posterior)) {
        continue;
      }
      for (std::size_t i = 0; i < part.count; ++i)
        density_.roles[child[i]] = is_definition(part) ? Role::defined : Role::predicted;
    }
  }

  void add_large_normal(const Term& term) {
    const auto value_of = [&](VarId v) { return density_.values[v]; };
    for (const Term& part :
         large_normal_as_energies(term, model_, {value_of, model_.fitted}, centre_, context_)) {
      made_.has_quadratics = made_.has_quadratics || (!part.has_child() && !part.scope.empty());
      add_energy(part, part.expression->formula, density_.terms);
    }
  }

  // A long sum is taken apart, or it would tie all its variables together.
  void add_undirected(const Term& term) {
    constexpr std::size_t kWidestWhole = 8;
    if (term.scope.size() <= kWidestWhole)
      return add_energy(term, term.expression->formula, density_.terms);
    const auto arena = std::make_shared<Arena>();
    density_.owners.push_back(arena);
    const auto never = [](Scalar) { return false; };
    for (const Scalar part : parts_of(*arena, *term.expression, {never, never}))
      add_energy(term, part, density_.terms);
  }

  void add_energy(const Term& term, Scalar part, std::vector<Terms>& list) {
    auto [terms, cut_count] = translator_.energy(term, part);
    if (cut_count) made_.cut_counts.push_back(from(term, std::move(*cut_count)));
    if (!terms.scope.empty()) {
      list.push_back(from(term, std::move(terms)));
      return;
    }
    try {
      const Numbers energies =
          tabulate(terms.formula, terms.space(), context_,
                   {-std::numeric_limits<double>::max(), kInfinity, term.span,
                    "an energy of {} would be an infinite weight", Need::rough});
      for (const double energy : energies.values) density_.constant += energy;
    } catch (Error& error) {
      if (!term.plates.empty())
        error.diagnostic.notes.push_back(term.expression->describe(error.instance));
      throw;
    }
  }

  const Model& model_;
  const Context& context_;
  std::span<const double> centre_;
  LoweredDensity made_;
  continuous::Density& density_;
  Statements statements_;
  Relevance relevance_;
  TermTranslator translator_;
};

// Only at the end, since until then a value shows that its variable is observed.
void add_start(const Model& model, const Evidence& start, continuous::Density& density) {
  for (const Variable& variable : model.variables) {
    VarId v = variable.range.first;
    for (const double value : start.values(variable)) {
      if (density.roles[v] == Role::hidden) density.values[v] = value;
      ++v;
    }
  }
}

}  // namespace
}  // namespace semantics

LoweredDensity lower_density(const Model& model, const Evidence& evidence,
                             const DensityTargets& targets, const Context& context) {
  const MemoryAccount account;
  const SmallPages small_pages;
  require_numbers(model, evidence, context);
  require_fitted(model);
  LoweredDensity lowered;
  semantics::ErrorList().run(
      [&] { lowered = semantics::DensityAssembler(model, evidence, targets, context).assemble(); });
  if (targets.start != nullptr) semantics::add_start(model, *targets.start, lowered.density);
  return lowered;
}

}  // namespace sepset

#include "compiler/lowering/fitting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "compiler/checking/parameters.hpp"
#include "compiler/independence/mutilation.hpp"
#include "compiler/limits.hpp"
#include "compiler/lowering/blocks.hpp"
#include "compiler/lowering/censoring.hpp"
#include "compiler/lowering/factoring.hpp"
#include "compiler/lowering/fitting_helpers.hpp"
#include "compiler/lowering/fitting_sums.hpp"
#include "compiler/lowering/fitting_support.hpp"
#include "compiler/lowering/fitting_terms.hpp"
#include "compiler/lowering/formula_terms.hpp"
#include "compiler/lowering/gaussian_kernels.hpp"
#include "compiler/lowering/idle_operands.hpp"
#include "compiler/lowering/large_normals.hpp"
#include "compiler/lowering/long_priors.hpp"
#include "compiler/lowering/smoothness.hpp"
#include "runtime/formula/symbol.hpp"
#include "runtime/learning/parameter_bounds.hpp"
#include "runtime/support/units.hpp"

namespace sepset {
namespace semantics {
namespace {

using learning::Factors;

bool is_whole_line(const Domain& domain) {
  return !domain.finite() && domain.kind() != Domain::Kind::integer &&
         domain.simplex_parts() == nullptr && domain.low() < 0;
}

class ProblemBuilder {
 public:
  ProblemBuilder(const Model& model, const Context& context, bool sums_rows)
      : model_(model), context_(context), sums_rows_(sums_rows), problem_(made_.problem) {}

  void add_parameters() {
    for (const Parameter& parameter : model_.parameters) {
      problem_.blocks.push_back(parameter.block);
      if (parameter.start.empty()) continue;
      problem_.start.resize(model_.parameters.back().block.end(), kNaN);
      std::ranges::copy(parameter.start, &problem_.start[parameter.block.first]);
    }
  }

  void add_variables(const Evidence& evidence, std::span<const VarId> case_columns,
                     const VarRanges& given) {
    evidence_ = &evidence;
    has_cases_ = !case_columns.empty();
    const VarId count = model_.variable_count();
    context_.require_memory(static_cast<double>(count) * (sizeof(double) + sizeof(State) + 1),
                            "listing the variables of a fit");
    problem_.cardinality.reserve(count);
    problem_.evidence.resize(count, kNaN);
    for (const Variable& variable : model_.variables) {
      problem_.arrays.push_back(block_for(variable));
      problem_.cardinality.resize(variable.range.end(), variable.domain.size());
      problem_.real.resize(variable.range.end(), is_whole_line(variable.domain));
      std::ranges::copy(evidence.values(variable),
                        problem_.evidence.begin() + variable.range.first);
    }
    observed_.resize(count);
    for (VarId v = 0; v < count; ++v) observed_[v] = !std::isnan(problem_.evidence[v]);
    for (const VarId v : case_columns) observed_[v] = true;
    inlined_.emplace(model_, [&](VarId v) { return is_observed(v); });

    problem_.given.resize(count);
    for (VarId v = 0; v < count; ++v)
      problem_.given[v] = observed_[v] && problem_.cardinality[v] == 0;
    for (const Term& term : model_.terms) {
      undirected_ = undirected_ || term.kind == Term::Kind::undirected;
      if ((term.kind != Term::Kind::conditional && !defines_number(term)) ||
          problem_.cardinality[term.scope.back()[0]] > 0) {
        continue;
      }
      for_each_scope(std::span(term.scope).last(term.children()), term.count,
                     [&](std::size_t, std::span<const VarId> children) {
                       for (const VarId v : children) problem_.given[v] = false;
                     });
    }
    for_each_variable(given, [&](VarId v) { problem_.given[v] = true; });
    for (const auto& [v, weights] : evidence.likelihoods()) {
      if (evidence.wordings().contains(v)) {
        add_restriction(v, weights);
        continue;
      }
      add({.scope = {IndexColumn::single(v)},
           .tables = Tables::shared(Tables::Scale::weight, {weights.begin(), weights.end()})},
          nullptr);
    }
  }

  void add_conditions(const Evidence& evidence, ErrorList& errors) {
    const std::vector<Condition>& conditions = evidence.conditions();
    const std::vector<std::shared_ptr<const Term>> terms =
        terms_of_conditions(model_, conditions, [&](VarId v) { return is_observed(v); });
    require_censored_unread(model_, evidence, [&](VarId v) { return is_observed(v); });
    for (std::size_t c = 0; c < terms.size(); ++c) {
      if (!terms[c]) continue;
      for (const Term& term : (*inlined_)(*terms[c]))
        errors.attempt([&] { add_condition(conditions[c], term); });
    }
  }

  // A condition is to be explained, and so must not count in the normalizing constant as a
  // `require` would. It becomes `witness := condition`, with the witness observed.
  void add_condition(const Condition& condition, const Term& lowered) {
    const bool censored = lowered.expression->meaning == TermExpression::Meaning::energy;
    if (on_parameter((censored ? *condition.term : lowered).expression->formula)) {
      fail(condition.term->span, "a fit cannot rest on a condition that depends on a parameter",
           "after a query's bar, it counts only once the fit is done");
    }
    const auto arena = std::make_shared<Arena>();
    TermExpression expression = *lowered.expression;
    const formula::Symbol own(*arena, expression.formula, origin_of(expression.span));
    const formula::Symbol witness = own.with(arena->leaf(Op::child, 0));
    expression.formula = (censored ? of(Op::select, witness, own, -ln(-of(Op::expm1, -own)))
                                   : of(Op::equal, own, witness))
                             .value;
    if (!censored) expression.meaning = TermExpression::Meaning::weight;
    expression.arenas.push_back(arena);
    const auto term = std::make_shared<Term>(lowered);
    term->kind = censored ? Term::Kind::conditional : Term::Kind::deterministic;
    term->scope.push_back(new_witness(condition.term->scope));
    term->expression = std::make_shared<const TermExpression>(std::move(expression));
    problem_.owners.push_back(term);
    add_term(*term);
  }

  static void require_small_normal(const Term& term) {
    if (!is_large_normal(term)) return;
    fail(term.expression->span,
         fmt::format("a MultiNormal of {} dimensions is past the limit of {} in a fit, which "
                     "writes out its Cholesky factor",
                     term.expression->multi_normal.value().y.size(), limits::kNormalDimensions),
         "make the covariance's parameters constants and compare their values by log_z(), or fit "
         "on fewer dimensions; a parameter of the mean can be a 'var'");
  }

  void add_statement(const Term& statement) {
    require_small_normal(statement);
    if (!statement.expression) return add_term(statement);
    const auto terms = std::make_shared<const std::vector<Term>>((*inlined_)(statement));
    problem_.owners.push_back(terms);
    for (const Term& term : *terms) {
      if (!sums_rows_ || !add_summed(term)) add_term(term);
    }
  }

  // The sums stand for the rows, and explain witnesses in place of the children. So the children
  // must have no part in the normalizing constant.
  bool add_summed(const Term& term) {
    if (has_cases_ || !has_shared_parents(term, problem_) || is_read_elsewhere(term)) return false;
    Selection seen;
    Selection blank;
    for (std::uint32_t i = 0; i < term.count; ++i) {
      if (problem_.given[term.scope.back()[i]]) return false;
      (is_observed(term.scope.back()[i]) ? seen : blank).push_back(i);
    }
    if (seen.empty()) return false;
    const auto parts = std::make_shared<std::vector<Term>>(1, select_instances(term, seen));
    if (!blank.empty()) parts->push_back(select_instances(term, blank));
    const Term& rows = parts->front();
    auto sums = summed_factors(model_, *evidence_, rows, arena_for(rows), context_);
    if (!sums) return false;
    made_.has_summed_rows = true;
    problem_.owners.push_back(parts);
    for (Factors& factors : *sums) {
      factors.scope.push_back(new_witnesses(factors.count, false));
      factors.children = 1;
      add(std::move(factors), &rows);
    }
    add({.count = rows.count, .scope = {rows.scope.back()}, .children = 1}, &rows);
    if (!blank.empty()) add_term(parts->back());
    return true;
  }

  [[nodiscard]] bool is_read_elsewhere(const Term& term) const {
    const std::size_t child = model_.declaration_of(term.scope.back()[0]);
    return std::ranges::any_of(model_.terms, [&](const Term& other) {
      const auto is_child = [&](const IndexColumn& column) {
        return model_.declaration_of(column[0]) == child;
      };
      return !(other.has_child() && is_child(other.scope.back())) &&
             std::ranges::any_of(other.scope, is_child);
    });
  }

  void add_term(const Term& term) {
    context_.throw_if_stopped();
    if (defines_number(term)) {
      add_definition(term);
    } else if (term.tables) {
      add({term.count, term.scope, term.children(), term.tables}, &term);
    } else if (term.expression) {
      const auto parts = std::make_shared<const std::vector<Term>>(
          without_idle_operands(term, [&](VarId v) { return !is_observed(v); }, context_));
      if (!parts->empty()) problem_.owners.push_back(parts);
      for (const Term& part : parts->empty() ? std::span(&term, 1) : std::span(*parts)) {
        Arena& arena = arena_for(part);
        for (const Scalar piece : pieces_of(part, arena)) add_piece(part, piece, arena);
      }
    }
  }

  void add_prior(const Term& prior) {
    require_small_normal(prior);
    Arena& arena = arena_for(prior);
    for (Factors& part :
         with_addends_as_plates(factors_of(prior, prior.expression->formula, arena), arena))
      problem_.priors.push_back(std::move(part));
  }

  FittingProblem finish() { return std::move(made_); }

 private:
  void add(Factors factors, const Term* origin) {
    problem_.factors.push_back(std::move(factors));
    made_.origins.push_back(origin);
  }

  void add_definition(const Term& term) {
    Term residual = term;
    residual.kind = Term::Kind::conditional;  // which may be smooth
    Arena& arena = arena_for(residual);
    const IndexColumn& child = term.scope.back();
    bool observed = true;
    for (std::size_t i = 0; i < term.count; ++i) observed = observed && is_observed(child[i]);
    const Scalar value = term.expression->formula;
    Factors factors = factors_of(
        term, observed ? as_observed(value, model_.variable_of(child[0]).domain) : value, arena);
    factors.energy =
        arena.make(Op::subtract, {arena.leaf(Op::axis, term.scope.size() - 1), factors.energy});
    factors.is_definition = true;
    add(std::move(factors), &term);
  }

  // What is known of given variables is given too.
  IndexColumn new_witness(std::span<const IndexColumn> scope) {
    return new_witnesses(1, std::ranges::all_of(scope, [&](const IndexColumn& column) -> bool {
                           return problem_.given[column[0]];
                         }));
  }

  IndexColumn new_witnesses(std::size_t count, bool given) {
    const auto v = static_cast<VarId>(problem_.cardinality.size());
    problem_.arrays.push_back({{v, static_cast<VarId>(count)}, 2});
    problem_.cardinality.resize(v + count, 2);
    problem_.evidence.resize(v + count, 1);
    problem_.given.resize(v + count, given);
    observed_.resize(v);
    observed_.resize(v + count, true);
    return IndexColumn::affine(v, count == 1 ? 0 : 1);
  }

  // A condition on one variable, with a weight of 0 or 1 for each state.
  void add_restriction(VarId v, std::span<const double> weights) {
    Buffer<double> table;
    for (const double weight : weights) table.insert(table.end(), {1 - weight, weight});
    const IndexColumn column = IndexColumn::single(v);
    add({.scope = {column, new_witness({&column, 1})},
         .children = 1,
         .tables = Tables::shared(Tables::Scale::weight, std::move(table))},
        nullptr);
  }

  Arena& arena_for(const Term& term) {
    require_smooth(model_, term);
    const auto arena = std::make_shared<Arena>();
    problem_.owners.push_back(term.expression);
    problem_.owners.push_back(arena);
    return *arena;
  }

  static std::vector<std::uint32_t> places_of(const Term& term, Scalar piece) {
    if (!term.has_child()) return columns_of(piece, *term.expression);
    std::vector<std::uint32_t> all(term.scope.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  // Every node is made anew, so that equal ones are one node even if they were declared apart.
  // The checks that a parameter's space makes idle are left out.
  Scalar over_axes(const Term& term, Scalar formula, std::span<const std::uint32_t> places,
                   Arena& arena) const {
    formula = arena.rewrite(formula, [&](const Node& node, std::span<const Scalar> operands) {
      if (node.op == Op::child) return arena.leaf(Op::axis, places.size() - 1);
      if (node.op == Op::variable) {
        const auto at = std::ranges::lower_bound(places, term.expression->columns.at(&node));
        return arena.leaf(Op::axis, at - places.begin());
      }
      if (node.op <= Op::failure) return Scalar(&node);
      Node copy = node;
      copy.operands = operands;
      return arena.make(copy);
    });
    if (!on_parameter(formula)) return formula;
    return formula::without_idle_checks(arena, formula, [&](const Node& node) {
      return node.op == Op::parameter ? bounds_of(model_.parameters[node.slot].block.space)
                                      : formula::Bounds();
    });
  }

  Factors factors_of(const Term& term, Scalar piece, Arena& arena) const {
    const TermExpression& expression = *term.expression;
    const std::vector<std::uint32_t> places = places_of(term, piece);
    Factors factors{.count = term.count,
                    .children = term.children(),
                    .energy = over_axes(term, piece, places, arena),
                    .inputs = expression.instances.inputs,
                    .normalize = expression.meaning == TermExpression::Meaning::unnormalized &&
                                 expression.truncated};
    for (const std::uint32_t c : places) factors.scope.push_back(term.scope[c]);
    if (const auto& parts = expression.multi_normal; parts && term.has_child()) {
      factors.multi_normal = {parts->y, parts->mean, parts->covariance};
      auto& [y, mean, covariance] = *factors.multi_normal;
      for (std::vector<Scalar>* list : {&y, &mean, &covariance}) {
        for (Scalar& part : *list) part = over_axes(term, part, places, arena);
      }
    }
    if (expression.meaning < TermExpression::Meaning::value) {
      factors.energy =
          arena.make(Op::negate, {arena.make(Op::log, {factors.energy}, expression.span)});
    }
    return factors;
  }

  // A table over the finite columns in which some variable is not `known`.
  [[nodiscard]] Space table_over(const Factors& factors, FunctionRef<bool(VarId)> known) const {
    Space table;
    for (std::uint32_t c = 0; c < factors.scope.size(); ++c) {
      const State size = problem_.cardinality[factors.scope[c][0]];
      bool hidden = false;
      for (std::size_t i = 0; i < factors.count && size > 0 && !hidden; ++i)
        hidden = !known(factors.scope[c][i]);
      if (hidden) table.axes.push_back({c, size});
    }
    return table;
  }

  [[nodiscard]] bool is_observed(VarId v) const { return v < observed_.size() && observed_[v]; }

  // The normalizing constant of an undirected model sums over what is observed, too.
  [[nodiscard]] bool needs_helpers(const Factors& factors) const {
    return factors.children <= 1 && is_wide(table_over(factors, [](VarId) { return false; })) &&
           is_wide(table_over(factors, [&](VarId v) {
             return is_observed(v) && (!undirected_ || problem_.given[v]);
           }));
  }

  std::vector<Scalar> pieces_of(const Term& term, Arena& arena) const {
    const TermExpression& expression = *term.expression;
    if (term.has_child() || term.scope.size() < 2) return {expression.formula};
    const auto table = [&](Scalar piece) {
      Space space;
      for (const std::uint32_t c : columns_of(piece, expression)) {
        const State size = problem_.cardinality[term.scope[c][0]];
        if (size > 0) space.axes.push_back({c, size});
      }
      return space;
    };
    const auto wide = [&](Scalar piece) { return is_wide(table(piece)); };
    const auto modest = [&](Scalar piece) {
      // An infinite factor cannot be multiplied out, since inf * 0 is no number.
      const auto is_infinite = [](Scalar s) { return s.constant() && std::isinf(s.value); };
      const auto has_infinity = [&](const Node* node) {
        return node->op == Op::gather
                   ? std::ranges::any_of(node->array().values, is_infinite)
                   : node->op != Op::less && std::ranges::any_of(node->inputs(), is_infinite);
      };
      return !wide(piece) && !is_infinite(piece) &&
             std::ranges::none_of(Order(piece).nodes, has_infinity);
    };
    return parts_of(arena, expression, {wide, modest});
  }

  void add_piece(const Term& term, Scalar piece, Arena& arena) {
    Factors whole = factors_of(term, piece, arena);
    // A row is normalized over all its states, but a pattern has no place for an observed child.
    bool has_seen_child = false;
    for (std::size_t i = 0; i < term.count && whole.normalize; ++i)
      has_seen_child = has_seen_child || is_observed(term.scope.back()[i]);
    if (!has_seen_child) find_support(whole, problem_, arena, context_);
    if (whole.support || !needs_helpers(whole)) {
      add(std::move(whole), &term);
      return;
    }
    std::optional<TermExpression::Off> off = term.expression->off;
    if (off)
      off->log_probability = over_axes(term, off->log_probability, places_of(term, piece), arena);
    std::vector<Factors> chain = off ? noisy_or_chain(whole, *off, arena, problem_)
                                     : helper_chains(whole, term.span, arena, problem_, context_);
    if (chain.empty()) chain.push_back(std::move(whole));
    for (Factors& link : chain) {
      require_table(term, link);
      add(std::move(link), &term);
    }
  }

  void require_table(const Term& term, const Factors& factors) const {
    const Space table = table_over(factors, [&](VarId v) { return is_observed(v); });
    if (table.entries() <= limits::kTableEntries) return;
    const Location place = locate(term.span);
    throw NoAnswer(
        NoAnswer::Reason::too_large,
        fmt::format(
            "to be fitted, the term at {}:{}:{} needs a table of {} entries over {} "
            "unobserved variables, past the limit of {}; write it as smaller terms, or keep "
            "its parameters outside its sums, as in 'a + b * sum(x)'",
            place.file, place.line, place.column, format_count(table.entries()), table.axes.size(),
            format_count(limits::kTableEntries)));
  }

  const Model& model_;
  const Context& context_;
  bool sums_rows_;
  const Evidence* evidence_ = nullptr;
  bool has_cases_ = false;
  FittingProblem made_;
  learning::Problem& problem_;
  std::vector<bool> observed_;  // by the evidence, or by some case
  std::optional<FittingTerms> inlined_;
  bool undirected_ = false;  // some term is
};

}  // namespace
}  // namespace semantics

FittingProblem lower_for_fitting(const Model& model, const Evidence& evidence,
                                 std::span<const VarId> case_columns, const VarRanges& given,
                                 const Context& context, bool sums_rows) {
  for (const Term& term : model.terms) {
    semantics::require_few_pairs(term,
                                 "a fit needs them, so give the model's numbers as constants");
  }
  require_numbers(model, evidence, context);
  semantics::ProblemBuilder builder(model, context, sums_rows);
  builder.add_parameters();
  builder.add_variables(evidence, case_columns, given);
  semantics::ErrorList errors;
  errors.run([&] {
    for (const Term& term : model.terms) errors.attempt([&] { builder.add_statement(term); });
    builder.add_conditions(evidence, errors);
    for (const Term& prior : model.priors) errors.attempt([&] { builder.add_prior(prior); });
  });
  return builder.finish();
}

}  // namespace sepset

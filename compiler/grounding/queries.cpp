#include "compiler/grounding/queries.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/grounding/givens.hpp"
#include "compiler/grounding/quantities.hpp"
#include "compiler/grounding/start.hpp"
#include "compiler/grounding/terms.hpp"
#include "compiler/limits.hpp"
#include "compiler/model/engine_settings.hpp"
#include "compiler/queries/kinds.hpp"
#include "compiler/queries/time_axis.hpp"
#include "runtime/support/units.hpp"

namespace sepset::semantics {
namespace {

using Arguments = QueryKind::Arguments;
using Setting = QueryKind::Setting;

void add_targets(Specializer& s, const Value& value, std::vector<Target>& targets) {
  s.session.charge(1, value.span);
  if (const auto* list = value.as<List>()) {
    for (const Value& item : list->items->values) add_targets(s, item, targets);
    return;
  }
  const Variables variables = named_variables(s, value, "a target");
  const std::size_t declaration = variables.declared->position;
  if (variables.depth == 0) {
    targets.push_back({declaration});
    return;
  }
  const auto count = static_cast<VarId>(product_of(variables.shape()));
  s.session.charge(count, value.span);
  const VarId first = s.session.model().variables[declaration].range.first +
                      static_cast<VarId>(variables.offset.value) * count;
  for (VarId v = first; v < first + count; ++v) targets.push_back({declaration, v});
}

void add_targets(Specializer& s, const ast::Expr& expr, std::vector<Target>& targets) {
  const std::size_t before = targets.size();
  const Value value = evaluate(s, expr, nullptr);
  const bool empty_list = value.is<Array>() && is_sequence(value) && length_of(s, value) == 0;
  if (!empty_list) add_targets(s, value, targets);
  if (targets.size() == before) fail(expr.span, "this names no variable");
}

void require_arguments(const ast::Question& question, std::size_t count, std::string_view example) {
  if (question.arguments.size() == count) return;
  constexpr std::string_view kCounts[] = {"no argument", "one argument", "two arguments"};
  fail(question.arguments.size() > count ? question.arguments[count].span : question.span,
       fmt::format("'{}' takes {}", question.kind.text, kCounts[count]), std::string(example));
}

void add_intervened(Specializer& s, const ast::Call& call, std::vector<Target>& targets) {
  if (call.arguments.empty()) fail(call.function.span, "do(...) needs a variable");
  for (const ast::Argument& argument : call.arguments) {
    if (argument.name || argument.subject) {
      fail(argument.value->span,
           "separation depends on which variables are set, not on their values",
           "list the variable alone, as in do(x)");
    }
    add_targets(s, *argument.value, targets);
  }
}

SeparationQuestion separation_of(Specializer& s, const ast::Question& question) {
  require_arguments(question, 2, "several variables go in a list: separated([a, b], c | d)");
  SeparationQuestion separation;
  add_targets(s, question.arguments[0], separation.left);
  add_targets(s, question.arguments[1], separation.right);
  for (const ast::Given& given : question.given) {
    if (given.value) {
      fail(given.value->span,
           "separation depends on which variables are given, not on their values",
           "list the variable alone");
    }
    const auto* word = std::get_if<ast::Identifier>(&given.subject.node);
    if (const ast::Call* call = as_intervention(s.session, given)) {
      add_intervened(s, *call, separation.intervened);
    } else if (word == nullptr || word->name != "observed") {
      add_targets(s, given.subject, separation.given);
    } else if (s.session.model().find(word->name)) {
      fail(given.subject.span,
           "'observed' is both a variable and the word for all that is observed",
           "write [observed] for the variable");
    } else {
      separation.given_observed = true;
    }
  }
  return separation;
}

void require_answerable(const Variable& variable, const QueryKind& kind, Span span) {
  const Domain& domain = variable.domain;
  const bool takes_numbers = kind.arguments == Arguments::numeric_targets ||
                             kind.setting == Setting::count || kind.setting == Setting::on;
  if (!takes_numbers && domain.kind() >= Domain::Kind::real) {
    fail(span,
         fmt::format("'{}' is {}, but a target of {} needs a finite domain", variable.name,
                     domain.describe(), kind.name),
         fmt::format("ask for summary({})", variable.name));
  }
  if (kind.arguments == Arguments::numeric_targets && domain.kind() == Domain::Kind::named) {
    const bool sites = domain.grid() != nullptr;
    fail(span,
         fmt::format("'{}' has {} states, so it has no {}", variable.name,
                     sites ? "sites for" : "named", kind.name),
         sites ? "ask for that of its '.row' or '.col'" : "ask for its marginals, or for mpm");
  }
}

void add_answerable_targets(Specializer& s, std::span<const ast::Expr> arguments, Query& query) {
  const QueryKind& kind = about(query.kind);
  for (const ast::Expr& argument : arguments) {
    if (kind.setting == Setting::count && std::holds_alternative<ast::Number>(argument.node)) {
      fail(argument.span, "a number is no target",
           fmt::format("write 'count = {}'", argument.span.text()));
    }
    const std::size_t before = query.targets.size();
    add_targets(s, argument, query.targets);
    for (std::size_t t = before; t < query.targets.size(); ++t) {
      require_answerable(s.session.model().variables[query.targets[t].variable], kind,
                         argument.span);
    }
  }
}

std::string_view setting_name(const QueryKind& kind) {
  constexpr std::string_view kNames[] = {"", "count", "about", "on"};
  return kNames[static_cast<std::size_t>(kind.setting)];
}

// `sample(x | y = true, count = 5)`: after the bar it is still the setting, unless it is a
// variable.
bool is_setting(Specializer& s, const ast::Given& given, const QueryKind& kind) {
  const auto* word = std::get_if<ast::Identifier>(&given.subject.node);
  return kind.setting != Setting::none && given.value && word != nullptr &&
         word->name == setting_name(kind) && !s.session.model().find(word->name);
}

void set_setting(Specializer& s, const ast::Expr& value, Query& query) {
  const QueryKind& kind = about(query.kind);
  if (kind.setting == Setting::on) {
    add_targets(s, value, query.on);
  } else if (kind.setting == Setting::about) {
    add_targets(s, value, query.about);
    for (const Target& target : query.about) {
      require_answerable(s.session.model().variables[target.variable], kind, value.span);
    }
  } else {
    const double count = as_count(s, evaluate(s, value, nullptr), "'count'");
    if (count < 1 || count > limits::kPlateSize) {
      fail(value.span,
           fmt::format("'count' must be between 1 and {}", format_count(limits::kPlateSize)));
    }
    query.count = static_cast<std::size_t>(count);
  }
}

[[noreturn]] void refuse_setting(Specializer& s, const ast::Name& name, const QueryKind& kind) {
  std::string hint = "evidence goes after a bar: (targets | x = value)";
  if (s.session.model().find(name.text)) {
    if (kind.arguments == Arguments::numeric_targets) {
      fail(name.span, fmt::format("'{} = ...' is neither a condition nor evidence here", name.text),
           "'==' compares; evidence goes after a bar: (targets | x = value)");
    }
    if (kind.arguments == Arguments::event) hint = "'==' compares; evidence goes after a bar";
  } else if (name.text != "evidence") {
    hint = kind.setting == Setting::none ? "an engine's options go after 'using'"
                                         : fmt::format("it has '{}'", setting_name(kind));
  }
  fail(name.span, fmt::format("'{}' has no setting '{}'", kind.name, name.text), hint);
}

// `1`, `yes` or `-x0`: as a target, it is more likely evidence or an option in the wrong place.
bool is_plain_value(Specializer& s, const ast::Expr& expr) {
  if (const auto* unary = std::get_if<ast::Unary>(&expr.node))
    return is_plain_value(s, *unary->operand);
  if (std::holds_alternative<ast::Identifier>(expr.node))
    return (dependence_of(evaluate(s, expr, nullptr)) & kState) == 0;
  return std::holds_alternative<ast::Number>(expr.node) ||
         std::holds_alternative<ast::NumberList>(expr.node) ||
         std::holds_alternative<ast::Boolean>(expr.node) ||
         std::holds_alternative<ast::String>(expr.node);
}

// A target that is listed twice counts once, but two different ones cannot share a key.
void drop_repeats(std::vector<std::shared_ptr<const Quantity>>& quantities) {
  std::unordered_map<std::string, std::shared_ptr<const Quantity>> seen;
  std::erase_if(quantities, [&](const std::shared_ptr<const Quantity>& quantity) {
    const auto [first, fresh] = seen.try_emplace(quantity->name, quantity);
    const Quantity& other = *first->second;
    if (other.target != quantity->target ||
        (!other.target && other.span.text() != quantity->span.text())) {
      fail(quantity->span, fmt::format("two targets are called '{}'", quantity->name));
    }
    return !fresh;
  });
}

// Variables and expressions, named or not. Variables alone get no quantities, unless `always`.
void add_numeric_targets(Specializer& s, const ast::Question& question, bool always, Query& query) {
  std::vector<std::pair<const ast::Expr*, const ast::Name*>> written;
  written.reserve(question.arguments.size() + question.settings.size());
  for (const ast::Expr& argument : question.arguments) written.emplace_back(&argument, nullptr);
  for (const ast::Setting& named : question.settings) {
    if (is_plain_value(s, named.value)) refuse_setting(s, named.name, about(query.kind));
    written.emplace_back(&named.value, &named.name);
  }
  std::ranges::sort(written, {}, [](const auto& one) { return one.first->span.begin; });
  std::vector<std::optional<Quantity>> expressions;
  std::vector<std::size_t> ends;  // of each one's variables among the targets
  for (const auto& [expr, name] : written) {
    expressions.push_back(is_plain_value(s, *expr) ? std::nullopt
                                                   : ground_quantity(s.session, *expr, name));
    if (!expressions.back()) add_answerable_targets(s, {expr, 1}, query);
    always = always || expressions.back();
    ends.push_back(query.targets.size());
  }
  const auto add = [&](Quantity quantity) {
    query.quantities.push_back(std::make_shared<const Quantity>(std::move(quantity)));
  };
  for (std::size_t k = 0, t = 0; always && k < written.size(); ++k) {
    if (expressions[k]) add(std::move(*expressions[k]));
    for (; t < ends[k]; ++t) add(quantity_of(s.session, query.targets[t], written[k].first->span));
  }
  drop_repeats(query.quantities);
}

void add_settings(Specializer& s, const ast::Question& question, Query& query) {
  const QueryKind& kind = about(query.kind);
  if (kind.arguments == Arguments::numeric_targets) return;  // there, a name is a target's
  bool seen = false;
  const auto set_once = [&](Span name, const ast::Expr& value) {
    if (std::exchange(seen, true))
      fail(name, fmt::format("'{}' is given twice", setting_name(kind)));
    set_setting(s, value, query);
  };
  for (const ast::Setting& setting : question.settings) {
    if (kind.setting == Setting::none || setting.name.text != setting_name(kind))
      refuse_setting(s, setting.name, kind);
    set_once(setting.name.span, setting.value);
  }
  for (const ast::Given& given : question.given) {
    if (is_setting(s, given, kind)) set_once(given.subject.span, *given.value);
  }
}

Evidence evidence_of(Specializer& s, const ast::Question& question, const QueryKind& kind) {
  std::vector<Finding> findings;
  for (const ast::Given& given : question.given) {
    if (!is_setting(s, given, kind)) findings.push_back({&given});
  }
  return ground_evidence(s, findings);
}

void add_arguments(Specializer& s, const ast::Question& question, bool asserted, Query& query) {
  const QueryKind& kind = about(query.kind);
  switch (kind.arguments) {
    case Arguments::two_sides:
      query.separation = separation_of(s, question);
      return;
    case Arguments::variables:
      if (!question.given.empty()) {
        fail(question.given[0].subject.span,
             fmt::format("a {} does not depend on evidence", kind.name));
      }
      if (question.arguments.empty())
        fail(question.span, fmt::format("'{}' needs a variable", kind.name));
      for (const ast::Expr& argument : question.arguments) add_targets(s, argument, query.targets);
      return;
    case Arguments::none:
      require_arguments(question, 0,
                        fmt::format("evidence goes after a bar: {}(| a = yes)", kind.name));
      break;
    case Arguments::event:
      require_arguments(question, 1, "join conditions with 'and' or 'or'");
      query.event = std::make_shared<const Term>(ground_event(s, question.arguments[0]));
      break;
    case Arguments::targets:
      add_answerable_targets(s, question.arguments, query);
      break;
    case Arguments::numeric_targets:
      add_numeric_targets(s, question, asserted, query);
      break;
  }
  query.evidence = evidence_of(s, question, kind);
}

void check_filtered(const Model& model, const Query& query) {
  std::ignore = TimeAxis(model, query);
  const auto is_finite = [&](const Target& t) {
    return model.variables[t.variable].domain.finite();
  };
  if (std::ranges::any_of(query.targets, is_finite) &&
      !std::ranges::all_of(query.targets, is_finite)) {
    fail(query.span, "'filtered' gives either marginals of states or summaries of numbers",
         "ask for each in a query of its own");
  }
}

Query::Kind kind_of(const ast::Name& name) {
  if (const QueryKind* found = find_query_kind(name.text)) return found->kind;
  const std::vector<std::string_view> known = query_kind_names();
  const std::string hint =
      spelling_hint(name.text, std::vector<std::string>(known.begin(), known.end()));
  fail(name.span, fmt::format("unknown kind of query '{}'", name.text),
       hint.empty() ? fmt::format("the kinds are {}", fmt::join(known, ", ")) : hint);
}

EngineSetting setting_of(Specializer& s, const ast::Setting& option) {
  EngineSetting setting{option.name.text, 0.0, option.name.span, option.value.span};
  const Value value = evaluate(s, option.value, nullptr);
  if (value.is<Bare>() || value.is<Text>() || value.is<Variables>()) {
    setting.value = show(value);
    return setting;
  }
  const double number = s.demand(as_number(s, value), value.span, "an engine's option");
  if (value.is<Number>() && value.as<Number>()->boolean) {
    setting.value = number != 0;
  } else {
    setting.value = number;
  }
  return setting;
}

NumericClaim::Relation relation_of(const ast::Assert& assertion) {
  using enum NumericClaim::Relation;
  const bool negated = assertion.negated;
  switch (assertion.relation) {
    case ast::Op::less:
      return negated ? at_least : less;
    case ast::Op::less_equal:
      return negated ? greater : at_most;
    case ast::Op::greater:
      return negated ? at_most : greater;
    case ast::Op::greater_equal:
      return negated ? less : at_least;
    default:
      return negated == (assertion.relation == ast::Op::equal) ? unequal : equal;
  }
}

NumericClaim claim_of(Specializer& s, const ast::Assert& assertion) {
  using enum Query::Kind;
  const ast::Question& question = assertion.question;
  const Query::Kind kind = kind_of(question.kind);
  if (kind != probability && kind != log_z && kind != mean) {
    fail(question.kind.span, fmt::format("'{}' cannot be asserted", question.kind.text),
         "an assertion is on separated, probability, log_z or mean");
  }
  if (!assertion.bound) {
    fail(question.span, "a number cannot be asserted by itself",
         fmt::format("compare it with a constant: assert {}(...) < 0.01", question.kind.text));
  }
  Query query{.name = std::string(question.span.text()), .kind = kind, .span = question.span};
  add_settings(s, question, query);
  add_arguments(s, question, true, query);
  if (kind == mean && (query.quantities.size() != 1 || !query.quantities[0]->axes.empty())) {
    fail(question.span, "an assertion is on the mean of one number",
         "name one variable or element, or combine them, as in mean(max(x))");
  }
  if (assertion.engine) query.engine = ground_engine(s.session, *assertion.engine);

  const Value bound = evaluate(s, *assertion.bound, nullptr);
  const Scalar number = as_number(s, bound);
  require_known(number.depends(), bound.span, "an assertion's bound");
  if (bound.is<Number>() && bound.as<Number>()->boolean) {
    fail(bound.span, "the bound must be a number, but this is a condition",
         "each comparison needs an 'assert' of its own");
  }
  return {std::move(query), relation_of(assertion), s.demand(number, bound.span, {})};
}

}  // namespace

Query ground_query(Session& session, const ast::Query& written) {
  const ast::Question& question = written.question;
  Specializer s(session, std::make_shared<const Frame>());
  Query query{.name = written.name.text, .kind = kind_of(question.kind), .span = question.span};
  add_settings(s, question, query);
  add_arguments(s, question, false, query);
  if (query.kind == Query::Kind::filtered) check_filtered(session.model(), query);
  if (written.engine) {
    if (!about(query.kind).task) {
      fail(written.engine->name.span,
           fmt::format("'{}' is answered from the graph, by no engine", question.kind.text));
    }
    query.engine = ground_engine(session, *written.engine, true);
  }
  return query;
}

void ask_for_defined_sums(Session& session, std::span<Query> queries) {
  const auto is_plain_mean = [](const Query& query) {
    return query.kind == Query::Kind::mean && query.quantities.empty();
  };
  if (std::ranges::none_of(queries, is_plain_mean)) return;
  const Model& model = session.model();
  std::vector<bool> defined(model.variables.size());
  for (const Term* definition : definitions_by_sums(model))
    defined[model.declaration_of(definition->scope.back()[0])] = true;
  const auto is_defined = [&](const Target& target) -> bool { return defined[target.variable]; };
  for (Query& query : queries) {
    if (!is_plain_mean(query) || std::ranges::none_of(query.targets, is_defined)) continue;
    for (const Target& target : query.targets) {
      query.quantities.push_back(
          std::make_shared<const Quantity>(quantity_of(session, target, query.span)));
    }
    drop_repeats(query.quantities);
  }
}

Assertion ground_assertion(Session& session, const ast::Assert& assertion, Span span) {
  const ast::Question& question = assertion.question;
  Specializer s(session, std::make_shared<const Frame>());
  if (question.kind.text != about(Query::Kind::separated).name) {
    return {.span = span, .numeric = claim_of(s, assertion)};
  }
  if (assertion.bound) {
    fail(assertion.bound->span, "a separation is true or false, and is compared with nothing",
         "write 'assert separated(...)' or 'assert not separated(...)'");
  }
  if (assertion.engine) {
    fail(assertion.engine->name.span, "'separated' is answered from the graph, by no engine");
  }
  if (!question.settings.empty())
    fail(question.settings[0].name.span, "'separated' has no settings");
  return {separation_of(s, question), !assertion.negated, span};
}

std::vector<Target> ground_targets(Session& session, const ast::Expr& variables) {
  Specializer s(session, std::make_shared<const Frame>());
  std::vector<Target> targets;
  add_targets(s, variables, targets);
  return targets;
}

Engine ground_engine(Session& session, const ast::EngineCall& call, bool of_query) {
  Specializer s(session, std::make_shared<const Frame>());
  std::vector<EngineSetting> settings;
  settings.reserve(call.options.size());
  for (const ast::Setting& option : call.options) {
    if (option.name.text != kStartOption) {
      settings.push_back(setting_of(s, option));
    } else if (!of_query) {
      fail(option.name.span, "a start belongs to a query", "as in 'map() using newton(start = 1)'");
    }
  }
  try {
    return make_engine(call.name.text, call.name.span, settings);
  } catch (const InputError& refusal) {
    fail_if_any(refusal.errors());
    throw;
  }
}

}  // namespace sepset::semantics

#include "compiler/grounding/givens.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/checking/collections.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/grounding/conditions.hpp"
#include "compiler/grounding/evidence_builder.hpp"
#include "compiler/grounding/terms.hpp"

namespace sepset::semantics {
namespace {

[[noreturn]] void refuse_valueless(const ast::Expr& subject, std::string_view what) {
  const bool comparison = std::holds_alternative<ast::Binary>(subject.node);
  fail(subject.span, fmt::format("{} needs a value", what),
       comparison ? "it sets a variable, as in 'x = 1'"
                  : fmt::format("write '{} = ...'", subject.span.text()));
}

void add_interventions(Specializer& s, const ast::Call& call, Span span, EvidenceBuilder& builder) {
  if (call.arguments.empty()) fail(span, "do(...) needs a variable and its value", "do(x = 1)");
  for (const ast::Argument& argument : call.arguments) {
    if (argument.subject) {
      builder.observe(s, *argument.subject, *argument.value, false);
    } else if (argument.name) {
      const ast::Expr subject{ast::Identifier{argument.name->text}, argument.name->span};
      builder.observe(s, subject, *argument.value, false);
    } else {
      refuse_valueless(*argument.value, "an intervention");
    }
  }
}

bool is_two_valued(const Domain& domain) {
  if (domain.kind() == Domain::Kind::named) {
    return domain.size() == 2 && domain.find_text("true") && domain.find_text("false");
  }
  return domain.size() == 2 && domain.find_number(0) && domain.find_number(1);
}

// A variable by itself is a condition only if it is true or false. Otherwise its value is missing.
void require_condition(Specializer& s, const ast::Expr& subject) {
  if (!std::holds_alternative<ast::Identifier>(subject.node) &&
      !std::holds_alternative<ast::Index>(subject.node)) {
    return;
  }
  const Value value = evaluate(s, subject, nullptr);
  const auto* variables = value.as<Variables>();
  if (value.is<List>() || (variables != nullptr &&
                           (is_sequence(value) || !is_two_valued(*variables->declared->domain))))
    refuse_valueless(subject, "evidence");
}

}  // namespace

const ast::Call* as_intervention(const Session& session, const ast::Given& given) {
  const auto* call = std::get_if<ast::Call>(&given.subject.node);
  if (call == nullptr || call->function.text != "do" || given.value) return nullptr;
  const Global* global = session.find("do");
  const ast::FnDecl* function = global != nullptr ? global->function() : nullptr;
  const auto fits = [&](const ast::Argument& argument) {
    return !argument.subject &&
           (!argument.name ||
            std::ranges::count(function->parameters, argument.name->text, &ast::Name::text) > 0);
  };
  return function != nullptr && std::ranges::all_of(call->arguments, fits) ? nullptr : call;
}

Evidence ground_evidence(Specializer& s, std::span<const Finding> findings, Evidence layer) {
  const Model& model = s.session.model();
  EvidenceBuilder interventions(model, EvidenceBuilder::Mode::intervening);
  EvidenceBuilder observations(model);
  std::vector<Condition> conditions;
  for (const Finding& finding : findings) {
    const ast::Given& given = *finding.given;
    if (const ast::Call* call = as_intervention(s.session, given)) {
      add_interventions(s, *call, given.subject.span, interventions);
    } else if (given.value) {
      (finding.intervenes ? interventions : observations)
          .observe(s, given.subject, *given.value, !finding.intervenes);
    } else if (finding.intervenes) {
      refuse_valueless(given.subject, "an intervention");
    } else {
      require_condition(s, given.subject);
      conditions.push_back({std::make_shared<const Term>(ground_event(s, given.subject)),
                            std::string(given.subject.span.text()), finding.source});
    }
  }
  layer = observations.finish(interventions.finish(std::move(layer)));
  impose(std::move(conditions), model, layer, s.session.context());
  return layer;
}

}  // namespace sepset::semantics

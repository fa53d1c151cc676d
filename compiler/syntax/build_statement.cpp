#include "compiler/syntax/build.hpp"

namespace sepset::syntax {

ast::Statement TreeBuilder::statement(Parser::StatementContext* node) {
  if (auto* part = node->term()) return term(part);
  if (auto* part = node->binding()) return binding(part);
  if (auto* part = node->constant()) return constant(part);
  if (auto* part = node->unknowns()) return {unknowns(part), span(part)};
  if (auto* part = node->variables()) return {variables(part), span(part)};
  if (auto* part = node->plate()) return {plate(part), span(part)};
  if (auto* part = node->inclusion()) {
    return {ast::Import{{unquoted(span(part->path)), span(part->path)}}, span(part)};
  }
  if (auto* part = node->function()) {
    return {ast::FnDecl{name(part->name), each(part->parameters, &TreeBuilder::name),
                        expression(part->expression())},
            span(part)};
  }
  if (auto* part = node->potential()) {
    using enum ast::Potential::Kind;
    const Kind keyword = kind(part->keyword);
    const auto which = keyword == Kind::Factor   ? factor
                       : keyword == Kind::Energy ? energy
                                                 : require;
    return {ast::Potential{which, expression(part->expression())}, span(part)};
  }
  if (auto* part = node->observation()) {
    return {ast::Observe{reference(part->reference()), expression(part->expression())}, span(part)};
  }
  if (auto* part = node->query()) {
    return {query(part->name, part->question(), part->engine()), span(part)};
  }
  auto* part = node->assertion();
  return {assertion(part), span(part)};
}

ast::Assert TreeBuilder::assertion(Parser::AssertionContext* node) {
  ast::Assert built{node->negation != nullptr, question(node->question())};
  if (node->bound != nullptr) {
    built.relation = binary_operator(node->relation);
    built.bound = expression(node->bound);
  }
  if (node->engine() != nullptr) built.engine = engine(node->engine());
  return built;
}

ast::Statement TreeBuilder::binding(Parser::BindingContext* node) {
  ast::Name declared = name(node->name);
  ast::Expr value = expression(node->expression());
  if (kind(node->keyword) == Kind::Type) {
    return {ast::TypeDecl{std::move(declared), std::move(value)}, span(node)};
  }
  return {ast::DataDecl{std::move(declared), std::move(value)}, span(node)};
}

ast::Declarator TreeBuilder::declarator(Parser::DeclaratorContext* node) {
  return {name(node->name), each(node->sizes, &TreeBuilder::expression), span(node)};
}

ast::Statement TreeBuilder::constant(Parser::ConstantContext* node) {
  ast::Declarator declared = declarator(node->declarator());
  if (node->space == nullptr) {
    if (!declared.dimensions.empty()) {
      report(declared.span, "a constant takes its size from its value",
             "write 'const x = [...]', or give it a space too: 'const x[3] : real = [...]'");
    }
    return {ast::ConstDecl{std::move(declared.name), expression(node->value)}, span(node)};
  }
  ast::ParamDecl built{{}, expression(node->space), expression(node->value), true};
  built.parameters.push_back(std::move(declared));
  return {std::move(built), span(node)};
}

ast::ParamDecl TreeBuilder::unknowns(Parser::UnknownsContext* node) {
  ast::ParamDecl built{each(node->declarator(), &TreeBuilder::declarator), expression(node->space)};
  if (node->value != nullptr) built.value = expression(node->value);
  return built;
}

ast::Statement TreeBuilder::term(Parser::TermContext* node) {
  if (node->relation != nullptr) {
    ast::Expr child = reference(node->nodes[0]);
    ast::Expr value = expression(node->expression());
    if (kind(node->relation) == Kind::Tilde) {
      return {ast::Conditional{std::move(child), std::move(value)}, span(node)};
    }
    return {ast::Definition{std::move(child), std::move(value)}, span(node)};
  }
  ast::Edges edges{each(node->nodes, &TreeBuilder::reference)};
  for (auto* arrow : node->arrows) {
    using enum ast::Edges::Kind;
    edges.kinds.push_back(kind(arrow) == Kind::Arrow    ? directed
                          : kind(arrow) == Kind::Dashes ? undirected
                                                        : bidirected);
  }
  return {std::move(edges), span(node)};
}

ast::VarDecl TreeBuilder::variables(Parser::VariablesContext* node) {
  ast::VarDecl built{each(node->declarator(), &TreeBuilder::declarator)};
  if (auto* domain = node->expression()) built.domain = expression(domain);
  return built;
}

ast::Plate TreeBuilder::plate(Parser::PlateContext* node) {
  auto* head = node->clauses();
  ast::Plate built{clauses(head), {}, span(head)};
  const Nested nested(*this, span(node->start), built.clauses.binders.size());
  built.body = each(node->statement(), &TreeBuilder::statement);
  return built;
}

ast::Query TreeBuilder::query(antlr4::Token* label, Parser::QuestionContext* asked,
                              Parser::EngineContext* chosen) {
  ast::Query built{name(label != nullptr ? label : asked->kind), question(asked)};
  if (chosen != nullptr) built.engine = engine(chosen);
  return built;
}

ast::Question TreeBuilder::question(Parser::QuestionContext* node) {
  ast::Question built{.kind = name(node->kind), .span = span(node)};
  for (ast::Argument& argument : arguments(node->arguments())) {
    if (argument.name) {
      built.settings.push_back({std::move(*argument.name), std::move(*argument.value)});
    } else {
      built.arguments.push_back(std::move(*argument.value));
    }
  }
  built.given = each(node->given(), &TreeBuilder::given);
  return built;
}

ast::Given TreeBuilder::given(Parser::GivenContext* node) {
  ast::Given built{expression(node->subject)};
  if (node->value != nullptr) built.value = expression(node->value);
  if (node->withdrawn != nullptr) built.value = literal(node->withdrawn);
  return built;
}

ast::EngineCall TreeBuilder::engine(Parser::EngineContext* node) {
  ast::EngineCall built{name(node->name)};
  for (auto* setting : node->setting()) {
    built.options.push_back({name(setting->name), expression(setting->expression())});
  }
  return built;
}

}  // namespace sepset::syntax

#include "compiler/editing/name_index.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/grounding/imports.hpp"
#include "compiler/syntax/parse.hpp"
#include "compiler/syntax/parts.hpp"
#include "compiler/syntax/quote.hpp"

namespace sepset {
namespace {

using Id = NameIndex::Id;

bool holds(Span span, const Source* source, std::size_t offset) {
  return span.source == source && span.begin <= offset && offset <= span.end;
}

class Indexer {
 public:
  explicit Indexer(NameIndex& index) : index_(index), entities_(index.entities) {}

  void run() {
    for (const ast::Statement& statement : index_.file.statements) {
      statement_ = statement.span;
      std::visit([&](const auto& node) { declare(node); }, statement.node);
    }
    if (!index_.sound) declare_half_written();
    walk(index_.file.statements);
    const bool reads_names = index_.others.contains({NameKind::builtin, "records"});
    for (NameIndex::Entity& entity : entities_) {
      entity.ambiguous |= entity.kind == NameKind::state &&
                          (reads_names || strings_.contains(entity.name) ||
                           index_.others.contains({NameKind::field, entity.name}) ||
                           index_.others.contains({NameKind::builtin, entity.name}));
    }
  }

 private:
  Id add(const ast::Name& name, NameKind kind, Span scope = {}) {
    entities_.push_back({name.text, kind, name.span, statement_, scope});
    return entities_.size() - 1;
  }
  Id add_global(const ast::Name& name, NameKind kind) {
    return index_.globals.try_emplace(name.text, add(name, kind)).first->second;
  }

  void declare(const ast::TypeDecl& type) { add_global(type.name, NameKind::type); }
  void declare(const ast::ConstDecl& constant) { add_global(constant.name, NameKind::constant); }
  void declare(const ast::DataDecl& data) { add_global(data.name, NameKind::data); }
  void declare(const ast::VarDecl& declaration) {
    for (const ast::Declarator& one : declaration.variables)
      add_global(one.name, NameKind::variable);
  }
  void declare(const ast::ParamDecl& declaration) {
    for (const ast::Declarator& one : declaration.parameters)
      add_global(one.name, declaration.fixed ? NameKind::constant : NameKind::parameter);
  }
  void declare(const ast::FnDecl& function) {
    add_global(function.name, NameKind::function);
    const Id id = functions_[&function] = entities_.size() - 1;
    for (const ast::Name& name : function.parameters) {
      const Id local = add(name, NameKind::local, function.body.span);
      entities_[id].locals.push_back(local);
    }
  }
  void declare(const ast::Query& query) { add(query.name, NameKind::query); }
  void declare(const auto& /*no declaration*/) {}

  // So that a slip in a declaration does not cost its name everywhere else.
  void declare_half_written() {
    using enum syntax::Kind;
    const std::map<syntax::Kind, NameKind> kinds{
        {Var, NameKind::variable}, {Const, NameKind::constant}, {Data, NameKind::data},
        {Type, NameKind::type},    {Fn, NameKind::function},    {Param, NameKind::parameter}};
    const std::vector<syntax::Token>& items = index_.tokens.items;
    for (std::size_t first = 0; first < items.size(); ++first) {
      const auto kind = kinds.find(items[first].kind);
      if (kind == kinds.end()) continue;
      std::size_t end = first + 1;
      while (!items[end].is(Newline, Semicolon, EndOfFile, Comment) &&
             !items[end].is_statement_keyword())
        ++end;
      statement_ = {index_.tokens.source, items[first].begin, items[end - 1].end};
      int depth = 0;
      for (std::size_t i = first + 1; i < end && !items[i].is(Colon, Assign); ++i) {
        depth += items[i].opens() ? 1 : items[i].closes() ? -1 : 0;
        if (!items[i].is(Name) || depth != 0 || (i > first + 1 && !items[i - 1].is(Comma)))
          continue;
        const ast::Name name{index_.word(items[i]), index_.tokens.span(items[i])};
        if (!index_.globals.contains(name.text)) add_global(name, kind->second);
      }
    }
  }

  void use(Id id, Span span) {
    entities_[id].uses.push_back(span);
    mentioned_.push_back(id);
  }
  Id use_other(NameKind kind, const ast::Name& name) {
    const auto [at, fresh] = index_.others.try_emplace({kind, name.text}, entities_.size());
    if (fresh) entities_.push_back({name.text, kind});
    use(at->second, name.span);
    return at->second;
  }
  [[nodiscard]] std::optional<Id> global(const std::string& name, bool function) const {
    const auto found = index_.globals.find(name);
    if (found == index_.globals.end() ||
        (entities_[found->second].kind == NameKind::function) != function)
      return std::nullopt;
    return found->second;
  }

  void use_name(const ast::Name& name) {
    for (const Id local : locals_ | std::views::reverse) {
      if (entities_[local].name == name.text) return use(local, name.span);
    }
    if (const auto id = global(name.text, false)) return use(*id, name.span);
    use_other(semantics::builtin_value(name.text, {}) ? NameKind::builtin : NameKind::state, name);
  }

  void walk(const ast::Expr& expr) {
    span_ = expr.span;
    std::visit([&](const auto& node) { visit(node); }, expr.node);
  }
  void walk(const std::vector<ast::Expr>& items) {
    for (const ast::Expr& item : items) walk(item);
  }
  void walk(const std::vector<ast::Statement>& statements) {
    for (const ast::Statement& statement : statements) {
      statement_ = statement.span;
      mentioned_.clear();
      std::visit([&](const auto& node) { visit(node); }, statement.node);
    }
  }
  void walk(const ast::Question& question, const std::optional<ast::EngineCall>& engine) {
    use_other(NameKind::query_kind, question.kind);
    walk(question.arguments);
    for (const ast::Setting& setting : question.settings) walk(setting.value);
    for (const ast::Given& given : question.given) {
      walk(given.subject);
      if (given.value) walk(*given.value);
    }
    if (!engine) return;
    use_other(NameKind::engine, engine->name);
    for (const ast::Setting& option : engine->options) {
      use_other(NameKind::field, option.name);
      walk(option.value);
    }
  }

  void walk_keys(const std::vector<ast::Expr>& keys, bool declares) {
    for (const ast::Expr& key : keys) {
      const auto* name = std::get_if<ast::Identifier>(&key.node);
      if (name == nullptr) {
        walk(key);
        continue;
      }
      NameIndex::Entity& state = entities_[use_other(NameKind::state, {name->name, key.span})];
      state.ambiguous |= declares && state.declaration.source != nullptr;
      if (!declares || state.ambiguous) continue;
      state.uses.pop_back();
      state.declaration = key.span;
      state.statement = statement_;
    }
  }

  // A space's name is no function or constant, and `positive` is a domain only here.
  void walk_space(const ast::Expr& space) {
    if (const auto* call = std::get_if<ast::Call>(&space.node)) {
      for (const ast::Argument& argument : call->arguments) walk(*argument.value);
    } else if (const auto* name = std::get_if<ast::Identifier>(&space.node)) {
      use_other(NameKind::builtin, {name->name, space.span});
    }
  }
  void walk_domain(const ast::Expr& domain) {
    if (!semantics::names_real_domain(domain)) return walk(domain);
    const auto own = global(std::get<ast::Identifier>(domain.node).name, false);
    own&& entities_[*own].kind != NameKind::variable ? walk(domain) : walk_space(domain);
  }

  void bind(const ast::Clauses& clauses, Span scope) {
    for (const ast::Binder& binder : clauses.binders) {
      walk(*binder.over);
      for (const ast::Name& name : binder.names) {
        if (name.text == "_") continue;
        locals_.push_back(add(name, NameKind::local, scope));
        entities_.back().statement = {scope.source, binder.names[0].span.begin,
                                      binder.over->span.end};
        if (binder.names.size() > 1) --entities_.back().statement.begin;  // for its parenthesis
      }
    }
    if (clauses.filter) walk(*clauses.filter);
  }

  void visit(const ast::Identifier& identifier) { use_name({identifier.name, span_}); }
  void visit(const ast::String& string) { strings_.insert(string.value); }
  void visit(const ast::Field& field) {
    walk(*field.base);
    use_other(NameKind::field, field.name);
  }
  void visit(const ast::Call& call) {
    const std::optional<Id> function = global(call.function.text, true);
    if (function) use(*function, call.function.span);
    if (!function) use_other(NameKind::builtin, call.function);
    const std::vector<Id> locals = function ? entities_[*function].locals : std::vector<Id>();
    for (const ast::Argument& argument : call.arguments) {
      if (argument.subject) walk(*argument.subject);
      walk(*argument.value);
      if (!argument.name) continue;
      const auto local = std::ranges::find_if(
          locals, [&](Id id) { return entities_[id].name == argument.name->text; });
      if (local != locals.end()) {
        use(*local, argument.name->span);
      } else if (call.function.text == "do") {
        use_name(*argument.name);
      } else {
        use_other(NameKind::field, *argument.name);
      }
    }
  }
  void visit(const ast::Set& set) { walk_keys(set.items, true); }
  void visit(const ast::Map& map) {
    walk_keys(map.keys, false);
    walk(map.values);
  }
  void visit(const ast::Comprehension& list) {
    const std::size_t outer = locals_.size();
    bind(list.clauses, span_);
    walk(*list.body);
    locals_.resize(outer);
  }
  void visit(const ast::Table& table) {
    walk(table.subjects);
    for (const ast::TableRow& row : table.rows) {
      walk_keys(row.keys, false);
      walk(*row.value);
    }
  }

  void visit(const ast::TypeDecl& type) { walk_domain(type.domain); }
  void visit(const ast::ConstDecl& constant) { walk(constant.value); }
  void visit(const ast::DataDecl& data) { walk(data.reader); }
  void visit(const ast::VarDecl& declaration) {
    for (const ast::Declarator& one : declaration.variables) walk(one.dimensions);
    if (declaration.domain) walk_domain(*declaration.domain);
  }
  void visit(const ast::ParamDecl& declaration) {
    for (const ast::Declarator& one : declaration.parameters) walk(one.dimensions);
    walk_space(declaration.space);
    if (declaration.value) walk(*declaration.value);
  }
  void visit(const ast::FnDecl& function) {
    const auto declared = functions_.find(&function);
    if (declared == functions_.end()) return;  // in a plate, where it is an error
    locals_ = entities_[declared->second].locals;
    walk(function.body);
    locals_.clear();
    entities_[declared->second].reads = mentioned_;
  }
  void visit(const ast::Plate& plate) {
    const std::size_t outer = locals_.size();
    bind(plate.clauses, statement_);
    walk(plate.body);
    locals_.resize(outer);
  }

  // Returns the array or variable that it names, which is the first name in it.
  std::optional<Id> walk_subject(const ast::Expr& subject) {
    mentioned_.clear();
    walk(subject);
    return mentioned_.empty() ? std::nullopt : std::optional(mentioned_[0]);
  }
  void add_term(Id id, std::span<const Id> reads) {
    NameIndex::Entity& entity = entities_[id];
    if (entity.terms.empty() || entity.terms.back().begin != statement_.begin)
      entity.terms.push_back(statement_);
    entity.reads.insert(entity.reads.end(), reads.begin(), reads.end());
  }
  void walk_term(const ast::Expr& child, const ast::Expr& value, bool has_parents) {
    const std::optional<Id> id = walk_subject(child);
    mentioned_.clear();
    walk(value);
    if (id) add_term(*id, has_parents ? mentioned_ : std::span<const Id>());
  }
  void visit(const ast::Conditional& term) { walk_term(term.child, term.distribution, true); }
  void visit(const ast::Definition& term) { walk_term(term.child, term.value, true); }
  void visit(const ast::Observe& observe) { walk_term(observe.subject, observe.value, false); }
  void visit(const ast::Potential& term) {
    walk(term.value);
    for (const Id id : mentioned_) {
      if (entities_[id].kind == NameKind::variable) add_term(id, {});
    }
  }
  void visit(const ast::Edges& edges) {
    std::optional<Id> before;
    for (std::size_t k = 0; k < edges.nodes.size(); ++k) {
      const std::optional<Id> id = walk_subject(edges.nodes[k]);
      const bool is_child = before && edges.kinds[k - 1] == ast::Edges::Kind::directed;
      if (id) add_term(*id, is_child ? std::span(&*before, 1) : std::span<Id>());
      before = id;
    }
  }
  void visit(const ast::Query& query) { walk(query.question, query.engine); }
  void visit(const ast::Assert& assertion) {
    walk(assertion.question, assertion.engine);
    if (assertion.bound) walk(*assertion.bound);
  }
  void visit(const ast::Import& import) {
    entities_[use_other(NameKind::file, import.path)].declaration = {import.source.get()};
  }
  void visit(const auto& plain) {
    ast::for_each_part(plain, [&](const ast::Expr& part) { walk(part); });
  }

  NameIndex& index_;
  std::vector<NameIndex::Entity>& entities_;
  std::unordered_map<const ast::FnDecl*, Id> functions_;
  std::unordered_set<std::string_view> strings_;
  std::vector<Id> locals_;
  std::vector<Id> mentioned_;  // in the statement so far
  Span statement_;
  Span span_;
};

}  // namespace

NameIndex::NameIndex(const SharedSource& source, std::span<const Source> unsaved)
    : file{source}, tokens{source.get(), {{}}} {
  try {
    tokens = syntax::scan(*source, syntax::NumberLists::as_one_token);
    bool whole = true;
    file = parse_sound_statements(source, &whole);
    expand_imports(file, std::filesystem::path(source->name).parent_path(), {}, unsaved, &whole);
    sound = whole;
  } catch (const InputError&) {  // `check` reports it
    sound = false;
  }
  Indexer(*this).run();
}

std::string NameIndex::word(const syntax::Token& token) const {
  const Span span = tokens.span(token);
  if (!span.text().starts_with('`') && !token.is(syntax::Kind::String))
    return std::string(span.text());
  try {
    return unquote(span);
  } catch (const InputError&) {
    return std::string(span.text());
  }
}

std::vector<Id> NameIndex::locals_at(std::size_t offset) const {
  std::vector<Id> locals;
  for (Id id = entities.size(); id-- > 0;) {
    if (holds(entities[id].scope, tokens.source, offset)) locals.push_back(id);
  }
  return locals;
}

std::optional<std::pair<Id, Span>> NameIndex::at(std::size_t offset) const {
  const auto token = std::ranges::find_if(tokens.items, [&](const syntax::Token& one) {
    return one.is(syntax::Kind::Name, syntax::Kind::String) && one.begin <= offset &&
           offset <= one.end;
  });
  if (token == tokens.items.end()) return std::nullopt;
  const Span span = tokens.span(*token);
  // A name in parentheses may have their span.
  const auto is_there = [&](Span one) {
    return one.source == span.source && one.begin <= span.begin && span.end <= one.end;
  };
  for (Id id = 0; id < entities.size(); ++id) {
    if (is_there(entities[id].declaration) || std::ranges::any_of(entities[id].uses, is_there))
      return {{id, span}};
  }
  if (sound || !token->is(syntax::Kind::Name)) return std::nullopt;
  const std::string name = word(*token);
  for (const Id id : locals_at(offset)) {
    if (entities[id].name == name) return {{id, span}};
  }
  if (globals.contains(name)) return {{globals.at(name), span}};
  const auto state = others.find({NameKind::state, name});
  return state == others.end() ? std::nullopt : std::optional(std::pair(state->second, span));
}

std::string signature_of(std::string_view builtin) {
  std::string text;
  for (const semantics::Builtin& row : semantics::builtins()) {
    if (row.name != builtin) continue;
    text.append(text.empty() ? "" : "\n").append(builtin).append("(");
    if (row.required == semantics::Builtin::kAnyNumber) text += "values...";
    for (std::size_t k = 0; k < row.parameters.size() && !row.parameters[k].empty(); ++k)
      text.append(k > 0 ? ", " : "")
          .append(row.parameters[k])
          .append(k < row.required ? "" : " = ...");
    text += ')';
  }
  return text;
}

}  // namespace sepset

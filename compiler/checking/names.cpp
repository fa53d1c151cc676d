#include "compiler/checking/names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/parts.hpp"
#include "runtime/support/topological_order.hpp"

namespace sepset::semantics {
namespace {

struct FunctionCall {
  const ast::FnDecl* caller;
  const ast::FnDecl* callee;
  Span span;
};

class Walker {
 public:
  explicit Walker(Session& session) : session_(session) {}

  LooseNames names;
  std::vector<FunctionCall> calls;

  template <class Item>
  void walk(const std::vector<Item>& items) {
    for (const Item& item : items) walk(item);
  }

 private:
  void walk(const ast::Statement& statement) {
    std::visit([&](const auto& node) { visit(node); }, statement.node);
  }
  void walk(const ast::Expr& expr) {
    span_ = expr.span;
    std::visit([&](const auto& node) { visit(node); }, expr.node);
  }
  void walk(const ast::Question& question) {
    walk(question.arguments);
    for (const ast::Setting& setting : question.settings) walk(setting.value);
    after_bar_ = true;
    for (const ast::Given& given : question.given) {
      walk(given.subject);
      if (given.value) walk(*given.value);
    }
    after_bar_ = false;
  }
  void walk(const ast::ExprPtr& expr) {
    if (expr) walk(*expr);
  }
  template <class... Parts>
  void walk_all(const Parts&... parts) {
    (walk(parts), ...);
  }

  void walk_domain(const ast::Expr& domain) {
    if (!names_real_domain(domain) || session_.find(std::get<ast::Identifier>(domain.node).name))
      walk(domain);
  }

  void walk_keys(const std::vector<ast::Expr>& keys, bool declares) {
    for (const ast::Expr& key : keys) {
      const auto* name = std::get_if<ast::Identifier>(&key.node);
      const auto* string = std::get_if<ast::String>(&key.node);
      if (name == nullptr && string == nullptr) {
        walk(key);
      } else if (declares) {
        names.keys.insert(name != nullptr ? name->name : string->value);
      }
    }
  }

  void bind(const std::vector<ast::Name>& bound, std::size_t first) {
    for (const ast::Name& name : bound) {
      session_.charge(locals_.size(), name.span);
      if (name.text != "_" &&
          std::find(locals_.begin() + first, locals_.end(), name.text) != locals_.end()) {
        session_.report(error_at(name.span, fmt::format("'{}' is listed twice", name.text)));
      }
      locals_.push_back(name.text);
    }
  }

  template <class Body>
  void walk_within(const ast::Clauses& clauses, const Body& body) {
    const std::size_t first = locals_.size();
    for (const ast::Binder& binder : clauses.binders) {
      walk(binder.over);
      bind(binder.names, first);
    }
    walk_all(clauses.filter, body);
    locals_.resize(first);
  }

  void visit(const ast::Identifier& identifier) {
    const std::string& name = identifier.name;
    session_.charge(locals_.size(), span_);
    if (!in_size_) names.read.insert(name);
    if (after_bar_) return;
    if (std::find(locals_.begin(), locals_.end(), name) == locals_.end() &&
        session_.find(name) == nullptr && !builtin_value(name, {}) && seen_[name]++ < kMostUses) {
      names.uses.push_back({name, span_, locals_});
    }
  }
  void visit(const ast::Call& call) {
    session_.attempt([&] {
      if (after_bar_) return;
      const Callee callee = resolve_call(session_, call, span_);
      if (callee.function != nullptr && function_ != nullptr) {
        calls.push_back({function_, callee.function->function(), span_});
      }
    });
    const bool outer =
        std::exchange(in_size_, call.function.text == "len" || call.function.text == "shape");
    for (const ast::Argument& argument : call.arguments) walk(argument.value);
    in_size_ = outer;
  }
  void visit(const ast::Set& set) { walk_keys(set.items, true); }
  void visit(const ast::Map& map) {
    walk_keys(map.keys, true);
    walk(map.values);
  }
  void visit(const ast::Comprehension& list) { walk_within(list.clauses, list.body); }
  void visit(const ast::Table& table) {
    walk(table.subjects);
    for (const ast::TableRow& row : table.rows) {
      walk_keys(row.keys, false);
      walk(row.value);
    }
  }

  void visit(const ast::TypeDecl& type) { walk_domain(type.domain); }
  void visit(const ast::ConstDecl& constant) { walk(constant.value); }
  void visit(const ast::DataDecl& data) { walk(data.reader); }
  void visit(const ast::VarDecl& declaration) {
    for (const ast::Declarator& variable : declaration.variables) walk(variable.dimensions);
    if (declaration.domain) walk_domain(*declaration.domain);
  }
  void visit(const ast::ParamDecl& declaration) {
    for (const ast::Declarator& parameter : declaration.parameters) walk(parameter.dimensions);
    // A space's name is no function or constant.
    if (const auto* space = std::get_if<ast::Call>(&declaration.space.node)) {
      for (const ast::Argument& argument : space->arguments) walk(argument.value);
    }
    if (declaration.value) walk(*declaration.value);
  }
  void visit(const ast::FnDecl& function) {
    const std::vector<std::string_view> outer = std::exchange(locals_, {});
    function_ = &function;
    bind(function.parameters, 0);
    walk(function.body);
    function_ = nullptr;
    locals_ = outer;
  }
  void visit(const ast::Plate& plate) { walk_within(plate.clauses, plate.body); }
  void visit(const ast::Query& query) {
    walk(query.question);
    if (!query.engine) return;
    // Other options may be bare words.
    for (const ast::Setting& option : query.engine->options) {
      if (option.name.text == "start") walk(option.value);
    }
  }
  void visit(const ast::Assert& assertion) {
    walk(assertion.question);
    if (assertion.bound) walk(*assertion.bound);
  }
  void visit(const auto& plain) {
    ast::for_each_part(plain, [&](const ast::Expr& part) { walk(part); });
  }

  static constexpr std::size_t kMostUses = 10;  // of one name, worth reporting

  Session& session_;
  Span span_;
  std::vector<std::string_view> locals_;
  std::unordered_map<std::string_view, std::size_t> seen_;
  const ast::FnDecl* function_ = nullptr;
  bool in_size_ = false;
  bool after_bar_ = false;  // where words such as `do` and `observed` need no declaration
};

// Functions that each call the next twice take exponential work. There must be no recursion.
void check_inlining(const std::vector<FunctionCall>& calls) {
  struct Tally {
    std::size_t steps = 1;
    std::size_t uncounted = 0;  // of the calls that it makes
    std::vector<const FunctionCall*> callers;
  };
  std::map<const ast::FnDecl*, Tally> tallies;
  for (const FunctionCall& call : calls) {
    ++tallies[call.caller].uncounted;
    tallies[call.callee].callers.push_back(&call);
  }
  std::vector<const Tally*> ready;
  for (const auto& [function, tally] : tallies) {
    if (tally.uncounted == 0) ready.push_back(&tally);
  }
  while (!ready.empty()) {
    const Tally& callee = *ready.back();
    ready.pop_back();
    for (const FunctionCall* call : callee.callers) {
      Tally& caller = tallies[call->caller];
      caller.steps += callee.steps;
      if (caller.steps > limits::kGroundingSteps) throw InputError(too_many_steps(call->span));
      if (--caller.uncounted == 0) ready.push_back(&caller);
    }
  }
}

// Takes the calls that close a cycle out of the list.
void check_recursion(Session& session, Environment& environment, std::vector<FunctionCall>& calls) {
  std::vector<const ast::FnDecl*> functions;
  std::map<const ast::FnDecl*, std::uint32_t> numbers;
  for (const FunctionCall& call : calls) {
    for (const ast::FnDecl* function : {call.caller, call.callee}) {
      if (numbers.try_emplace(function, functions.size()).second) functions.push_back(function);
    }
  }
  for (;;) {
    const std::vector<std::uint32_t> cycle = find_cycle(functions.size(), [&](EdgeSink edge) {
      for (const FunctionCall& call : calls) edge(numbers[call.caller], numbers[call.callee]);
    });
    if (cycle.empty()) return;
    const ast::FnDecl* first = functions[cycle.front()];
    const auto closing = std::ranges::find_if(calls, [&](const FunctionCall& call) {
      return call.caller == functions[cycle.back()] && call.callee == first;
    });
    Diagnostic error =
        error_at(closing->span, fmt::format("'{}' calls itself", first->name.text),
                 "functions cannot be recursive; use a sum, a comprehension or a plate");
    std::string loop;
    for (const std::uint32_t f : cycle) loop += functions[f]->name.text + " calls ";
    if (cycle.size() > 1) error.notes = {loop + first->name.text};
    session.report(error);
    environment.globals.at(first->name.text).status = Global::Status::failed;
    std::erase_if(calls, [&](const FunctionCall& call) { return call.callee == first; });
  }
}

bool reads_records(const Global& global) {
  const auto* data = std::get_if<ast::DataDecl>(&global.statement->node);
  const auto* call = data != nullptr ? std::get_if<ast::Call>(&data->reader.node) : nullptr;
  return call != nullptr && call->function.text == "records";
}

// Adds the names that a declared value gives a meaning.
void add_states(const Value& value, std::unordered_set<std::string_view>& states,
                std::unordered_set<const void*>& seen) {
  const auto add_all = [&](const std::vector<std::string>& texts) {
    if (seen.insert(&texts).second) states.insert(texts.begin(), texts.end());
  };
  if (const auto* type = value.as<Type>()) add_all(type->domain->names());
  if (const auto* variables = value.as<Variables>()) {
    add_all(variables->declared->domain->names());
    for (const DomainPtr& labels : variables->declared->labels) {
      if (labels) add_all(labels->names());
    }
  }
  if (const Labels* labels = labels_of(value)) {
    for (const DomainPtr& axis : labels->axes) {
      if (axis) add_all(axis->names());
    }
  }
  if (const auto* records = value.as<Records>()) {
    for (const auto& column : records->table->columns) {
      if (column->cells->textual) add_all(column->cells->texts);
    }
  }
}

}  // namespace

LooseNames check_names(Session& session, Environment& environment) {
  Walker walker(session);
  walker.walk(environment.file.statements);
  check_recursion(session, environment, walker.calls);
  check_inlining(walker.calls);
  return std::move(walker.names);
}

void warn_of_unread_data(const Environment& environment, const LooseNames& names,
                         Warnings& warnings) {
  for (const ast::Statement& statement : environment.file.statements) {
    const auto* data = std::get_if<ast::DataDecl>(&statement.node);
    if (data == nullptr || names.read.contains(data->name.text)) continue;
    warnings.push_back(warning_at(data->name.span,
                                  fmt::format("nothing uses the values of '{}'", data->name.text),
                                  "data is not evidence until an 'observe' says so"));
  }
}

void check_loose_names(Session& session, const Environment& environment, const LooseNames& names,
                       bool partial) {
  const auto is_key = [&](const LooseNames::Use& use) { return names.keys.contains(use.name); };
  if (std::ranges::all_of(names.uses, is_key)) return;
  std::unordered_set<std::string_view> states = names.keys;
  std::unordered_set<const void*> seen;
  for (const auto& [name, global] : environment.globals) {
    // What failed might have had any of the names among its states.
    const bool failed = global.status == Global::Status::failed && global.function() == nullptr;
    if (failed && (!partial || reads_records(global))) return;
    add_states(global.value, states, seen);
  }
  for (const LooseNames::Use& use : names.uses) {
    if (states.contains(use.name)) continue;
    std::vector<std::string> known = session.names();
    known.insert(known.begin(), use.locals.begin(), use.locals.end());
    const auto first_key = known.insert(known.end(), names.keys.begin(), names.keys.end());
    std::sort(first_key, known.end());
    session.report(unknown_name(use.name, use.span, known));
  }
}

}  // namespace sepset::semantics

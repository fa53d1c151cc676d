#include "compiler/checking/declarations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/collections.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"
#include "compiler/checking/parameters.hpp"
#include "compiler/checking/readers.hpp"
#include "compiler/limits.hpp"
#include "compiler/syntax/parse.hpp"
#include "runtime/support/units.hpp"
#include "runtime/support/vocabulary.hpp"

namespace sepset::semantics {
namespace {

using Status = Global::Status;

template <class Kind>
const Kind* get(const ast::Statement& statement) {
  return std::get_if<Kind>(&statement.node);
}

void for_each_name(const ast::Statement& statement, FunctionRef<void(const ast::Name&)> visit) {
  if (const auto* type = get<ast::TypeDecl>(statement)) visit(type->name);
  if (const auto* constant = get<ast::ConstDecl>(statement)) visit(constant->name);
  if (const auto* data = get<ast::DataDecl>(statement)) visit(data->name);
  if (const auto* function = get<ast::FnDecl>(statement)) visit(function->name);
  if (const auto* variables = get<ast::VarDecl>(statement)) {
    for (const ast::Declarator& declarator : variables->variables) visit(declarator.name);
  }
  if (const auto* parameters = get<ast::ParamDecl>(statement)) {
    for (const ast::Declarator& declarator : parameters->parameters) visit(declarator.name);
  }
}

void collect(Session& session, Environment& environment, const std::vector<ast::Statement>& body,
             bool in_plate) {
  for (const ast::Statement& statement : body) {
    if (const auto* plate = get<ast::Plate>(statement)) {
      collect(session, environment, plate->body, true);
    }
    for_each_name(statement, [&](const ast::Name& name) {
      const Status status = in_plate                      ? Status::failed
                            : get<ast::FnDecl>(statement) ? Status::done
                                                          : Status::waiting;
      const auto [at, fresh] =
          environment.globals.try_emplace(name.text, Global{&name, &statement, status});
      if (in_plate) {
        session.report(error_at(name.span, "a declaration cannot stand in a plate",
                                "declare an array outside it, and index that"));
      } else if (!fresh) {
        Diagnostic error = error_at(name.span, fmt::format("'{}' is declared twice", name.text));
        error.notes = {"the other is on " + line_of(at->second.name->span, name.span)};
        session.report(error);
        at->second.status = Status::failed;
      }
    });
  }
}

class Resolver {
 public:
  Resolver(Session& session, Environment& environment, const CompileOptions& options, Model& model)
      : session_(session), environment_(environment), options_(options), model_(model) {}

  void run() {
    if (options_.given != nullptr) read_overrides(*options_.given);
    for (const ast::Statement& statement : environment_.file.statements) {
      const auto* declaration = get<ast::VarDecl>(statement);
      if (declaration == nullptr) continue;
      for (const ast::Declarator& declarator : declaration->variables) {
        if (environment_.globals.at(declarator.name.text).name != &declarator.name) continue;
        slots_.emplace(&declarator.name, Slot{&declarator, variables_.size()});
        variables_.push_back(
            {.name = declarator.name.text, .axes = {{0}}, .span = declarator.name.span});
      }
    }
    session_.resolve = [this](std::string_view name, Span use) { resolve(name, use); };
    for (const ast::Statement& statement : environment_.file.statements) {
      for_each_name(statement, [&](const ast::Name& name) { resolve(name.text, name.span); });
    }
    session_.resolve = nullptr;
    for (Variable& variable : variables_) model_.add_variable(std::move(variable));
  }

 private:
  struct Slot {
    const ast::Declarator* declarator;
    std::size_t position;
  };

  template <class... Kinds>
  bool check_override(const std::string& name, std::string_view option, const char* noun) {
    const auto fits = [](const Global& one) { return (get<Kinds>(*one.statement) || ...); };
    const Global* global = session_.find(name);
    if (global != nullptr && fits(*global)) return true;
    std::vector<std::string> known = session_.names();
    std::erase_if(known, [&](const std::string& n) { return !fits(*session_.find(n)); });
    std::string hint = spelling_hint(name, known);
    if (global != nullptr && get<ast::VarDecl>(*global->statement)) {
      hint = fmt::format("it is a variable; {} gives evidence", vocabulary().observe);
    } else if (global != nullptr && get<ast::DataDecl>(*global->statement)) {
      hint = fmt::format("it is a data file, which {} replaces", vocabulary().data);
    } else if (global != nullptr && get<ast::ConstDecl>(*global->statement)) {
      hint = fmt::format("it is a constant, which {} replaces", vocabulary().constants);
    } else if (hint.empty()) {
      for (const std::string& other : known) hint += (hint.empty() ? "it has " : ", ") + other;
    }
    session_.report(error_at(Location{.file = std::string(option)},
                             fmt::format("the model has no {} '{}'", noun, name), hint));
    return false;
  }

  void read_overrides(const LoadOptions& given) {
    environment_.overrides.reserve(given.constants.size());  // values point into them
    for (const auto& [name, text] : given.constants) {
      if (!check_override<ast::ConstDecl, ast::ParamDecl>(name, vocabulary().constants, "constant"))
        continue;
      const SharedSource& source = model_.sources.emplace_back(std::make_shared<const Source>(
          Source{fmt::format("{} {}", vocabulary().constants, name), text}));
      constants_[name] = &environment_.overrides.emplace_back(parse_expression(*source));
    }
    for (const auto& [name, path] : given.data) replace_data(name, path);
    for (const auto& [name, array] : given.arrays) replace_data(name, &array);
    for (const auto& [name, table] : given.tables) replace_data(name, &table);
  }

  // Of several of one form the last counts, as for constants. Two forms have no order.
  void replace_data(const std::string& name, const DataSource& source) {
    if (!check_override<ast::DataDecl>(name, vocabulary().data, "data file")) return;
    const auto at = data_.try_emplace(name, source).first;
    if (std::exchange(at->second, source).index() == source.index()) return;
    session_.report(error_at(Location{.file = std::string(vocabulary().data)},
                             fmt::format("'{}' is given in two forms", name)));
  }

  void resolve(std::string_view name, Span use) {
    Global& global = environment_.globals.at(name);
    if (global.status == Status::in_progress) {
      std::string loop;
      for (auto at = std::find(pending_.begin(), pending_.end(), name); at != pending_.end();
           ++at) {
        loop += fmt::format("{} needs ", *at);
      }
      Error error(error_at(use, fmt::format("'{}' is defined in terms of itself", name)));
      error.diagnostic.notes = {loop + std::string(name)};
      throw Error(error);
    }
    if (global.status != Status::waiting) return;
    const Session::Nested nested(session_, use);
    global.status = Status::in_progress;
    pending_.push_back(name);
    const bool sound = session_.attempt([&] {
      Specializer s(session_, top_);
      global.value = value_of(s, global);
      if ((dependence_of(global.value) & kParameter) != 0)
        environment_.arenas->push_back(s.arena());
    });
    pending_.pop_back();
    global.status = sound ? Status::done : Status::failed;
  }

  Value value_of(Specializer& s, const Global& global) {
    const ast::Statement& statement = *global.statement;
    if (const auto* type = get<ast::TypeDecl>(statement)) {
      return {Type{evaluate_domain(s, type->domain)}, type->domain.span};
    }
    if (const auto* constant = get<ast::ConstDecl>(statement)) return constant_of(s, *constant);
    if (const auto* data = get<ast::DataDecl>(statement)) return data_of(s, *data);
    if (const auto* parameters = get<ast::ParamDecl>(statement)) {
      const auto own = std::ranges::find_if(
          parameters->parameters, [&](const ast::Declarator& d) { return &d.name == global.name; });
      const auto replaced = constants_.find(global.name->text);
      return declare_parameter(s, *parameters, *own,
                               replaced == constants_.end() ? nullptr : replaced->second, model_);
    }
    return variable_of(s, *get<ast::VarDecl>(statement), slots_.at(global.name));
  }

  Value constant_of(Specializer& s, const ast::ConstDecl& constant) {
    const auto replaced = constants_.find(constant.name.text);
    Value value =
        evaluate(s, replaced == constants_.end() ? constant.value : *replaced->second, nullptr);
    if ((dependence_of(value) & kState) != 0) {
      fail(value.span, "a constant cannot depend on a variable",
           fmt::format("a function can: 'fn {}() = ...'", constant.name.text));
    }
    // A shell takes the quotes off mode="fast".
    if (value.is<Bare>() && replaced != constants_.end()) value.content = Text{show(value)};
    return value;
  }

  std::vector<const ast::Expr*> arguments_of(const ast::Call& call, Span span) const {
    try {
      const Callee callee = resolve_call(session_, call, span);
      if (callee.builtin != nullptr || callee.arguments.size() == 1) return callee.arguments;
    } catch (const Error&) {
      throw AlreadyReported();  // with the other calls
    }
    fail(span,
         fmt::format("'{}' is this model's own function, and reads no file", call.function.text),
         "give the function another name");
  }

  [[noreturn]] void leave_out() const {
    options_.quick->partial = true;
    throw AlreadyReported();
  }

  // Before a file is read, and again with what it holds. A pipe would never end.
  void leave_out_if_large(const DataSource& source, const Value* value) const {
    const auto* path = std::get_if<std::filesystem::path>(&source);
    if (options_.quick == nullptr || path == nullptr) return;
    std::error_code missing;
    const auto* array = value != nullptr ? value->as<Array>() : nullptr;
    const auto* records = value != nullptr ? value->as<Records>() : nullptr;
    if ((array != nullptr && array->data->values.size() > QuickCheck::kMostElements) ||
        (records != nullptr && records->table->rows > QuickCheck::kMostElements))
      options_.quick->large_files.insert(*path);
    if (is_other(*path, missing) || options_.quick->large_files.contains(*path) ||
        (is_regular_file(*path, missing) && file_size(*path, missing) > QuickCheck::kMostFileBytes))
      leave_out();
  }

  Value data_of(Specializer& s, const ast::DataDecl& data) {
    const auto* call = std::get_if<ast::Call>(&data.reader.node);
    if (call == nullptr || !is_reader(call->function.text)) {
      fail(data.reader.span,
           "data comes from array(path), records(path), image(path), rgb(path) or alpha(path)",
           "what is computed from it is a 'const'");
    }
    const std::vector<const ast::Expr*> arguments = arguments_of(*call, data.reader.span);
    const Value given = evaluate(s, *arguments[0], nullptr);
    if (!given.is<Text>()) mismatch(s, given, "a path in quotes");
    std::optional<bool> header;
    if (arguments.size() > 1 && arguments[1] != nullptr) {
      const Value flag = evaluate(s, *arguments[1], nullptr);
      header = s.demand(as_condition(s, flag), flag.span, "'header'") != 0;
    }
    const auto replaced = data_.find(data.name.text);
    const auto start = Context::Clock::now();
    const Source* const file = data.name.span.source;
    const std::filesystem::path folder = file == environment_.file.source.get()
                                             ? options_.directory
                                             : std::filesystem::path(file->name).parent_path();
    const DataSource source =
        replaced == data_.end() ? folder / given.as<Text>()->text : replaced->second;
    if (const auto* path = std::get_if<std::filesystem::path>(&source))
      model_.data_files.push_back(path->string());
    leave_out_if_large(source, nullptr);
    Value value = read_data(call->function.text, data.name.text, source, header, given.span,
                            session_.context());
    leave_out_if_large(source, &value);
    if (options_.load_seconds != nullptr) {
      *options_.load_seconds +=
          std::chrono::duration<double>(Context::Clock::now() - start).count();
    }
    return value;
  }

  Value variable_of(Specializer& s, const ast::VarDecl& declaration, Slot slot) {
    const ast::Name& name = slot.declarator->name;
    Variable variable{.name = name.text, .span = name.span};
    if (declaration.domain) {
      variable.domain = *evaluate_domain(s, *declaration.domain);
      if (variable.domain.finite() && variable.domain.size() == 0) {
        fail(declaration.domain->span, "this domain is empty, but a variable needs a state");
      }
    }
    for (const ast::Expr& size : slot.declarator->dimensions) {
      add_axes(s, evaluate(s, size, nullptr), variable.axes);
    }
    if (const Domain* parts = variable.domain.simplex_parts()) {
      const bool plain = *parts == Domain::range(0, parts->size());
      variable.axes.push_back({static_cast<std::size_t>(parts->size()),
                               plain ? std::nullopt : std::optional(*parts),
                               std::string(declaration.domain->span.text())});
    }

    double count = 1;
    for (const Axis& axis : variable.axes) {
      count *= static_cast<double>(std::max<std::size_t>(axis.size, 1));
    }
    if (total_ + count > limits::kVariables) {
      fail(name.span,
           fmt::format("with '{}' the model has {} variables, past the limit of {}", name.text,
                       format_count(total_ + count), format_count(limits::kVariables)));
    }
    if (options_.quick != nullptr && count > 1 && total_ + count > QuickCheck::kMostElements)
      leave_out();
    total_ += count;
    variables_[slot.position] = std::move(variable);
    return {Variables{declared_from(variables_[slot.position], slot.position)}, name.span};
  }

  Session& session_;
  Environment& environment_;
  const CompileOptions& options_;
  Model& model_;
  FramePtr top_ = std::make_shared<const Frame>();
  std::unordered_map<std::string, const ast::Expr*> constants_;
  std::unordered_map<std::string, DataSource> data_;
  std::unordered_map<const ast::Name*, Slot> slots_;
  std::vector<Variable> variables_;  // one that fails stays an empty array
  std::vector<std::string_view> pending_;
  double total_ = 0;
};

}  // namespace

void collect_declarations(Session& session, Environment& environment) {
  collect(session, environment, environment.file.statements, false);
}

void resolve_declarations(Session& session, Environment& environment, const CompileOptions& options,
                          Model& model) {
  Resolver(session, environment, options, model).run();
}

}  // namespace sepset::semantics


#include <fmt/core.h>

#include <algorithm>

#include "compiler/checking/builtins.hpp"
#include "compiler/checking/conversions.hpp"
#include "compiler/checking/expressions.hpp"

namespace sepset::semantics {
namespace {

std::string signature(std::string_view name, std::span<const std::string_view> parameters) {
  std::string text;
  for (const std::string_view parameter : parameters) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", parameter);
  }
  return fmt::format("it is {}({})", name, text);
}

std::vector<const ast::Expr*> bind_arguments(const ast::Call& call, Span span,
                                             std::span<const std::string_view> parameters,
                                             std::size_t required) {
  const std::string& name = call.function.text;
  std::vector<const ast::Expr*> bound(parameters.size());
  std::size_t next = 0;
  for (const ast::Argument& argument : call.arguments) {
    std::size_t at = next;
    if (argument.name) {
      at =
          std::find(parameters.begin(), parameters.end(), argument.name->text) - parameters.begin();
      if (at == parameters.size()) {
        fail(argument.name->span,
             fmt::format("'{}' has no parameter '{}'", name, argument.name->text),
             signature(name, parameters));
      }
    } else if (next++ == parameters.size()) {
      fail(argument.value->span, fmt::format("too many arguments for '{}'", name),
           signature(name, parameters));
    }
    if (bound[at] != nullptr) {
      fail(argument.value->span, fmt::format("'{}' is given twice", parameters[at]));
    }
    bound[at] = argument.value.get();
  }
  for (std::size_t k = 0; k < required; ++k) {
    if (bound[k] != nullptr) continue;
    fail(span, fmt::format("this call of '{}' is missing '{}'", name, parameters[k]),
         signature(name, parameters));
  }
  return bound;
}

std::vector<const ast::Expr*> list_arguments(const ast::Call& call, Span span) {
  const std::string& name = call.function.text;
  if (call.arguments.empty()) fail(span, fmt::format("'{}' needs an argument", name));
  std::vector<const ast::Expr*> listed;
  for (const ast::Argument& argument : call.arguments) {
    if (argument.name) fail(argument.name->span, fmt::format("'{}' takes no named argument", name));
    listed.push_back(argument.value.get());
  }
  return listed;
}

bool gives_required(const ast::Call& call, const Builtin& builtin) {
  const auto required = std::span(builtin.parameters).first(builtin.required);
  return std::ranges::count_if(call.arguments, [&](const ast::Argument& argument) {
           return !argument.name || std::ranges::count(required, argument.name->text) > 0;
         }) >= std::ssize(required);
}

[[noreturn]] void unknown_function(const Session& session, const ast::Name& name) {
  if (session.find(name.text) != nullptr || session.model().find(name.text)) {
    fail(name.span, fmt::format("'{}' is not a function", name.text),
         "an index goes in square brackets");
  }
  std::vector<std::string> known;
  for (const Builtin& builtin : builtins()) known.emplace_back(builtin.name);
  for (const std::string& declared : session.names()) {
    const Global* global = session.find(declared);
    if (global != nullptr && global->function() != nullptr) known.push_back(declared);
  }
  std::string hint = habit_hint(name.text);
  if (hint.empty()) hint = spelling_hint(name.text, known);
  fail(name.span, fmt::format("unknown function '{}'", name.text), hint);
}

}  // namespace

Callee resolve_call(const Session& session, const ast::Call& call, Span span) {
  const Global* global = session.find(call.function.text);
  if (global != nullptr && global->function() != nullptr) {
    std::vector<std::string_view> parameters;
    for (const ast::Name& name : global->function()->parameters) parameters.push_back(name.text);
    return {global, nullptr, bind_arguments(call, span, parameters, parameters.size())};
  }
  for (const Builtin& builtin : builtins()) {
    if (builtin.name != call.function.text) continue;
    // Uniform() comes before Uniform(low, high).
    if (builtin.required == 0 && !call.arguments.empty()) continue;
    if (builtin.overloaded && !gives_required(call, builtin)) continue;
    if (builtin.required == Builtin::kAnyNumber) {
      return {nullptr, &builtin, list_arguments(call, span)};
    }
    const auto& all = builtin.parameters;
    const std::span parameters(all.begin(), std::find(all.begin(), all.end(), std::string_view()));
    return {nullptr, &builtin, bind_arguments(call, span, parameters, builtin.required)};
  }
  unknown_function(session, call.function);
}

Value evaluate_call(Specializer& s, const ast::Call& call, Span span, const Local* locals) {
  s.session.charge(2, span);
  const Callee callee = resolve_call(s.session, call, span);
  if (callee.builtin != nullptr) {
    return callee.builtin->evaluate({s, *callee.builtin, call, callee.arguments, locals, span});
  }
  if (callee.function->status == Global::Status::failed) throw AlreadyReported();
  const ast::FnDecl& function = *callee.function->function();
  std::vector<Local> parameters(callee.arguments.size());
  const Local* innermost = nullptr;
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    parameters[k] = {function.parameters[k].text, evaluate(s, *callee.arguments[k], locals),
                     innermost};
    innermost = &parameters[k];
  }
  try {
    Value result = evaluate(s, function.body, innermost);
    if (!result.is<Bare>()) result.span = span;
    return result;
  } catch (Error& error) {
    constexpr std::size_t kMostNotes = 6;
    if (error.diagnostic.notes.size() < kMostNotes) {
      const Location place = locate(span);
      error.diagnostic.notes.push_back(fmt::format("in the call of '{}' at {}:{}:{}",
                                                   function.name.text, place.file, place.line,
                                                   place.column));
    }
    throw;
  }
}

}  // namespace sepset::semantics

#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

struct Builtin;

struct BuiltinCall {
  Specializer& s;
  const Builtin& builtin;
  const ast::Call& written;
  std::span<const ast::Expr* const> arguments;
  const Local* locals;
  Span span;

  [[nodiscard]] Value argument(std::size_t k) const;
  // Up to the first that is left out.
  [[nodiscard]] std::vector<Value> all_arguments() const;
  [[nodiscard]] Value number(Scalar value, bool boolean = false) const {
    return {Number{value, boolean}, span};
  }
};

struct Builtin {
  static constexpr std::size_t kAnyNumber = ~std::size_t{0};  // of arguments, but at least one

  std::string_view name;
  std::array<std::string_view, 5> parameters;
  std::size_t required;
  Value (*evaluate)(const BuiltinCall&);
  Op op = Op::failure;  // for those that share their `evaluate`
  const Family* family = nullptr;
  bool overloaded = false;  // a later row has this name, for calls without the required arguments
};

std::span<const Builtin> builtins();

// What a call refers to, and its arguments in the order of the parameters (null if left out).
struct Callee {
  const Global* function = nullptr;
  const Builtin* builtin = nullptr;
  std::vector<const ast::Expr*> arguments;
};

// Throws Error for an unknown function, or arguments that do not fit it.
Callee resolve_call(const Session& session, const ast::Call& call, Span span);

Value evaluate_call(Specializer& s, const ast::Call& call, Span span, const Local* locals);

}  // namespace sepset::semantics

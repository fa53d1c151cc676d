#pragma once

#include <string>
#include <vector>

#include "compiler/checking/options.hpp"
#include "compiler/model/model.hpp"
#include "compiler/syntax/ast.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

struct ListedValue {
  std::string source;  // an expression that has this value in any model
  std::string shown;   // the same, but a text has no quotes
};

// The items of a constant list, range or domain. Without an environment, no name is declared.
// Throws InputError, also for none, or more than `most`.
std::vector<ListedValue> compile_list(const Model& model, const Environment* environment,
                                      const ast::Expr& list, std::size_t most,
                                      const Context& context);

}  // namespace sepset

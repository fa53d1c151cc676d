#pragma once

#include "compiler/checking/options.hpp"
#include "compiler/diagnostics/diagnostic.hpp"
#include "compiler/model/model.hpp"
#include "compiler/syntax/ast.hpp"
#include "runtime/support/context.hpp"

namespace sepset {

// One of `x = value`, `x = _`, a condition, or `do(x = value, ...)`.
struct Finding {
  const ast::Given* given = nullptr;
  SharedSource source;      // of its text, if neither the model nor a query keeps that
  bool intervenes = false;  // it stands for do(given)
};

// Checks and grounds a file. Builds no table, and leaves the assertions to the caller. The model
// needs nothing of the environment. Throws InputError, or NoAnswer past the memory or time limit.
Model compile_model(ast::File file, const CompileOptions& options, const Context& context,
                    Warnings& warnings);

// A query or an engine given apart from the model, which has no environment if it is another
// tool's.
Query compile_query(const Model& model, const Environment* environment, const ast::Query& query,
                    const Context& context);
Engine compile_engine(const Model& model, const Environment* environment,
                      const ast::EngineCall& call, const Context& context);
// Likewise more of a layer of evidence, and the variables that an expression names.
Evidence compile_evidence(const Model& model, const Environment* environment,
                          std::span<const Finding> findings, const Evidence& layer,
                          const Context& context);
std::vector<Target> compile_targets(const Model& model, const Environment* environment,
                                    const ast::Expr& variables, const Context& context);
// The path that one of the model's `data` statements gives as this expression.
std::string compile_path(const Model& model, const Environment& environment, const ast::Expr& path,
                         const Context& context);

}  // namespace sepset

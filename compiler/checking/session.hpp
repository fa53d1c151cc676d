#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/checking/value.hpp"
#include "compiler/diagnostics/error.hpp"
#include "compiler/model/model.hpp"
#include "compiler/syntax/ast.hpp"
#include "runtime/support/context.hpp"
#include "runtime/support/function_ref.hpp"

namespace sepset::semantics {

// A name declared at the top of a file.
struct Global {
  enum class Status : std::uint8_t { waiting, in_progress, done, failed };

  const ast::Name* name = nullptr;
  const ast::Statement* statement = nullptr;
  Status status = Status::waiting;
  Value value;

  [[nodiscard]] const ast::FnDecl* function() const {
    return std::get_if<ast::FnDecl>(&statement->node);
  }
};

}  // namespace sepset::semantics

namespace sepset {

// A file's constants, data, types and functions, which later queries may use too.
struct Environment {
  ast::File file;
  std::filesystem::path home;        // the working folder then, from which its relative paths lead
  std::vector<ast::Expr> overrides;  // of constants
  std::unordered_map<std::string_view, semantics::Global> globals;
  // They own the formulas of the parameters, and of the constants that depend on them.
  using Arenas = std::vector<std::shared_ptr<const semantics::Arena>>;
  std::shared_ptr<Arenas> arenas = std::make_shared<Arenas>();
};

}  // namespace sepset

namespace sepset::semantics {

std::shared_ptr<const Declared> declared_from(const Variable& variable, std::size_t position);

// The refusal at limits::kGroundingSteps.
Diagnostic too_many_steps(Span span);

// One run of the compiler: the names in force, the errors so far, and the work that it may do.
class Session : public ErrorList {
 public:
  // Another tool's model has no environment.
  Session(const Model& model, const Environment* environment, const Context& context)
      : model_(model), environment_(environment), context_(context) {}

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Context& context() const { return context_; }

  // Keeps the declarations' formulas alive. It points to nothing.
  [[nodiscard]] std::shared_ptr<const Arena> declared_formulas() const {
    return {environment_ != nullptr ? environment_->arenas : nullptr, nullptr};
  }

  [[nodiscard]] const Global* find(std::string_view name) const;
  // The value of a declared name, or of a variable of another tool's model.
  std::optional<Value> lookup(const std::string& name, Span span);
  [[nodiscard]] std::vector<std::string> names() const;
  // Works out a declaration on its first use, while the model is being compiled.
  std::function<void(std::string_view name, Span use)> resolve;

  // Counts steps against limits::kGroundingSteps.
  void charge(std::size_t steps, Span span) {
    steps_ += steps;
    if (steps_ >= next_check_) check_budget(span);
  }
  // Past so many steps, a statement that takes long is dropped in silence, and `dropped` is set.
  void drop_long_statements(std::size_t steps, bool& dropped) {
    patience_ = steps;
    dropped_ = &dropped;
  }
  // One level of recursion, for as long as it lives.
  class Nested {
   public:
    Nested(Session& session, Span span);
    ~Nested() { --session_.depth_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    Session& session_;
  };

  // What `make` gave the first time for this pair of objects.
  std::shared_ptr<const void> cached(const std::shared_ptr<const void>& first,
                                     const std::shared_ptr<const void>& second, int purpose,
                                     FunctionRef<std::shared_ptr<const void>()> make);

 private:
  void check_budget(Span span);

  using Key = std::tuple<std::shared_ptr<const void>, std::shared_ptr<const void>, int>;

  const Model& model_;
  const Environment* environment_;
  const Context& context_;
  std::size_t steps_ = 0;
  std::size_t next_check_ = 0;
  std::size_t patience_ = 0;
  bool* dropped_ = nullptr;
  std::size_t depth_ = 0;
  std::map<Key, std::shared_ptr<const void>> cache_;
  std::unordered_map<std::size_t, std::shared_ptr<const Declared>> foreign_;
};

}  // namespace sepset::semantics

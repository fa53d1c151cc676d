#pragma once

#include <optional>
#include <vector>

#include "compiler/checking/specializer.hpp"

namespace sepset::semantics {

// Arithmetic on arrays and slices, as in `w * x[1..n] > 0`, to be evaluated one element at a time.
class Elementwise {
 public:
  struct Operand {
    const ast::Expr* expr;
    Value value;                 // of a slice: what it is cut from
    std::vector<Value> indices;  // of a slice
  };

  // Nothing if the expression has parts of another kind, or an error.
  static std::optional<Elementwise> of(Specializer& s, const ast::Expr& expr, const Local* locals);

  [[nodiscard]] const std::vector<Operand>& operands() const { return operands_; }
  // The expression's value, with each operand replaced by what `element` gives for it.
  Value evaluate_with(Specializer& s, FunctionRef<Value(const Operand&)> element) const;

 private:
  explicit Elementwise(const ast::Expr& expr) : expr_(&expr) {}

  const ast::Expr* expr_;
  std::vector<Operand> operands_;
};

// The names, elements and slices that only operations element by element lead to.
std::vector<const ast::Expr*> operands_in(const Session& session, const ast::Expr& expr);

// Whether a range is written in its brackets.
bool is_written_slice(const ast::Expr* expr);

// The element of a slice that has these positions in its ranges.
Value element_of_slice(Specializer& s, const Elementwise::Operand& slice,
                       std::span<const Scalar> positions);

}  // namespace sepset::semantics

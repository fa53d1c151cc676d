#pragma once

#include <functional>
#include <string>

#include "compiler/diagnostics/error.hpp"
#include "compiler/model/domain.hpp"
#include "runtime/formula/builder.hpp"
#include "runtime/formula/space.hpp"

// Formulas as the compiler makes them: their nodes know their source, their domains and their data.
namespace sepset::semantics {

using formula::kInstance, formula::kNaN, formula::kParameter, formula::kState, formula::Node,
    formula::Numbers, formula::Op, formula::Order, formula::Precise, formula::Scalar,
    formula::Space;

// Constant numbers, last axis fastest.
struct NumberArray : Numbers {
  std::vector<std::size_t> shape;
  std::function<std::string(std::size_t)> place;     // of an element in its data file
  std::function<Diagnostic(std::size_t, Span)> why;  // an element is NaN; by default it is missing
};

inline bool on_parameter(Scalar scalar) { return (scalar.depends() & kParameter) != 0; }
// Whether it has no value before the variables have states and the parameters are fitted.
inline bool is_open(Scalar scalar) { return scalar.on_state() || on_parameter(scalar); }

inline formula::Origin origin_of(Span span) { return {span.source, span.begin, span.end}; }
inline Span span_of(const Node& node) {
  return {static_cast<const Source*>(node.origin.source), node.origin.begin, node.origin.end};
}
// The detail of a `gather` is a NumberArray, of a `number` or a `locate` a Domain, and of a
// `failure` an Error.
template <class Detail>
const Detail& detail_of(const Node& node) {
  return *static_cast<const Detail*>(node.detail);
}

class Arena : public formula::Builder {
 public:
  using Builder::make;
  Scalar make(Op op, std::initializer_list<Scalar> operands, Span span,
              std::string_view text = {}) {
    return make({.op = op, .operands = operands, .origin = origin_of(span), .text = text});
  }
  // For the operations that have a detail.
  Scalar make(Op op, const std::shared_ptr<const void>& detail, Scalar operand, Span span = {},
              std::string_view text = {});
  Scalar failure(const Error& error);
  Scalar gather(Numbers numbers, Scalar index);

 private:
  // Throws InputError past the limit.
  void admit(const Node& node) const override;
};

}  // namespace sepset::semantics
